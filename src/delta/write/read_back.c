/*
 * read_back.c
 *	  Digests of actions, and the reading of a new checkpoint to compare them.
 */
#include "delta/write/read_back.h"

#define TABLE_ACTIONS                                                                  \
	(PGF_ACTION_PROTOCOL | PGF_ACTION_METADATA | PGF_ACTION_TXN | PGF_ACTION_DOMAIN)

/* The hash of one action, field by field. */
typedef struct Hash
{
	const PgfKeySeed *seed;
	uint64_t value;
} Hash;

static void
hash_slice(Hash *hash, PgfSlice text)
{
	hash->value = pgf_hash_text(hash->seed, hash->value, text);
}

static void
hash_text(Hash *hash, const char *text)
{
	hash_slice(hash, pgf_optional_slice(text));
}

#define hash_numbers(hash, ...)                                                        \
	hash_slice(hash, (PgfSlice){(const char *) (int64_t[]){__VA_ARGS__},               \
								sizeof((int64_t[]){__VA_ARGS__})})

static void
hash_names(Hash *hash, PgfDeltaNames list)
{
	for (size_t i = 0; i < list.count; i++)
		hash_text(hash, list.names[i]);
	hash_text(hash, NULL);
}

static void
hash_map(Hash *hash, PgfDeltaMap map)
{
	for (size_t i = 0; i < map.count; i++)
	{
		hash_slice(hash, map.pairs[i].key);
		hash_slice(hash, map.pairs[i].value);
	}
	hash_text(hash, NULL);
}

void
pgf_digest_file(PgfDigest *digest, const PgfDeltaFile *file)
{
	Hash hash = {digest->seed, file->removed ? PGF_ACTION_REMOVE : PGF_ACTION_ADD};

	hash_slice(&hash, file->logged_path);
	hash_numbers(&hash, file->size, file->time_ms, file->base_row_id,
				 file->default_row_commit_version, file->has_vector);
	hash_map(&hash, file->partition);
	if (file->has_vector)
	{
		hash_slice(&hash, file->vector.location);
		hash_numbers(&hash, file->vector.storage_type, file->vector.offset,
					 file->vector.size, file->deleted_rows);
	}
	if (file->removed)
		hash_numbers(&hash, file->extended_metadata);
	else
	{
		hash_map(&hash, file->tags);
		hash_slice(&hash, file->clustering_provider);
		hash_slice(&hash, file->stats);
	}
	digest->sum += hash.value;
	digest->actions++;
}

static void
hash_metadata(Hash *hash, const PgfDeltaMetadata *metadata)
{
	hash_text(hash, metadata->id);
	hash_text(hash, metadata->name);
	hash_text(hash, metadata->description);
	hash_text(hash, metadata->format.provider);
	hash_map(hash, metadata->format.options);
	hash_text(hash, metadata->schema);
	hash_names(hash, metadata->partition_columns);
	hash_map(hash, metadata->configuration);
	hash_numbers(hash, metadata->created_ms);
}

void
pgf_digest_action(PgfDigest *digest, const PgfDeltaAction *action)
{
	Hash hash = {digest->seed, action->kind};

	if (action->kind == PGF_ACTION_PROTOCOL)
	{
		hash_numbers(&hash, action->protocol.reader_version,
					 action->protocol.writer_version);
		hash_names(&hash, action->protocol.reader_features);
		hash_names(&hash, action->protocol.writer_features);
	}
	else if (action->kind == PGF_ACTION_METADATA)
		hash_metadata(&hash, &action->metadata);
	else if (action->kind == PGF_ACTION_TXN)
	{
		hash_slice(&hash, action->transaction.app_id);
		hash_numbers(&hash, action->transaction.version,
					 action->transaction.updated_ms);
	}
	else
	{
		hash_slice(&hash, action->domain.name);
		hash_slice(&hash, action->domain.configuration);
		hash_numbers(&hash, action->domain.removed);
	}
	digest->sum += hash.value;
	digest->actions++;
}

void
pgf_digest_value(PgfDigest *digest, int column, int64_t row,
				 const PgfParquetValue *value)
{
	Hash hash = {digest->seed, 0};

	hash_numbers(&hash, column, row, value->integer);
	hash_slice(&hash, value->bytes);
	digest->sum += hash.value;
}

