/*
 * cursor.c
 *	  Running a query for a foreign table, and fetching its rows as Datums.
 *
 * A plan trusts the declared column types, which may be wrong or out of date.  So
 * before a query that compares columns we send, in the same batch, a SELECT TOP (0) of
 * those columns.  Its empty result shows their real types, without an extra round trip.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "fabric/endpoint/sql_session.h"
#include "fdw/convert.h"
#include "fdw/cursor.h"
#include "fdw/deparse.h"
#include "pg/text.h"

#define INVALID_COLUMN_NAME 207
#define INVALID_OBJECT_NAME 208
#define ORDER_BY_IN_DERIVED_TABLE 1033

typedef struct Field
{
	int index; /* position in the output row */
	PgfConverter converter;
} Field;

struct PgfCursor
{
	const PgfServer *server;
	const PgfForeignTable *table;
	TupleDesc row_type;
	bool is_aggregated;
	int field_count;
	Field *fields;
	PgfSqlStream *stream;

	MemoryContext query_context; /* holds the converters */
	List *compared;
	PgfTds *tds;		/* NULL when there are no more rows */
	bool is_on_row;		/* the current row is yet to be fetched */
	const Field *field; /* the current field, for error context */
};

PgfCursor *
pgf_cursor(const PgfServer *server, const PgfForeignTable *table, TupleDesc row_type,
		   List *targets, bool is_aggregated)
{
	PgfCursor *cursor = palloc(sizeof(PgfCursor));

	*cursor = (PgfCursor){.server = server,
						  .table = table,
						  .row_type = row_type,
						  .is_aggregated = is_aggregated,
						  .field_count = list_length(targets),
						  .fields = palloc(list_length(targets) * sizeof(Field)),
						  .stream = pgf_sql_stream(server)};
	cursor->query_context = AllocSetContextCreate(
		CurrentMemoryContext, "fabric_fdw query", ALLOCSET_SMALL_SIZES);
	for (int i = 0; i < cursor->field_count; i++)
		cursor->fields[i].index = list_nth_int(targets, i) - 1;
	return cursor;
}

/*
 * Is this one of T-SQL's errors for mismatched types?  They arise while the batch is
 * compiled, so our own check of the types never gets its result.
 */
static bool
is_type_clash(const PgfTdsError *rejection)
{
	switch (rejection->number)
	{
		case 206: /* the operands' types clash */
		case 402:
		case 447:  /* COLLATE on something other than text */
		case 529:  /* a cast that is not allowed */
		case 8117: /* an aggregate of the wrong type */
			return true;
		default:
			return false;
	}
}

/* Raises the endpoint's error for a query, with a hint that fits the error. */
pg_noreturn static void
raise_rejection(const PgfCursor *cursor, const PgfTdsError *rejection)
{
	int sqlstate = ERRCODE_FDW_ERROR;
	const char *hint = "EXPLAIN (VERBOSE) shows the query that was sent.";

	if (pgf_sql_is_denial(rejection))
	{
		sqlstate = ERRCODE_INSUFFICIENT_PRIVILEGE;
		hint =
			"Grant the user mapping's identity SELECT on the SQL endpoint, or a role "
			"in the workspace.";
	}
	else if (rejection->number == INVALID_OBJECT_NAME)
	{
		sqlstate = ERRCODE_FDW_TABLE_NOT_FOUND;
		hint = "Check the options schema_name and table_name, whose letter case can "
			   "matter. A new table can take minutes to appear at the endpoint.";
	}
	else if (rejection->number == INVALID_COLUMN_NAME)
	{
		sqlstate = ERRCODE_FDW_COLUMN_NAME_NOT_FOUND;
		hint = "Give the remote name, with its letter case, in the column's option "
			   "column_name, or use IMPORT FOREIGN SCHEMA.";
	}
	else if (cursor->compared != NIL && is_type_clash(rejection))
	{
		sqlstate = ERRCODE_FDW_INVALID_DATA_TYPE;
		hint =
			"Give each column that the query compares the type of its remote column, "
			"or set its option pushdown to false.";
	}
	else if (rejection->number == ORDER_BY_IN_DERIVED_TABLE)
		hint = "Take ORDER BY out of the option query, or set the table's option "
			   "pushdown to false.";
	ereport(ERROR, errcode(sqlstate),
			errmsg("could not read foreign table \"%s\" on server \"%s\"",
				   cursor->table->name, cursor->server->name),
			errdetail_internal("%s", pgf_sql_detail(rejection)), errhint("%s", hint));
}

static void
field_error_context(void *argument)
{
	const PgfCursor *cursor = argument;

	if (cursor->is_aggregated)
		errcontext("aggregate over foreign table \"%s\"", cursor->table->name);
	else
		errcontext("column \"%s\" of foreign table \"%s\"",
				   cursor->table->columns[cursor->field->index].local_name,
				   cursor->table->name);
}

static void
check_column_count(const PgfCursor *cursor, const PgfTds *tds, int expected)
{
	if (pgf_tds_column_count(tds) < expected)
		ereport(
			ERROR, errcode(ERRCODE_FDW_INVALID_COLUMN_NUMBER),
			errmsg("unexpected result for foreign table \"%s\"", cursor->table->name),
			errdetail("It has %d columns, not %d.", pgf_tds_column_count(tds),
					  expected),
			errhint("Check the table's options."));
}

