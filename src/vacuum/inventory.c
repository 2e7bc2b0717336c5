/*
 * inventory.c
 *	  Reads an inventory's rows through SPI, and matches them with a survey's files.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "jobs/worker.h"
#include "pg/match.h"
#include "pg/text.h"
#include "vacuum/inventory.h"

#define ROWS_A_FETCH 1000

typedef enum Mention
{
	NOT_LISTED,
	LISTED_AS_OLD,
	LISTED_AS_RECENT /* which outweighs any other row for the file */
} Mention;

typedef struct Inventory
{
	PgfVacuum *vacuum;
	text *pattern;
	bool has_timestamps;
	uint8 *mentions; /* a Mention for each file of the survey */
	int64 rows;
	int64 rows_inside;
} Inventory;

static const char *
find_column(Relation relation, const char *wanted, Oid *type)
{
	TupleDesc columns = RelationGetDescr(relation);
	List *names = NIL;
	int position;

	for (int i = 0; i < columns->natts; i++)
		names = lappend(names, NameStr(TupleDescAttr(columns, i)->attname));
	position = pgf_match_name("column", wanted, names);
	if (position < 0)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("inventory \"%s\" has no column \"%s\"",
				   RelationGetRelationName(relation), wanted),
			errhint("It needs path, length, isDir and modificationTime, in any letter "
					"case. A view can rename others."));
	*type = getBaseType(TupleDescAttr(columns, position)->atttypid);
	return quote_identifier(
		pstrdup(NameStr(TupleDescAttr(columns, position)->attname)));
}

static const char *
inventory_query(Oid oid, bool *has_timestamps)
{
	Relation relation = relation_open(oid, AccessShareLock);
	const char *name = RelationGetRelationName(relation);
	Oid type;
	const char *path = find_column(relation, "path", &type);
	const char *is_folder = find_column(relation, "isDir", &type);
	const char *modified;
	const char *query;

	find_column(relation, "length", &type);
	modified = find_column(relation, "modificationTime", &type);
	if (type == TIMESTAMPOID || type == DATEOID)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("modificationTime of inventory \"%s\" has no time zone", name),
				errhint("Give it as timestamptz, or as milliseconds since 1970."));

	*has_timestamps = type == TIMESTAMPTZOID;
	query = psprintf("SELECT %s::pg_catalog.text, %s::pg_catalog.%s FROM %s"
					 " WHERE %s::pg_catalog.bool IS NOT TRUE",
					 path, modified, *has_timestamps ? "timestamptz" : "int8",
					 quote_qualified_identifier(
						 get_namespace_name(RelationGetNamespace(relation)), name),
					 is_folder);
	relation_close(relation, NoLock);
	return query;
}

/* A listed path relative to the table, or NULL if it lies elsewhere. */
static const char *
relative_path(const char *location, const char *path)
{
	if (strncmp(path, "file:/", strlen("file:/")) == 0)
		path += strlen(strncmp(path, "file:///", 8) == 0 ? "file://" : "file:");
	if (path[0] != '/' && strstr(path, ":/") == NULL)
		return path;
	return pgf_path_inside(location, pgf_slice(path)).data;
}

static bool
is_like(const char *utf8, const text *pattern)
{
	return DatumGetBool(DirectFunctionCall2Coll(
		textlike, C_COLLATION_OID, CStringGetTextDatum(pgf_from_utf8(utf8)),
		PointerGetDatum(pattern)));
}

static bool
is_old(const Inventory *inventory, Datum time)
{
	int64 cutoff_ms = inventory->vacuum->survey->plan.cutoff_ms;

	if (inventory->has_timestamps)
		return DatumGetTimestampTz(time) < time_t_to_timestamptz(0) + cutoff_ms * 1000;
	return DatumGetInt64(time) < cutoff_ms;
}

