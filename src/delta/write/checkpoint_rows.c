/*
 * checkpoint_rows.c
 *	  Splits actions into the values and levels of a checkpoint's columns.
 *
 * The schema is Spark's, in which every field may be null. Each put_ function writes
 * the next field of a row, so they must be called in the order of the schema.
 */
#include "delta/write/checkpoint_rows.h"

#include "delta/write/writer_features.h"

/* clang-format off */
#define OPTIONAL(depth, name, type, annotation) \
	{depth, name, PGF_PARQUET_OPTIONAL, PGF_PARQUET_##type, PGF_ANNOTATION_##annotation}
#define STRUCT(depth, name) OPTIONAL(depth, name, GROUP, NONE)
#define STRING(depth, name) OPTIONAL(depth, name, BYTES, STRING)
#define LONG(depth, name) OPTIONAL(depth, name, INT64, NONE)
#define INT(depth, name) OPTIONAL(depth, name, INT32, NONE)
#define BOOLEAN(depth, name) OPTIONAL(depth, name, BOOLEAN, NONE)
#define LIST(depth, name) \
	OPTIONAL(depth, name, GROUP, LIST), \
	{(depth) + 1, "list", PGF_PARQUET_REPEATED, PGF_PARQUET_GROUP}, \
	STRING((depth) + 2, "element")
#define MAP(depth, name) \
	OPTIONAL(depth, name, GROUP, MAP), \
	{(depth) + 1, "key_value", PGF_PARQUET_REPEATED, PGF_PARQUET_GROUP}, \
	{(depth) + 2, "key", PGF_PARQUET_REQUIRED, PGF_PARQUET_BYTES, PGF_ANNOTATION_STRING}, \
	STRING((depth) + 2, "value")
#define VECTOR_AND_ROW_IDS \
	STRUCT(2, "deletionVector"), \
		STRING(3, "storageType"), STRING(3, "pathOrInlineDv"), INT(3, "offset"), \
		INT(3, "sizeInBytes"), LONG(3, "cardinality"), \
	LONG(2, "baseRowId"), LONG(2, "defaultRowCommitVersion")

static const PgfParquetElement fixed_elements[] = {
	STRUCT(0, "checkpoint"),
	STRUCT(1, "protocol"),
		INT(2, "minReaderVersion"), INT(2, "minWriterVersion"),
		LIST(2, "readerFeatures"), LIST(2, "writerFeatures"),
	STRUCT(1, "metaData"),
		STRING(2, "id"), STRING(2, "name"), STRING(2, "description"),
		STRUCT(2, "format"), STRING(3, "provider"), MAP(3, "options"),
		STRING(2, "schemaString"), LIST(2, "partitionColumns"),
		MAP(2, "configuration"), LONG(2, "createdTime"),
	STRUCT(1, "txn"),
		STRING(2, "appId"), LONG(2, "version"), LONG(2, "lastUpdated"),
	STRUCT(1, "domainMetadata"),
		STRING(2, "domain"), STRING(2, "configuration"), BOOLEAN(2, "removed"),
	STRUCT(1, "remove"),
		STRING(2, "path"), LONG(2, "deletionTimestamp"), BOOLEAN(2, "dataChange"),
		BOOLEAN(2, "extendedFileMetadata"), MAP(2, "partitionValues"), LONG(2, "size"),
		VECTOR_AND_ROW_IDS,
	STRUCT(1, "add"),
		STRING(2, "path"), MAP(2, "partitionValues"), LONG(2, "size"),
		LONG(2, "modificationTime"), BOOLEAN(2, "dataChange"), MAP(2, "tags"),
		VECTOR_AND_ROW_IDS,
		STRING(2, "clusteringProvider"),
		STRING(2, "stats"), /* last, so that it can be left out */
};
/* clang-format on */

/* The actions, in the order of the schema. */
typedef enum Action
{
	PROTOCOL,
	METADATA,
	TXN,
	DOMAIN_METADATA,
	REMOVE,
	ADD
} Action;

typedef struct Row
{
	PgfCheckpointRows *rows;
	const PgfParquetField *next;
} Row;

/* Spark ignores typed statistics beside a column "stats", even one of nulls. */
bool
pgf_checkpoint_elements(PgfArray *elements, bool has_json_stats, PgfReadError *error)
{
	size_t count = sizeof(fixed_elements) / sizeof(fixed_elements[0]) - !has_json_stats;
	void *room = pgf_array_extend(elements, count, sizeof(fixed_elements[0]), error);

	if (room)
		memcpy(room, fixed_elements, count * sizeof(fixed_elements[0]));
	return room != NULL;
}

static Row
start_row(PgfCheckpointRows *rows, Action action)
{
	const PgfParquetField *group = rows->schema->fields + 1;

	for (Action earlier = PROTOCOL; earlier < action; earlier++)
		group += group->span;
	return (Row){rows, group + 1};
}

/* Passes the next field, giving each of its leaves a null at the definition level. */
static void
put_nothing(Row *row, int level)
{
	const PgfParquetField *end = row->next + row->next->span;

	for (; row->next < end; row->next++)
		if (row->next->type != PGF_PARQUET_GROUP)
			pgf_chunk_put_null(pgf_rows_chunk(row->rows, row->next), 0, level);
}

/* A struct that is absent must be null itself. Readers take one of nulls as present. */
static void
put_null(Row *row)
{
	put_nothing(row, row->next->level - 1);
}

static void
enter_struct(Row *row)
{
	row->next++;
}

static void
put_integer(Row *row, int64_t value)
{
	pgf_chunk_put_integer(pgf_rows_chunk(row->rows, row->next++), 0, value);
}

static void
put_if_known(Row *row, int64_t value)
{
	if (value == PGF_UNKNOWN)
		put_null(row);
	else
		put_integer(row, value);
}

static void
put_leaf_string(PgfChunkWriter *chunk, int repetition, PgfSlice text)
{
	if (text.data)
		pgf_chunk_put_bytes(chunk, repetition, text);
	else
		pgf_chunk_put_null(chunk, repetition, chunk->field->level - 1);
}

static void
put_string(Row *row, PgfSlice text)
{
	put_leaf_string(pgf_rows_chunk(row->rows, row->next++), 0, text);
}

static void
put_text(Row *row, const char *text)
{
	put_string(row, pgf_optional_slice(text));
}

/* With no entries, a list or a map is empty if it is required, and otherwise null. */
static void
put_no_entries(Row *row, bool required)
{
	put_nothing(row, row->next->level - !required);
}

static void
put_list(Row *row, PgfDeltaNames list, bool required)
{
	PgfChunkWriter *elements = pgf_rows_chunk(row->rows, row->next + 2);

	if (list.count == 0)
	{
		put_no_entries(row, required);
		return;
	}
	for (size_t i = 0; i < list.count; i++)
		pgf_chunk_put_bytes(elements, i > 0, pgf_slice(list.names[i]));
	row->next += row->next->span;
}

static void
put_map(Row *row, PgfDeltaMap map, bool required)
{
	PgfChunkWriter *keys = pgf_rows_chunk(row->rows, row->next + 2);
	PgfChunkWriter *values = pgf_rows_chunk(row->rows, row->next + 3);

	if (map.count == 0)
	{
		put_no_entries(row, required);
		return;
	}
	for (size_t i = 0; i < map.count; i++)
	{
		pgf_chunk_put_bytes(keys, i > 0, map.pairs[i].key);
		put_leaf_string(values, i > 0, map.pairs[i].value);
	}
	row->next += row->next->span;
}

static void
put_vector_and_row_ids(Row *row, const PgfDeltaFile *file)
{
	if (file->has_vector)
	{
		enter_struct(row);
		put_string(row, (PgfSlice){&file->vector.storage_type, 1});
		put_string(row, file->vector.location);
		put_if_known(row, file->vector.offset);
		put_if_known(row, file->vector.size);
		put_integer(row, file->deleted_rows);
	}
	else
		put_null(row);
	put_if_known(row, file->base_row_id);
	put_if_known(row, file->default_row_commit_version);
}

static void
put_add(Row row, const PgfDeltaFile *file)
{
	put_string(&row, file->logged_path);
	put_map(&row, file->partition, true);
	put_integer(&row, file->size);
	put_integer(&row, file->time_ms);
	put_integer(&row, false); /* dataChange */
	put_map(&row, file->tags, false);
	put_vector_and_row_ids(&row, file);
	put_string(&row, file->clustering_provider);
	if (row.rows->has_json_stats)
		put_string(&row, file->stats);
}

static void
put_remove(Row row, const PgfDeltaFile *file)
{
	put_string(&row, file->logged_path);
	put_if_known(&row, file->time_ms);
	put_integer(&row, false); /* dataChange */
	put_integer(&row, file->extended_metadata);
	put_map(&row, file->partition, file->extended_metadata);
	put_if_known(&row, file->size);
	put_vector_and_row_ids(&row, file);
}

void
pgf_rows_put_file(PgfCheckpointRows *rows, const PgfDeltaFile *file)
{
	if (file->removed)
		put_remove(start_row(rows, REMOVE), file);
	else
		put_add(start_row(rows, ADD), file);
	rows->count++;
}

static void
put_protocol(Row row, const PgfDeltaProtocol *protocol)
{
	put_integer(&row, protocol->reader_version);
	put_integer(&row, protocol->writer_version);
	put_list(&row, protocol->reader_features,
			 protocol->reader_version >= PGF_LISTING_READER_VERSION);
	put_list(&row, protocol->writer_features,
			 protocol->writer_version >= PGF_LISTING_WRITER_VERSION);
}

static void
put_metadata(Row row, const PgfDeltaMetadata *metadata)
{
	put_text(&row, metadata->id);
	put_text(&row, metadata->name);
	put_text(&row, metadata->description);
	if (metadata->format.provider || metadata->format.options.count > 0)
	{
		enter_struct(&row);
		put_text(&row, metadata->format.provider);
		put_map(&row, metadata->format.options, true);
	}
	else
		put_null(&row);
	put_text(&row, metadata->schema);
	put_list(&row, metadata->partition_columns, true);
	put_map(&row, metadata->configuration, true);
	put_if_known(&row, metadata->created_ms);
}

static void
put_transaction(Row row, const PgfDeltaTransaction *transaction)
{
	put_string(&row, transaction->app_id);
	put_integer(&row, transaction->version);
	put_if_known(&row, transaction->updated_ms);
}

static void
put_domain(Row row, const PgfDeltaDomain *domain)
{
	put_string(&row, domain->name);
	put_string(&row, domain->configuration);
	put_integer(&row, domain->removed);
}

void
pgf_rows_put_action(PgfCheckpointRows *rows, const PgfDeltaAction *action)
{
	if (action->kind == PGF_ACTION_PROTOCOL)
		put_protocol(start_row(rows, PROTOCOL), &action->protocol);
	else if (action->kind == PGF_ACTION_METADATA)
		put_metadata(start_row(rows, METADATA), &action->metadata);
	else if (action->kind == PGF_ACTION_TXN)
		put_transaction(start_row(rows, TXN), &action->transaction);
	else
		put_domain(start_row(rows, DOMAIN_METADATA), &action->domain);
	rows->count++;
}
