/*
 * health.c
 *	  fabric.table_health(), lakehouse_health() and tables().
 *
 * Each takes either a lakehouse's name or a local folder. health/health.h does the
 * judging; this file reads the arguments and returns the rows.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "api/common/rows.h"
#include "fabric/endpoint/sql_endpoint.h"
#include "fabric/server/options.h"
#include "health/health.h"
#include "pg/try.h"
#include "table/folder_server.h"
#include "table/listing.h"
#include "table/location.h"
#include "table/table_scan.h"

PG_FUNCTION_INFO_V1(pgf_sql_table_health);
PG_FUNCTION_INFO_V1(pgf_sql_lakehouse_health);
PG_FUNCTION_INFO_V1(pgf_sql_tables);

/* The columns from "source" to "checked_at". */
#define HEALTH_COLUMNS 14

/* Returns the "source" argument, or NULL.  "place" is the table, server or folder. */
static const PgfHealthSource *
source_argument(FunctionCallInfo fcinfo, const char *place)
{
	const char *name = pgf_optional_text(fcinfo, 1);
	PgfHealthSource *source;

	if (name == NULL)
		return NULL;
	source = palloc(sizeof(PgfHealthSource));
	*source = pgf_parse_choice("source", name, pgf_source_names);
	if (*source == PGF_SOURCE_SQL_ENDPOINT && place && pgf_is_folder_name(place))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("folder \"%s\" has no SQL endpoint", place),
				errhint("Leave source out to read the Delta log."));
	return source;
}

/* The server that an argument names, or NULL for a folder that is no server's root. */
static const PgfServer *
server_argument(const char *place)
{
	const char *path = place ? pgf_folder_path(place) : NULL;

	return path ? pgf_server_at_path(path) : pgf_resolve_server(place);
}

static void
note_if_empty(const List *tables, const PgfServer *server, const char *place)
{
	if (tables == NIL && server == NULL)
		ereport(NOTICE, errmsg("found no Delta table in folder \"%s\"", place),
				errhint("Tables are looked for up to three levels down."));
}

static void
put_error(PgfRows *rows, const ErrorData *error)
{
	pgf_put_text(rows, error ? pgf_error_text(error) : NULL);
}

static void
put_health(PgfRows *rows, const PgfHealth *health)
{
	const PgfDeltaHealth *figures = &health->figures;

	pgf_put_text(rows, pgf_source_names[health->source]);
	pgf_put_integer(rows, health->anomaly_type);
	pgf_put_text(rows, health->anomaly);
	pgf_put_count(rows, figures->snapshot_version);
	pgf_put_count(rows, figures->checkpoint_version);
	pgf_put_count(rows, figures->physical_row_count);
	pgf_put_count(rows, figures->deleted_row_count);
	pgf_put_count(rows, figures->file_count);
	pgf_put_count(rows, figures->deleted_bitmap_count);
	pgf_put_count(rows, figures->file_size_bytes);
	pgf_put_counts(rows, figures->row_count_histogram, PGF_HEALTH_BINS);
	pgf_put_counts(rows, figures->deleted_row_histogram, PGF_HEALTH_BINS);
	pgf_put_counts(rows, figures->file_size_histogram, PGF_HEALTH_BINS);
	pgf_put_datum(rows, TimestampTzGetDatum(health->checked_at));
}

static void
put_unknown_health(PgfRows *rows)
{
	for (int column = 1; column < HEALTH_COLUMNS; column++)
		pgf_put_null(rows);
	pgf_put_datum(rows, TimestampTzGetDatum(GetCurrentTimestamp()));
}

Datum
pgf_sql_table_health(PG_FUNCTION_ARGS)
{
	const char *name = pgf_required_text(fcinfo, 0, "table_name");
	const PgfHealthSource *source = source_argument(fcinfo, name);
	const PgfTable *table = pgf_resolve_table(name, source);
	PgfHealth health = pgf_table_health(table, source);
	PgfRows *rows = pgf_rows_begin(fcinfo);

	pgf_put_text(rows, table->label);
	put_health(rows, &health);
	return (Datum) 0;
}

Datum
pgf_sql_lakehouse_health(PG_FUNCTION_ARGS)
{
	const char *place = pgf_optional_text(fcinfo, 0);
	const PgfHealthSource *source = source_argument(fcinfo, place);
	const PgfServer *server = server_argument(place);
	List *tables = pgf_lakehouse_health(server, place, source);
	PgfRows *rows = pgf_rows_begin(fcinfo);
	ListCell *cell;

	note_if_empty(tables, server, place);
	foreach (cell, tables)
	{
		const PgfListedTable *entry = lfirst(cell);

		pgf_put_text(rows, entry->table->label);
		if (entry->error == NULL)
			put_health(rows, entry->state);
		else
			put_unknown_health(rows);
		put_error(rows, entry->error);
	}
	return (Datum) 0;
}

