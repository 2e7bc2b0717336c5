/*
 * table.c
 *	  Resolving a table name that a user typed.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "fabric/endpoint/sql_endpoint.h"
#include "fabric/onelake/onelake.h"
#include "pg/match.h"
#include "pg/quote.h"
#include "pg/text.h"
#include "pg/wait.h"
#include "table/folder_server.h"
#include "table/location.h"
#include "table/table.h"

/*
 * How long a cached table list may be used.  An exact match stays right while its table
 * exists.  A match that ignores case becomes wrong once a better match is created, so
 * it needs a recent list.
 */
#define EXACT_MATCH_MS (60 * 60 * 1000L)
#define INEXACT_MATCH_MS (10 * 1000L)

typedef struct Listed
{
	const char *schema;
	const char *name;
} Listed;

typedef struct Listing
{
	MemoryContext context;
	Listed *tables;
	int count;
	int64 listed_at;
	bool complete;
} Listing;

bool
pgf_is_folder_name(const char *text)
{
	return pgf_folder_path(text) != NULL;
}

PgfTable *
pgf_folder(const char *path)
{
	PgfTable *table = palloc0(sizeof(PgfTable));
	char *folder = pgf_folder_path(path);

	if (!has_privs_of_role(GetUserId(), ROLE_PG_READ_SERVER_FILES))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied to read folder \"%s\"", folder),
			errhint("A folder on the database host needs the privileges of the role "
					"pg_read_server_files, or USAGE on a server whose option folder "
					"covers it."));

	table->label = table->folder = pgf_strip_end(folder, "/");
	return table;
}

void
pgf_refuse_bare_folder(const char *path)
{
	ereport(
		ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
		errmsg("cannot maintain folder \"%s\"", path),
		errdetail(
			"It is not a table of a server that you may use, so it can only be read."),
		errhint("A superuser can create a server with the option folder, set to the "
				"folder that holds the table."));
}

static void
forget_listing(void *entry)
{
	Listing *listing = entry;

	if (listing->context != NULL)
		MemoryContextDelete(listing->context);
	*listing = (Listing){0};
}

/*
 * Replaces the cached list.  The copy moves to TopMemoryContext only once it is
 * complete, so an error leaks nothing.
 */
static void
remember_listing(Listing *listing, List *tables, bool complete)
{
	MemoryContext caller;
	Listing fresh = {.context =
						 AllocSetContextCreate(CurrentMemoryContext, "pg_fabric tables",
											   ALLOCSET_SMALL_SIZES),
					 .listed_at = pgf_clock_ms(),
					 .complete = complete};
	ListCell *cell;

	caller = MemoryContextSwitchTo(fresh.context);
	fresh.tables = palloc(list_length(tables) * sizeof(Listed));
	foreach (cell, tables)
	{
		const PgfTable *table = lfirst(cell);

		fresh.tables[fresh.count++] =
			(Listed){pstrdup(table->schema), pstrdup(table->name)};
	}
	MemoryContextSwitchTo(caller);

	MemoryContextSetParent(fresh.context, TopMemoryContext);
	forget_listing(listing);
	*listing = fresh;
}

static Listing *
listing_of(const PgfServer *server, PgfHealthSource source)
{
	static PgfCache caches[] = {
		[PGF_SOURCE_SQL_ENDPOINT] = {"pg_fabric endpoint tables", sizeof(Listing),
									 forget_listing},
		[PGF_SOURCE_DELTA_LOG] = {"pg_fabric OneLake tables", sizeof(Listing),
								  forget_listing}};

	return pgf_cache_entry(&caches[source], server);
}

static bool
lists_exactly(const Listing *listing, const char *schema, const char *name)
{
	for (int i = 0; i < listing->count; i++)
		if (strcmp(listing->tables[i].name, name) == 0 &&
			strcmp(listing->tables[i].schema, schema) == 0)
			return true;
	return false;
}

static List *
qualified_names(const Listing *listing)
{
	List *names = NIL;

	for (int i = 0; i < listing->count; i++)
		names =
			lappend(names, psprintf("%s.%s", pgf_name_part(listing->tables[i].schema),
									pgf_name_part(listing->tables[i].name)));
	return names;
}

static PgfTable *
match_table(const PgfServer *server, const Listing *listing, const char *wanted)
{
	int position = pgf_match_name("table", wanted, qualified_names(listing));

	if (position < 0)
		return NULL;
	return pgf_table(server, listing->tables[position].schema,
					 listing->tables[position].name);
}

