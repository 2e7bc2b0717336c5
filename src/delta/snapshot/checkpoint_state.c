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
	FORMAT_PROVIDER,
	FORMAT_OPTION_KEYS,
	FORMAT_OPTION_VALUES,
	DOMAIN_NAME,
	DOMAIN_CONFIGURATION,
	DOMAIN_REMOVED,
	SIDECAR_PATH,
	TXN_APP_ID,
	TXN_VERSION,
	TXN_UPDATED,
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
	[FORMAT_PROVIDER] = {{"metaData", "format", "provider"}, PGF_COLUMN_SCALAR},
	[FORMAT_OPTION_KEYS] = {{"metaData", "format", "options"}, PGF_COLUMN_LIST},
	[FORMAT_OPTION_VALUES] = {{"metaData", "format", "options"}, PGF_COLUMN_MAP_VALUES},
	[DOMAIN_NAME] = {{"domainMetadata", "domain"}, PGF_COLUMN_SCALAR},
	[DOMAIN_CONFIGURATION] = {{"domainMetadata", "configuration"}, PGF_COLUMN_SCALAR},
	[DOMAIN_REMOVED] = {{"domainMetadata", "removed"}, PGF_COLUMN_SCALAR},
	[SIDECAR_PATH] = {{"sidecar", "path"}, PGF_COLUMN_SCALAR},
	[TXN_APP_ID] = {{"txn", "appId"}, PGF_COLUMN_SCALAR},
	[TXN_VERSION] = {{"txn", "version"}, PGF_COLUMN_SCALAR},
	[TXN_UPDATED] = {{"txn", "lastUpdated"}, PGF_COLUMN_SCALAR},
};

/* One pass over a file. It either fills a snapshot's state or serves a visitor. */
typedef struct Pass
{
	const PgfParquetFile *file;
	PgfCheckpointRow row;
	PgfTableState *state;

	unsigned kinds;
	PgfActionVisitor visit;
	void *arg;
} Pass;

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
	metadata->format.provider = pgf_row_kept_string(row, FORMAT_PROVIDER);
	metadata->format.options = pgf_row_map(row, FORMAT_OPTION_KEYS);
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
read_action(Pass *pass, PgfDeltaActionKind kind)
{
	PgfCheckpointRow *row = &pass->row;
	PgfDeltaAction action = {.kind = kind};

	if (kind == PGF_ACTION_SIDECAR)
		return read_sidecar(row, pass->state);
	if (kind == PGF_ACTION_PROTOCOL)
		read_protocol(row, &action.protocol);
	else if (kind == PGF_ACTION_METADATA)
		read_metadata(row, &action.metadata);
	else if (kind == PGF_ACTION_TXN)
	{
		action.transaction.app_id = pgf_row_string(row, TXN_APP_ID);
		action.transaction.version = pgf_row_integer(row, TXN_VERSION);
		action.transaction.updated_ms = pgf_row_integer(row, TXN_UPDATED);
	}
	else
	{
		action.domain.name = pgf_row_string(row, DOMAIN_NAME);
		if (pass->state && !pgf_is_clustering_domain(action.domain.name))
			return !row->failed;
		action.domain.configuration = pgf_row_string(row, DOMAIN_CONFIGURATION);
		action.domain.removed = pgf_row_integer(row, DOMAIN_REMOVED) == 1;
	}
	if (row->failed)
		return false;
	return pass->state ? pgf_state_adopt(pass->state, &action, row->file, row->error)
					   : pass->visit(pass->arg, &action, row->error);
}

/* A snapshot has no use for the format or for transactions. */
static bool
is_wanted(const Pass *pass, int column)
{
	PgfDeltaActionKind kind = kind_of(column);

	if (!pass->state)
		return (pass->kinds & kind) != 0;
	return kind != PGF_ACTION_TXN &&
		   (column < FORMAT_PROVIDER || column > FORMAT_OPTION_VALUES) &&
		   pgf_state_lacks(pass->state, kind);
}

/* Reads the rows of the action whose columns start with "first". */
static bool
read_actions(Pass *pass, int64_t rows, int first)
{
	PgfCheckpointRow *row = &pass->row;
	const PgfParquetField *action =
		pgf_parquet_child(pass->file->root, columns[first].names[0]);

	for (row->number = 0; action && is_wanted(pass, first); row->number++)
	{
		if (!pgf_read_may_continue(row->file->storage->cancelled, row->error) ||
			!pgf_parquet_find(&row->cursors[first], action->level, &row->number, rows,
							  row->error))
			return false;
		if (row->number == rows)
			break;
		if (!read_action(pass, kind_of(first)))
			return false;
	}
	return true;
}

static bool
read_group(Pass *pass, const PgfParquetRowGroup *group)
{
	const PgfParquetFile *file = pass->file;
	const PgfParquetField *fields[COLUMN_COUNT] = {0};
	PgfCheckpointRow *row = &pass->row;

	for (int i = 0; i < COLUMN_COUNT; i++)
		if (is_wanted(pass, i) &&
			!pgf_column_find(file, file->root, &columns[i], &fields[i], row->error))
			return false;
	row->cursors =
		pgf_parquet_start(&row->reader, file, group, fields, COLUMN_COUNT, row->error);
	return row->cursors && read_actions(pass, group->rows, READER_VERSION) &&
		   read_actions(pass, group->rows, TABLE_ID) &&
		   read_actions(pass, group->rows, DOMAIN_NAME) &&
		   read_actions(pass, group->rows, SIDECAR_PATH) &&
		   read_actions(pass, group->rows, TXN_APP_ID);
}

static bool
read_groups(Pass *pass, PgfArena *arena, PgfReadError *error)
{
	const PgfParquetFile *file = pass->file;
	bool ok = true;

	pass->row =
		(PgfCheckpointRow){.file = file->stored, .arena = arena, .error = error};
	for (size_t i = 0; ok && i < file->group_count; i++)
		ok = read_group(pass, &file->groups[i]);
	pgf_row_free(&pass->row);
	return ok;
}

bool
pgf_checkpoint_read_state(const PgfParquetFile *file, PgfTableState *state,
						  PgfReadError *error)
{
	Pass pass = {.file = file, .state = state};

	return read_groups(&pass, state->memory, error);
}

bool
pgf_checkpoint_each_action(const PgfParquetFile *file, unsigned kinds, PgfArena *arena,
						   PgfActionVisitor visit, void *arg, PgfReadError *error)
{
	Pass pass = {.file = file, .kinds = kinds, .visit = visit, .arg = arg};

	return read_groups(&pass, arena, error);
}
