/*
 * file_index.h
 *	  A hash table from a file's path and deletion vector to a record of the caller's.
 *
 * Zero an index, add files with pgf_file_index_enter(), and release it with
 * pgf_file_index_free().  It stores a PgfFileKey in place of the path, so a file costs
 * about 50 bytes plus its record.  All records of an index must have the same size.
 * Nothing throws.
 */
#ifndef PGF_DELTA_FILE_INDEX_H
#define PGF_DELTA_FILE_INDEX_H

#include "delta/log/key_set.h"

/* Start it zeroed. */
typedef struct PgfFileIndex
{
	PgfArray records; /* in order of arrival */
	PgfKeySeed seed;
	PgfKeySet keys;
} PgfFileIndex;

/*
 * Returns the file's record, which for a new file is a copy of "initial".  The pointer
 * is valid until the next call.
 */
extern void *pgf_file_index_enter(PgfFileIndex *index, const PgfDeltaFile *file,
								  const void *initial, size_t record_size,
								  PgfReadError *error);

/* The file's record, or NULL. */
extern void *pgf_file_index_find(const PgfFileIndex *index, const PgfDeltaFile *file,
								 size_t record_size);
extern void pgf_file_index_free(PgfFileIndex *index);

#endif