typedef struct Description
{
	int64 version;
	int64 modified_ms;
	PgfTableKind kind;
} Description;

static bool
describe_log(PgfStorage *storage, void *state, PgfReadError *error)
{
	Description *description = state;
	PgfDeltaLog *log = pgf_delta_log_open(storage, error);
	bool ok = log != NULL;

	description->modified_ms = PGF_UNKNOWN;
	if (ok)
		description->version = log->latest_version;
	if (ok && log->commit_count > 0)
		ok = pgf_delta_log_commit_time(log, log->commit_count - 1,
									   &description->modified_ms, error);
	pgf_delta_log_close(log);
	return ok;
}

static bool
describe_lakehouse_table(PgfStorage *storage, void *state, PgfReadError *error)
{
	return describe_log(storage, state, error) &&
		   pgf_read_table_kind(storage, &((Description *) state)->kind, error);
}

static int
compare_labels(const ListCell *a, const ListCell *b)
{
	return strcmp(((PgfTable *) lfirst(a))->label, ((PgfTable *) lfirst(b))->label);
}

typedef struct Synced
{
	const PgfServer *server;
	List *by_label;
} Synced;

static void
list_synced(void *argument)
{
	Synced *synced = argument;

	synced->by_label = pgf_endpoint_tables(synced->server);
	list_sort(synced->by_label, compare_labels);
}

/* Lists the endpoint's tables, sorted.  Returns false if it is unused or fails. */
static bool
find_synced(const PgfServer *server, List **by_label)
{
	Synced synced = {server};
	const ErrorData *error;

	if (server == NULL || server->health_source != PGF_SOURCE_SQL_ENDPOINT)
		return false;
	if ((error = pgf_try(list_synced, &synced)) != NULL)
		ereport(NOTICE, errmsg("\"synced\" is unknown: %s", error->message));
	*by_label = synced.by_label;
	return error == NULL;
}

static bool
contains(const List *by_label, const PgfTable *table)
{
	ListCell key = {.ptr_value = unconstify(PgfTable *, table)};

	return by_label != NIL &&
		   bsearch(&key, by_label->elements, by_label->length, sizeof(ListCell),
				   (int (*)(const void *, const void *)) compare_labels) != NULL;
}

static void
put_description(PgfRows *rows, const PgfListedTable *entry)
{
	static const char *const kinds[] = {[PGF_KIND_TABLE] = "table",
										[PGF_KIND_ICEBERG] = "iceberg",
										[PGF_KIND_MATERIALIZED_VIEW] =
											"materialized_view"};
	const PgfTable *table = entry->table;
	const Description *description = entry->error ? NULL : entry->state;
	const char *target = table->server ? pgf_shortcut_target(table) : NULL;

	pgf_put_text(rows, table->label);
	pgf_put_text(rows, table->schema);
	pgf_put_text(rows, table->server ? table->name : strrchr(table->label, '/') + 1);
	pgf_put_text(rows, description ? kinds[description->kind] : NULL);
	pgf_put_bool(rows, entry->is_shortcut || target != NULL);
	pgf_put_text(rows, target);
	pgf_put_count(rows, description ? description->version : PGF_UNKNOWN);
	pgf_put_epoch_ms(rows, description ? description->modified_ms : PGF_UNKNOWN);
}

Datum
pgf_sql_tables(PG_FUNCTION_ARGS)
{
	const char *place = pgf_optional_text(fcinfo, 0);
	const PgfServer *server = server_argument(place);
	PgfTableReader describe =
		server && !server->folder ? describe_lakehouse_table : describe_log;
	List *tables = server
					   ? pgf_read_listed_tables(pgf_list_tables(server), describe,
												sizeof(Description))
					   : pgf_read_folder_tables(place, describe, sizeof(Description));
	List *synced = NIL;
	bool sync_is_known = find_synced(server, &synced);
	PgfRows *rows = pgf_rows_begin(fcinfo);
	ListCell *cell;

	note_if_empty(tables, server, place);
	foreach (cell, tables)
	{
		const PgfListedTable *entry = lfirst(cell);

		put_description(rows, entry);
		if (sync_is_known && entry->error == NULL)
			pgf_put_bool(rows, contains(synced, entry->table));
		else
			pgf_put_null(rows);
		put_error(rows, entry->error);
	}
	return (Datum) 0;
}
