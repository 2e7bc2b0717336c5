/*
 * stored_file.h
 *	  Reading byte ranges of listed files with few storage requests.
 *
 * Wrap a listing's entry in a PgfStoredFile, and pass all the ranges that you need to
 * one call of pgf_read_ranges(). On a remote store it joins ranges that are close,
 * and splits long ones so that their parts arrive concurrently.
 */
#ifndef PGF_DELTA_STORED_FILE_H
#define PGF_DELTA_STORED_FILE_H

#include "base/arena.h"
#include "storage/storage.h"

typedef struct PgfStoredFile
{
	PgfStorage *storage;
	PgfStorageEntry entry;
	PgfSlice tail; /* its last bytes, if they were fetched ahead; borrowed */
} PgfStoredFile;

typedef struct PgfFileRange
{
	PgfStoredFile *file;
	int64_t offset;
	size_t length;
	const char *data; /* the result */
} PgfFileRange;

/*
 * Reads the ranges in one round trip. Each must lie within its file, and all files
 * must be of one storage. List a file's ranges together and in ascending order, so
 * that they can share requests. A result points into the file's tail or into
 * "buffer", whose earlier contents are lost.
 */
extern bool pgf_read_ranges(PgfFileRange *ranges, size_t count, PgfArray *buffer,
							PgfReadError *error);

/* Fails with "FILE is corrupt: PROBLEM". */
static inline bool
pgf_file_corrupt(const PgfStoredFile *file, const char *problem, PgfReadError *error)
{
	return pgf_read_fail(error, PGF_READ_CORRUPT, "file \"%s\" is corrupt: %s",
						 file->entry.path, problem);
}

#endif
