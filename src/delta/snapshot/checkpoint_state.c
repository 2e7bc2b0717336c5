/*
 * checkpoint_state.c
 *	  Finds the few rows of a Parquet checkpoint that are not about data files.
 */
#include "delta/snapshot/checkpoint.h"

/* Each action's columns start with one that it must have. */
enum
{
	READER_VERSION,
	WRITER_VERSION,
	READER_FEATURES,
	WRITER_FEATURES,
	TABLE_ID,
	TABLE_NAME,
	DESCRIPTION,
	SCHEMA,
	PARTITION_COLUMNS,
	PROPERTY_KEYS,
	PROPERTY_VALUES,
	CREATED_TIME,
	DOMAIN_NAME,
	DOMAIN_CONFIGURATION,
	DOMAIN_REMOVED,
	SIDECAR_PATH,
	COLUMN_COUNT
};

static const PgfColumnSpec columns[COLUMN_COUNT] = {
	[READER_VERSION] = {{"protocol", "minReaderVersion"}, PGF_COLUMN_SCALAR},
	[WRITER_VERSION] = {{"protocol", "minWriterVersion"}, PGF_COLUMN_SCALAR},
	[READER_FEATURES] = {{"protocol", "readerFeatures"}, PGF_COLUMN_LIST},
	[WRITER_FEATURES] = {{"protocol", "writerFeatures"}, PGF_COLUMN_LIST},
	[TABLE_ID] = {{"metaData", "id"}, PGF_COLUMN_SCALAR},
	[TABLE_NAME] = {{"metaData", "name"}, PGF_COLUMN_SCALAR},
	[DESCRIPTION] = {{"metaData", "description"}, PGF_COLUMN_SCALAR},
	[SCHEMA] = {{"metaData", "schemaString"}, PGF_COLUMN_SCALAR},
	[PARTITION_COLUMNS] = {{"metaData", "partitionColumns"}, PGF_COLUMN_LIST},
	[PROPERTY_KEYS] = {{"metaData", "configuration"}, PGF_COLUMN_LIST},
	[PROPERTY_VALUES] = {{"metaData", "configuration"}, PGF_COLUMN_MAP_VALUES},
	[CREATED_TIME] = {{"metaData", "createdTime"}, PGF_COLUMN_SCALAR},
	[DOMAIN_NAME] = {{"domainMetadata", "domain"}, PGF_COLUMN_SCALAR},
	[DOMAIN_CONFIGURATION] = {{"domainMetadata", "configuration"}, PGF_COLUMN_SCALAR},
	[DOMAIN_REMOVED] = {{"domainMetadata", "removed"}, PGF_COLUMN_SCALAR},
	[SIDECAR_PATH] = {{"sidecar", "path"}, PGF_COLUMN_SCALAR},
};

static PgfDeltaActionKind
kind_of(int column)
{
	return pgf_action_kind(pgf_slice(columns[column].names[0]));
}

static void
read_protocol(PgfCheckpointRow *row, PgfDeltaProtocol *protocol)
{
	protocol->reader_version = pgf_row_integer(row, READER_VERSION);
	protocol->writer_version = pgf_row_integer(row, WRITER_VERSION);
	protocol->reader_features = pgf_row_names(row, READER_FEATURES);
	protocol->writer_features = pgf_row_names(row, WRITER_FEATURES);
	if (protocol->reader_version < 0)
		pgf_row_corrupt(row, "its protocol has no reader version");
}

static void
read_metadata(PgfCheckpointRow *row, PgfDeltaMetadata *metadata)
{
	metadata->id = pgf_row_kept_string(row, TABLE_ID);
	metadata->name = pgf_row_kept_string(row, TABLE_NAME);
	metadata->description = pgf_row_kept_string(row, DESCRIPTION);
	metadata->schema = pgf_row_kept_string(row, SCHEMA);
	metadata->partition_columns = pgf_row_names(row, PARTITION_COLUMNS);
	metadata->configuration = pgf_row_map(row, PROPERTY_KEYS);
	metadata->created_ms = pgf_row_integer(row, CREATED_TIME);
}

static bool
read_sidecar(PgfCheckpointRow *row, PgfTableState *state)
{
	PgfDeltaFile sidecar = {.path = pgf_row_string(row, SIDECAR_PATH)};
	PgfArena arena = {0};
	bool ok;

	if (sidecar.path.length == 0)
		pgf_row_corrupt(row, "a sidecar has no path");
	ok = !row->failed && pgf_file_decode_path(&sidecar, &arena, row->error) &&
		 pgf_state_use_sidecar(state, sidecar.path, row->file, row->error);
	pgf_arena_free(&arena);
	return ok;
}

static bool
read_action(PgfCheckpointRow *row, PgfDeltaActionKind kind, PgfTableState *state)
{
	PgfDeltaAction action = {.kind = kind};

	if (kind == PGF_ACTION_SIDECAR)
		return read_sidecar(row, state);
	if (kind == PGF_ACTION_PROTOCOL)
		read_protocol(row, &action.protocol);
	else if (kind == PGF_ACTION_METADATA)
		read_metadata(row, &action.metadata);
	else if (pgf_is_clustering_domain(pgf_row_string(row, DOMAIN_NAME)))
	{
		action.domain.configuration = pgf_row_string(row, DOMAIN_CONFIGURATION);
		action.domain.removed = pgf_row_integer(row, DOMAIN_REMOVED) == 1;
	}
	else
		return !row->failed;
	return !row->failed && pgf_state_adopt(state, &action, row->file, row->error);
}

/* Reads the rows of the action whose columns start with "first". */
static bool
read_actions(PgfCheckpointRow *row, const PgfParquetFile *file, int64_t rows, int first,
			 PgfTableState *state)
{
	const PgfParquetField *action =
		pgf_parquet_child(file->root, columns[first].names[0]);
	PgfDeltaActionKind kind = kind_of(first);

	for (row->number = 0; action && pgf_state_lacks(state, kind); row->number++)
	{
		if (!pgf_read_may_continue(file->stored->storage->cancelled, row->error) ||
			!pgf_parquet_find(&row->cursors[first], action->level, &row->number, rows,
							  row->error))
			return false;
		if (row->number == rows)
			break;
		if (!read_action(row, kind, state))
			return false;
	}
	return true;
}

static bool
read_group(PgfCheckpointRow *row, const PgfParquetFile *file,
		   const PgfParquetRowGroup *group, PgfTableState *state)
{
	const PgfParquetField *fields[COLUMN_COUNT] = {0};

	for (int i = 0; i < COLUMN_COUNT; i++)
		if (pgf_state_lacks(state, kind_of(i)) &&
			!pgf_column_find(file, file->root, &columns[i], &fields[i], row->error))
			return false;
	row->cursors =
		pgf_parquet_start(&row->reader, file, group, fields, COLUMN_COUNT, row->error);
	return row->cursors &&
		   read_actions(row, file, group->rows, READER_VERSION, state) &&
		   read_actions(row, file, group->rows, TABLE_ID, state) &&
		   read_actions(row, file, group->rows, DOMAIN_NAME, state) &&
		   read_actions(row, file, group->rows, SIDECAR_PATH, state);
}

bool
pgf_checkpoint_read_state(const PgfParquetFile *file, PgfTableState *state,
						  PgfReadError *error)
{
	PgfCheckpointRow row = {
		.file = file->stored, .arena = state->memory, .error = error};
	bool ok = true;

	for (size_t i = 0; ok && i < file->group_count; i++)
		ok = read_group(&row, file, &file->groups[i], state);
	pgf_row_free(&row);
	return ok;
}
