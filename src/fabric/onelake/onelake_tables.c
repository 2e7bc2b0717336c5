/*
 * onelake_tables.c
 *	  The folders under a lakehouse's Tables, with schemas or without.
 *
 * The REST API's own list of tables refuses lakehouses with schemas, so it is not used.
 */
#include "postgres.h"

#include "base/arena.h"
#include "fabric/onelake/onelake.h"
#include "fabric/rest/discovery.h"
#include "pg/errors.h"
#include "pg/text.h"
#include "pg/try.h"

typedef struct Subfolder
{
	const char *name; /* in UTF-8 */
	bool is_shortcut;
} Subfolder;

typedef struct Folder
{
	const char *path;
	PgfArena names;
	PgfArray subfolders;
} Folder;

static void
release_folder(void *arg)
{
	Folder *folder = arg;

	pgf_arena_free(&folder->names);
	pgf_array_free(&folder->subfolders);
}

static PgfListStep
note_subfolder(void *arg, PgfStorageEntry *entry, PgfReadError *error)
{
	Folder *folder = arg;
	bool is_shortcut = ((PgfOneLakeEntry *) entry)->is_shortcut;
	Subfolder *subfolder;

	if (!entry->is_folder && !is_shortcut)
		return PGF_LIST_CONTINUE;
	subfolder = pgf_array_extend(&folder->subfolders, 1, sizeof(Subfolder), error);
	if (subfolder == NULL)
		return PGF_LIST_FAIL;
	subfolder->name = pgf_arena_copy(&folder->names, pgf_slice(entry->path), error);
	subfolder->is_shortcut = is_shortcut;
	return subfolder->name ? PGF_LIST_CONTINUE : PGF_LIST_FAIL;
}

static int
compare_subfolders(const void *a, const void *b)
{
	return strcmp(((const Subfolder *) a)->name, ((const Subfolder *) b)->name);
}

static bool
list_subfolders(PgfStorage *storage, void *arg, PgfReadError *error)
{
	Folder *folder = arg;

	folder->subfolders.count = 0;
	if (!storage->list(storage, "", false, note_subfolder, folder, error))
		return false;
	if (folder->subfolders.count > 1)
		qsort(folder->subfolders.items, folder->subfolders.count, sizeof(Subfolder),
			  compare_subfolders);
	return true;
}

static PgfStorageCall
listing_call(const PgfServer *server, const char *path)
{
	Folder *folder = palloc0(sizeof(Folder));

	folder->path = path;
	pgf_release_with_context(release_folder, folder);
	return (PgfStorageCall){pgf_onelake_open(server, path), list_subfolders, folder};
}

/* Returns the subfolders that a call listed, or raises the call's error. */
static const PgfArray *
subfolders_of(const PgfServer *server, const PgfStorageCall *call)
{
	const Folder *folder = call->arg;

	if (call->succeeded)
		return &folder->subfolders;

	pgf_onelake_raise(call->storage, &call->error,
					  psprintf("folder \"%s\"", folder->path));
	if (call->error.kind == PGF_READ_NOT_FOUND)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_FILE),
			errmsg("could not list folder \"%s\" for server \"%s\": it was not found",
				   folder->path, server->name),
			errhint("If it is a shortcut, check that its target exists."));
	ereport(ERROR, errcode(PGF_ERRCODE_INTERRUPTED),
			errmsg("could not list folder \"%s\" for server \"%s\": %s", folder->path,
				   server->name, pgf_readable(call->error.message)),
			errhint("Try again, and check the server options onelake_url and proxy."));
}

static PgfListedTable *
listed_table(const PgfServer *server, const char *schema, const char *name)
{
	PgfListedTable *listed = palloc0(sizeof(PgfListedTable));

	listed->table = pgf_table(server, schema, name);
	return listed;
}

PgfListedTable *
pgf_unlisted_tables(const PgfServer *server, const char *schema, ErrorData *error)
{
	PgfListedTable *listed = listed_table(server, schema, "*");

	listed->error = error;
	return listed;
}

static void
refuse_name(void *name)
{
	ereport(ERROR, errcode(ERRCODE_UNTRANSLATABLE_CHARACTER),
			errmsg("the name \"%s\" has characters that this database cannot hold",
				   (const char *) name),
			errhint("Use a database whose encoding is UTF8."));
}

/*
 * Returns an error for a name that the database's encoding cannot hold.  The table is
 * then listed with that error, and the other tables are not affected.
 */