static bool
visit_action(void *digest, const PgfDeltaAction *action, PgfReadError *error)
{
	pgf_digest_action(digest, action);
	return true;
}

static bool
read_files(PgfReadBack *reader, const PgfParquetFile *file, bool removes,
		   PgfDigest *digest, PgfReadError *error)
{
	static const PgfChanges no_changes;
	PgfCheckpointSlice slice = {file, file->groups, 0, file->groups->rows, removes};
	const PgfDeltaFile *found;

	reader->files.changes = &no_changes;
	reader->files.fields =
		PGF_CHECKPOINT_FIELDS & ~(reader->has_json_stats ? 0 : PGF_FIELD_STATS);
	if (!pgf_slice_start(&reader->files, &slice, error))
		return false;
	while (pgf_slice_next(&reader->files, &found, error))
	{
		if (!found)
			return true;
		pgf_digest_file(digest, found);
	}
	return false;
}

static bool
read_column(PgfReadBack *reader, const PgfParquetFile *file,
			const PgfParquetField *leaf, PgfDigest *digest, PgfReadError *error)
{
	PgfParquetCursor *cursor =
		pgf_parquet_start(&reader->values, file, file->groups, &leaf, 1, error);

	for (int64_t row = 0; cursor && row < file->groups->rows; row++)
	{
		PgfParquetValue value;

		if (!pgf_parquet_read(cursor, row, &value, error))
			return false;
		if (!value.is_null)
			pgf_digest_value(digest, leaf->column, row, &value);
	}
	return cursor != NULL;
}

static bool
read_all(PgfReadBack *reader, const PgfParquetFile *file, PgfDigest *digest,
		 PgfReadError *error)
{
	for (int i = 0; i < file->root->span; i++)
	{
		const PgfParquetField *field = &file->root[i];

		if (field->type != PGF_PARQUET_GROUP &&
			field->column >= reader->first_typed_column &&
			!read_column(reader, file, field, digest, error))
			return false;
	}
	pgf_arena_reset(&reader->arena);
	return pgf_checkpoint_each_action(file, TABLE_ACTIONS, &reader->arena, visit_action,
									  digest, error) &&
		   read_files(reader, file, false, digest, error) &&
		   read_files(reader, file, true, digest, error);
}

static bool
differs(const PgfStoredFile *stored, PgfReadError *error)
{
	return pgf_read_fail(error, PGF_READ_CORRUPT,
						 "file \"%s\" was not written, since it would not read back as "
						 "the log's contents",
						 stored->entry.path);
}

bool
pgf_read_back(PgfReadBack *reader, PgfStoredFile *stored, const PgfDigest *expected,
			  PgfReadError *error)
{
	PgfDigest found = {.seed = expected->seed};
	PgfParquetFile file;
	bool ok = pgf_parquet_open(&file, stored, error) &&
			  (file.group_count == 1 || differs(stored, error)) &&
			  read_all(reader, &file, &found, error);

	pgf_parquet_close(&file);
	return ok && ((found.sum == expected->sum && found.actions == expected->actions) ||
				  differs(stored, error));
}

void
pgf_read_back_free(PgfReadBack *reader)
{
	pgf_slice_reader_free(&reader->files);
	pgf_parquet_reader_free(&reader->values);
	pgf_arena_free(&reader->arena);
}

/* Whether the chunks follow each other without a gap, right up to the footer. */
static bool
accounts_for(const PgfParquetFile *file, int64_t rows)
{
	const PgfStoredFile *stored = file->stored;
	int last_column = file->root[file->root->span - 1].column;
	int64_t offset = strlen("PAR1");

	for (size_t i = 0; i < file->group_count; i++)
	{
		rows -= file->groups[i].rows;
		for (int column = 0; column <= last_column; column++)
		{
			if (file->groups[i].chunks[column].offset != offset)
				return false;
			offset += file->groups[i].chunks[column].length;
		}
	}
	return rows == 0 && offset == stored->entry.size - (int64_t) stored->tail.length;
}

bool
pgf_read_back_footer(PgfStoredFile *stored, int64_t rows, PgfReadError *error)
{
	PgfParquetFile file;
	bool ok = pgf_parquet_open(&file, stored, error) &&
			  (accounts_for(&file, rows) || differs(stored, error));

	pgf_parquet_close(&file);
	return ok;
}