/* Throws unless each compared column's remote type compares as its declared type. */
static void
check_compared_columns(const PgfCursor *cursor, const PgfTds *tds)
{
	ListCell *cell;

	check_column_count(cursor, tds, list_length(cursor->compared));
	foreach (cell, cursor->compared)
	{
		const PgfForeignColumn *column = &cursor->table->columns[lfirst_int(cell) - 1];
		PgfTdsColumn remote = pgf_tds_column(tds, foreach_current_index(cell));

		if (!pgf_compares_alike(&remote, column))
			ereport(
				ERROR, errcode(ERRCODE_FDW_INVALID_DATA_TYPE),
				errmsg("column \"%s\" of foreign table \"%s\" does not have the type "
					   "of its remote column",
					   column->local_name, cursor->table->name),
				errdetail("It is declared as %s, but the endpoint would compare it "
						  "as %s.",
						  format_type_with_typemod(column->type, column->typmod),
						  pgf_remote_type_name(&remote)),
				errhint("Change the column's type, or set its option pushdown to "
						"false."));
	}
}

/*
 * Finds a column in the result of a query that was sent verbatim.  Prefers an exact
 * match, and otherwise needs exactly one match that ignores case.
 */
static int
find_by_name(const PgfTds *tds, const char *name)
{
	int found = -1;
	int similar = 0;

	for (int i = 0; i < pgf_tds_column_count(tds); i++)
	{
		const char *candidate = pgf_readable(pgf_tds_column_name(tds, i));

		if (strcmp(candidate, name) == 0)
			return i;
		if (pg_strcasecmp(candidate, name) == 0)
		{
			found = i;
			similar++;
		}
	}
	if (similar != 1)
		ereport(ERROR, errcode(ERRCODE_FDW_COLUMN_NAME_NOT_FOUND),
				errmsg("the query's result has no column \"%s\"", name),
				errhint("Name it so in the query, or set the option column_name."));
	return found;
}

/* Makes a converter for each field, now that the result's types are known. */
static void
prepare_fields(PgfCursor *cursor, const PgfTds *tds)
{
	ErrorContextCallback context = {error_context_stack, field_error_context, cursor};
	MemoryContext caller_context;

	if (cursor->table->batch == NULL)
		check_column_count(cursor, tds, cursor->field_count);
	MemoryContextReset(cursor->query_context);
	caller_context = MemoryContextSwitchTo(cursor->query_context);
	error_context_stack = &context;
	for (int i = 0; i < cursor->field_count; i++)
	{
		Field *field = &cursor->fields[i];
		Form_pg_attribute attribute = TupleDescAttr(cursor->row_type, field->index);
		int position = i;

		cursor->field = field;
		if (cursor->table->batch != NULL)
			position =
				find_by_name(tds, cursor->table->columns[field->index].remote_name);
		field->converter = pgf_converter(pgf_tds_column(tds, position),
										 attribute->atttypid, attribute->atttypmod);
	}
	error_context_stack = context.previous;
	MemoryContextSwitchTo(caller_context);
}

/*
 * The stream's callback: checks the types, and prepares the converters.  It also reads
 * the first row, so that a failure up to that point is still retried.
 */
static void
begin_result(PgfTds *tds, void *argument)
{
	PgfCursor *cursor = argument;

	if (cursor->compared != NIL)
	{
		check_compared_columns(cursor, tds);
		if (!pgf_tds_next_result(tds) && pgf_tds_error(tds)->failure == PGF_TDS_OK)
			ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
					errmsg("no result for foreign table \"%s\"", cursor->table->name),
					errhint("Check the table's options."));
	}
	if (pgf_tds_error(tds)->failure != PGF_TDS_OK)
		return;
	prepare_fields(cursor, tds);
	cursor->tds = tds;
	cursor->is_on_row = pgf_tds_next_row(tds);
}

void
pgf_cursor_open(PgfCursor *cursor, const char *query, List *compared)
{
	PgfTdsError rejection;

	cursor->compared = compared;
	if (compared != NIL)
		query = psprintf("%s; %s", pgf_select_top(cursor->table, compared, 0), query);
	if (!pgf_sql_stream_start(cursor->stream, query, begin_result, cursor, &rejection))
		raise_rejection(cursor, &rejection);
	if (!cursor->is_on_row)
		pgf_cursor_close(cursor);
}

void
pgf_cursor_close(PgfCursor *cursor)
{
	/*
	 * Do not reuse a connection after a user's verbatim query, which may have changed
	 * the session's settings.
	 */
	cursor->tds = NULL;
	pgf_sql_stream_stop(cursor->stream, cursor->table->batch == NULL);
}

/* After the last row, throws unless the result was complete. */
static void
finish(PgfCursor *cursor)
{
	PgfTdsError rejection;

	if (!pgf_sql_stream_check(cursor->stream, &rejection))
		raise_rejection(cursor, &rejection);
	pgf_cursor_close(cursor);
}

bool
pgf_cursor_fetch(PgfCursor *cursor, Datum *values, bool *nulls)
{
	ErrorContextCallback context = {error_context_stack, field_error_context, cursor};

	if (cursor->tds == NULL)
		return false;
	if (!cursor->is_on_row && !pgf_tds_next_row(cursor->tds))
	{
		finish(cursor);
		return false;
	}
	cursor->is_on_row = false;

	if (cursor->field_count < cursor->row_type->natts)
		memset(nulls, true, cursor->row_type->natts);
	error_context_stack = &context;
	for (int i = 0; i < cursor->field_count; i++)
	{
		Field *field = &cursor->fields[i];

		cursor->field = field;
		values[field->index] = pgf_convert(&field->converter, &nulls[field->index]);
	}
	error_context_stack = context.previous;
	return true;
}
