/*
 * stored_file.h
 *	  Reading parts of files of known size in as few requests as pays.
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
 * Reads ranges that lie within their files of one storage, in one round trip.
 * Neighbours that ascend in one file share
 * a request where the gap is cheap. The data is in the file's tail or in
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
