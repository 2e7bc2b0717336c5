/*
 * file_index.c
 *	  A record for each file, numbered by a set of the files' keys.
 */
#include "delta/damage/file_index.h"

void *
pgf_file_index_enter(PgfFileIndex *index, const PgfDeltaFile *file, const void *initial,
					 size_t record_size, PgfReadError *error)
{
	PgfFileKey key;
	uint32_t number;
	void *record;

	if (index->records.count == 0 && !pgf_key_seed_init(&index->seed, error))
		return NULL;
	key = pgf_file_key(&index->seed, file);
	if (!pgf_key_set_add(&index->keys, (PgfSlice){(const char *) &key, sizeof(key)},
						 &number, error))
		return NULL;
	if (number < index->records.count)
		return (char *) index->records.items + number * record_size;
	record = pgf_array_extend(&index->records, 1, record_size, error);
	return record ? memcpy(record, initial, record_size) : NULL;
}

void *
pgf_file_index_find(const PgfFileIndex *index, const PgfDeltaFile *file,
					size_t record_size)
{
	PgfFileKey key = pgf_file_key(&index->seed, file);
	int64_t number =
		pgf_key_set_find(&index->keys, (PgfSlice){(const char *) &key, sizeof(key)});

	return number < 0 ? NULL
					  : (char *) index->records.items + (size_t) number * record_size;
}

void
pgf_file_index_free(PgfFileIndex *index)
{
	pgf_array_free(&index->records);
	pgf_key_set_free(&index->keys);
	*index = (PgfFileIndex){0};
}