ErrorData *
pgf_check_spelling(const char *name, const char *utf8)
{
	if (strcmp(pgf_to_utf8(name), utf8) == 0)
		return NULL;
	return pgf_try(refuse_name, unconstify(char *, name));
}

static List *
tables_of_schema(const PgfServer *server, const char *schema, bool is_shortcut,
				 const PgfStorageCall *call)
{
	const PgfArray *subfolders = subfolders_of(server, call);
	const Subfolder *items = subfolders->items;
	List *tables = NIL;

	for (size_t i = 0; i < subfolders->count; i++)
	{
		const char *name = pgf_readable(items[i].name);
		PgfListedTable *listed = listed_table(server, schema, name);

		listed->is_shortcut = is_shortcut || items[i].is_shortcut;
		listed->error = pgf_check_spelling(name, items[i].name);
		tables = lappend(tables, listed);
	}
	return tables;
}

typedef struct Schema
{
	const PgfServer *server;
	const PgfStorageCall *call;
} Schema;

static void
check_listing(void *argument)
{
	const Schema *schema = argument;

	subfolders_of(schema->server, schema->call);
}

/*
 * Lists a schema's tables.  A schema that cannot be listed, such as a shortcut to which
 * we have no access, gives one entry with the error and does not fail the others.
 */
static List *
tables_or_failure(const PgfServer *server, const Subfolder *folder,
				  const PgfStorageCall *call)
{
	const char *schema = pgf_readable(folder->name);
	ErrorData *error = pgf_check_spelling(schema, folder->name);
	PgfListedTable *failure;

	if (error != NULL)
		return list_make1(pgf_unlisted_tables(server, schema, error));
	if ((error = pgf_try(check_listing, &(Schema){server, call})) == NULL)
		return tables_of_schema(server, schema, folder->is_shortcut, call);

	failure = pgf_unlisted_tables(server, schema, error);
	failure->is_shortcut = folder->is_shortcut;
	return list_make1(failure);
}

List *
pgf_onelake_list(const PgfServer *server)
{
	PgfStorageCall top = listing_call(server, "Tables");
	const Subfolder *schemas;
	size_t count;
	PgfStorageCall *calls;
	List *tables = NIL;

	pgf_onelake_run(&top, 1);
	if (!pgf_lakehouse(server)->has_schemas)
		return tables_of_schema(server, PGF_DEFAULT_SCHEMA, false, &top);

	schemas = subfolders_of(server, &top)->items;
	count = subfolders_of(server, &top)->count;
	calls = palloc(count * sizeof(PgfStorageCall));
	for (size_t i = 0; i < count; i++)
		calls[i] = listing_call(
			server, pgf_onelake_path(server, pgf_readable(schemas[i].name), NULL));
	pgf_onelake_run(calls, count);

	for (size_t i = 0; i < count; i++)
		tables = list_concat(tables, tables_or_failure(server, &schemas[i], &calls[i]));
	return tables;
}

static List *
bare_tables(const List *listed_tables)
{
	List *tables = NIL;
	ListCell *cell;

	foreach (cell, listed_tables)
	{
		const PgfListedTable *listed = lfirst(cell);

		if (listed->error == NULL)
			tables = lappend(tables, unconstify(PgfTable *, listed->table));
		else if (listed->error->sqlerrcode != ERRCODE_UNTRANSLATABLE_CHARACTER)
			ReThrowError(listed->error);
	}
	return tables;
}

List *
pgf_onelake_tables(const PgfServer *server)
{
	return bare_tables(pgf_onelake_list(server));
}

List *
pgf_onelake_schema_tables(const PgfServer *server, const char *schema)
{
	bool has_schemas = pgf_lakehouse(server)->has_schemas;
	PgfStorageCall call;

	/* The schema is as a user typed it, so it could be a path. */
	if (has_schemas ? strpbrk(schema, "/\\") || schema[strspn(schema, ".")] == '\0'
					: strcmp(schema, PGF_DEFAULT_SCHEMA) != 0)
		return NIL;

	call = listing_call(server, pgf_onelake_path(server, schema, NULL));
	pgf_onelake_run(&call, 1);
	if (has_schemas && !call.succeeded && call.error.kind == PGF_READ_NOT_FOUND)
		return NIL;
	return bare_tables(tables_of_schema(server, schema, false, &call));
}
