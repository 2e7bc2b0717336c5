/*
 * file_index.h
 *	  A record of the caller's for each file, found by its path and deletion vector.
 *
 * It keeps a PgfFileKey in place of the path, so a file costs about 50 bytes and its
 * record.  All records of an index have one size.  Nothing throws.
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

/* The file's record, which starts as a copy of "initial".  Valid until the next call.
 */
extern void *pgf_file_index_enter(PgfFileIndex *index, const PgfDeltaFile *file,
								  const void *initial, size_t record_size,
								  PgfReadError *error);

/* The file's record, or NULL. */
extern void *pgf_file_index_find(const PgfFileIndex *index, const PgfDeltaFile *file,
								 size_t record_size);
extern void pgf_file_index_free(PgfFileIndex *index);

#endif