static void
read_row(Inventory *inventory, HeapTuple row, TupleDesc columns)
{
	PgfVacuumSurvey *survey = inventory->vacuum->survey;
	const char *location = inventory->vacuum->location;
	const char *listed = SPI_getvalue(row, columns, 1);
	const char *path = listed ? relative_path(location, pgf_to_utf8(listed)) : NULL;
	const PgfVacuumFile *file = path ? pgf_vacuum_find(survey, pgf_slice(path)) : NULL;
	bool is_null;
	Datum time = SPI_getbinval(row, columns, 2, &is_null);
	uint8 *mention;

	inventory->rows++;
	inventory->rows_inside += path != NULL;
	if (file == NULL ||
		(inventory->pattern && !is_like(path, inventory->pattern) &&
		 !is_like(psprintf("%s/%s", location, path), inventory->pattern) &&
		 !is_like(pgf_to_utf8(listed), inventory->pattern)))
		return;

	mention = &inventory->mentions[file - (PgfVacuumFile *) survey->files.items];
	if (*mention != LISTED_AS_RECENT)
		*mention =
			!is_null && is_old(inventory, time) ? LISTED_AS_OLD : LISTED_AS_RECENT;
}

static void
read_inventory(Inventory *inventory, const char *query)
{
	MemoryContext context;
	Portal cursor;

	SPI_connect();
	context = AllocSetContextCreate(CurrentMemoryContext, "pg_fabric inventory",
									ALLOCSET_DEFAULT_SIZES);
	cursor = SPI_cursor_open_with_args(NULL, query, 0, NULL, NULL, NULL, false,
									   CURSOR_OPT_NO_SCROLL);
	do
	{
		MemoryContext caller;

		SPI_freetuptable(SPI_tuptable);
		SPI_cursor_fetch(cursor, true, ROWS_A_FETCH);
		caller = MemoryContextSwitchTo(context);
		for (uint64 i = 0; i < SPI_processed; i++)
			read_row(inventory, SPI_tuptable->vals[i], SPI_tuptable->tupdesc);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(context);
	} while (SPI_processed > 0);
	SPI_cursor_close(cursor);
	SPI_finish();
}

static void
spare_unlisted(PgfVacuum *vacuum, Oid relation)
{
	PgfVacuumFile *files = vacuum->survey->files.items;
	size_t count = vacuum->survey->files.count;
	const char *pattern = vacuum->options.path_like;
	Inventory inventory = {vacuum, pattern ? cstring_to_text(pattern) : NULL,
						   .mentions = palloc0(count)};

	read_inventory(&inventory, inventory_query(relation, &inventory.has_timestamps));
	for (size_t i = 0; i < count; i++)
		files[i].spared |= inventory.mentions[i] != LISTED_AS_OLD;
	vacuum->survey->empty_folders.count = 0;

	if (inventory.rows > 0 && inventory.rows_inside == 0)
		ereport(WARNING,
				errmsg("inventory \"%s\" lists no file of table \"%s\"",
					   get_rel_name(relation), vacuum->table->label),
				errhint("A path must be relative to the table, or start with \"%s/\".",
						pgf_from_utf8(vacuum->location)));
}

static void
read_as_current_user(PgfVacuum *vacuum)
{
	spare_unlisted(vacuum, DatumGetObjectId(DirectFunctionCall1(
							   regclassin, CStringGetDatum(vacuum->options.relation))));
}

/*
 * A view can run anyone's code, so a worker reads it under the restrictions of REFRESH
 * MATERIALIZED VIEW.  An error aborts the transaction, which undoes them.
 */
static void
read_as_role(void *argument)
{
	PgfVacuum *vacuum = argument;
	bool began = pgf_transaction_begin();
	int settings = NewGUCNestLevel();
	Oid user;
	int security;

	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(vacuum->job->role, security | SECURITY_LOCAL_USERID_CHANGE |
												  SECURITY_RESTRICTED_OPERATION);
	read_as_current_user(vacuum);
	AtEOXact_GUC(false, settings);
	SetUserIdAndSecContext(user, security);
	pgf_transaction_end(began);
}

void
pgf_apply_inventory(PgfVacuum *vacuum)
{
	const ErrorData *error;

	if (vacuum->job == NULL)
		read_as_current_user(vacuum);
	else if ((error = pgf_worker_try(read_as_role, vacuum)) != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("could not read inventory %s: %s", vacuum->options.relation,
					   error->message),
				errhint("Make it readable for the job's role, and vacuum again."));
}