pg_noreturn static void
table_not_found(const PgfServer *server, const Listing *listing, const char *wanted,
				const char *name, PgfHealthSource source)
{
	const char *hint = psprintf(
		"fabric.tables(%s) lists the tables.%s", quote_literal_cstr(server->name),
		source == PGF_SOURCE_SQL_ENDPOINT
			? " A new one reaches the SQL endpoint some minutes "
			  "later; source => 'delta_log' sees it at once."
			: "");
	List *qualified = qualified_names(listing);

	/* Also suggest a table of the same name in another schema. */
	for (int i = 0; i < list_length(qualified); i++)
		if (strcmp(pgf_fold_name(listing->tables[i].name), pgf_fold_name(name)) == 0)
			hint =
				psprintf("Did you mean \"%s\"?", (const char *) list_nth(qualified, i));

	ereport(
		ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
		errmsg("table \"%s\" does not exist on server \"%s\"", wanted, server->name),
		errhint("%s", pgf_suggest_names(wanted, qualified, hint)));
}

/* Finds a table in the cached list, or else in a new list.  Throws if it is absent. */
static PgfTable *
find_table(const PgfServer *server, PgfHealthSource source, const char *schema,
		   const char *name)
{
	Listing *listing = listing_of(server, source);
	const char *wanted = psprintf("%s.%s", pgf_name_part(schema), pgf_name_part(name));
	int64 age = pgf_clock_ms() - listing->listed_at;
	PgfTable *table;

	if (age < EXACT_MATCH_MS && lists_exactly(listing, schema, name))
		return pgf_table(server, schema, name);
	if (age < INEXACT_MATCH_MS && listing->complete &&
		(table = match_table(server, listing, wanted)) != NULL)
		return table;

	if (source == PGF_SOURCE_SQL_ENDPOINT)
		remember_listing(listing, pgf_endpoint_tables(server), true);
	else
	{
		/*
		 * Try the one schema first: that takes a single round trip, and usually
		 * suffices.
		 */
		remember_listing(listing, pgf_onelake_schema_tables(server, schema), false);
		if (lists_exactly(listing, schema, name))
			return pgf_table(server, schema, name);
		remember_listing(listing, pgf_onelake_tables(server), true);
	}

	if ((table = match_table(server, listing, wanted)) == NULL)
		table_not_found(server, listing, wanted, name, source);
	return table;
}

/* A folder is quick to look at, so its tables are not cached. */
static PgfTable *
find_folder_table(const PgfServer *server, const char *schema, const char *name)
{
	const char *wanted = psprintf("%s.%s", pgf_name_part(schema), pgf_name_part(name));
	PgfTable *table = pgf_folder_server_table(server, schema, name);
	Listing listing = {0};
	List *listed;
	ListCell *cell;
	int position;

	if (table != NULL)
		return table;

	listed = pgf_folder_server_list(server);
	listing.tables = palloc(list_length(listed) * sizeof(Listed));
	foreach (cell, listed)
	{
		const PgfListedTable *entry = lfirst(cell);

		if (entry->error != NULL)
			listed = foreach_delete_current(listed, cell);
		else
			listing.tables[listing.count++] =
				(Listed){entry->table->schema, entry->table->name};
	}
	if ((position = pgf_match_name("table", wanted, qualified_names(&listing))) < 0)
		table_not_found(server, &listing, wanted, name, PGF_SOURCE_DELTA_LOG);
	return unconstify(PgfTable *,
					  ((PgfListedTable *) list_nth(listed, position))->table);
}

PgfTable *
pgf_resolve_path(const char *text)
{
	PgfTable *table = pgf_table_at_path(pgf_folder_path(text), GetUserId());

	if (table != NULL)
		pgf_require_table_at_path(table);
	return table;
}

PgfTable *
pgf_resolve_table(const char *text, const PgfHealthSource *source)
{
	const PgfServer *server;
	const char *schema;
	PgfName name;

	if (pgf_is_folder_name(text))
	{
		PgfTable *table = pgf_resolve_path(text);

		return table ? table : pgf_folder(text);
	}

	pgf_parse_name_or_url(text, &name);
	server = name.count == 3
				 ? pgf_server_load(pgf_find_server(name.parts[0]), GetUserId())
				 : pgf_resolve_server(NULL);
	schema = name.count > 1 ? name.parts[name.count - 2] : PGF_DEFAULT_SCHEMA;
	if (source != NULL && *source == PGF_SOURCE_SQL_ENDPOINT)
		pgf_require_fabric(server, "the SQL endpoint");
	if (server->folder != NULL)
		return find_folder_table(server, schema, name.parts[name.count - 1]);
	return find_table(server, source ? *source : server->health_source, schema,
					  name.parts[name.count - 1]);
}
