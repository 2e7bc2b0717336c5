/*
 * folder_server.c
 *	  The tables of a server with the option "folder".
 */
#include "postgres.h"

#include <sys/stat.h>

#include "miscadmin.h"
#include "utils/builtins.h"

#include "delta/log/key_set.h"
#include "fabric/onelake/onelake.h"
#include "fabric/server/local_path.h"
#include "pg/store.h"
#include "pg/text.h"
#include "pg/try.h"
#include "table/folder_server.h"

/* A folder of the server whose subfolders are wanted. */
typedef struct Folder
{
	const PgfServer *server;
	const char *path; /* real, in the database's encoding */
	List *names;	  /* the result: sorted, in UTF-8 */
} Folder;

/* At the top of a mounted file system, lost+found is closed to all but root. */
static bool
is_passed_over(const char *name)
{
	return name[0] == '\0' || name[0] == '.' || strchr(name, '/') != NULL ||
		   strcmp(name, "lost+found") == 0;
}

/* A folder that we may not search counts as a table, so that reading it says why. */
static bool
has_log(const char *path)
{
	struct stat status;

	return lstat(psprintf("%s/" PGF_LOG_FOLDER, pgf_to_utf8(path)), &status) == 0 ||
		   errno == EACCES;
}

/* The last test fails if there is a link below the root. */
static bool
is_table(const PgfTable *table)
{
	const char *parent = table->stored_schema;

	if (is_passed_over(table->name) || is_passed_over(table->schema))
		return false;
	return !has_log(table->server->folder) && !has_log(parent) &&
		   has_log(table->folder) &&
		   strcmp(pgf_real_path(table->folder), table->folder) == 0;
}

PgfTable *
pgf_folder_server_table(const PgfServer *server, const char *schema, const char *name)
{
	PgfTable *table;

	if (is_passed_over(schema) || is_passed_over(name))
		return NULL;
	table = pgf_table(server, server->folder, name);
	if (strcmp(schema, PGF_DEFAULT_SCHEMA) == 0 && is_table(table))
		return table;
	table = pgf_table(server, psprintf("%s/%s", server->folder, schema), name);
	return is_table(table) ? table : NULL;
}

/* Throws if this is ROOT/dbo/NAME, and ROOT/NAME is a table too. */
static void
check_name_is_own(void *argument)
{
	const PgfTable *table = argument;
	const PgfTable *named =
		pgf_folder_server_table(table->server, table->schema, table->name);

	if (named != NULL && strcmp(named->folder, table->folder) != 0)
		ereport(ERROR, errcode(PGF_ERRCODE_NAME_TAKEN),
				errmsg("the table in \"%s\" has no name, since \"%s\" is \"%s\"",
					   table->folder, table->label, named->folder),
				errhint("Rename or move one of the two folders."));
}

void
pgf_require_table_at_path(const PgfTable *table)
{
	if (!is_table(table))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("folder \"%s\" is not a table of server \"%s\"", table->folder,
					   table->server->name),
				errhint("Name the folder that holds _delta_log. fabric.tables(%s) "
						"lists the tables.",
						quote_literal_cstr(table->server->name)));
	check_name_is_own(unconstify(PgfTable *, table));
}

static PgfListStep
note_subfolder(void *names, PgfStorageEntry *entry, PgfReadError *error)
{
	const char *slash = strrchr(entry->path, '/');
	const char *name = slash ? slash + 1 : entry->path;
	uint32_t number;

	if (!entry->is_folder || is_passed_over(name))
		return PGF_LIST_CONTINUE;
	return pgf_key_set_add(names, pgf_slice(name), &number, error) ? PGF_LIST_CONTINUE
																   : PGF_LIST_FAIL;
}

static void
release_names(void *names)
{
	pgf_key_set_free(names);
}

static int
compare_names(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}

/* Goes through a PgfStorage, which follows no link even if one appears meanwhile. */
static void
list_subfolders(void *argument)
{
	Folder *folder = argument;
	const PgfServer *server = folder->server;
	const char *below = pgf_to_utf8(pgf_path_below(server->folder, folder->path));
	PgfKeySet *names = palloc0(sizeof(PgfKeySet));
	PgfReadError error;
	PgfStorage *root;
	bool ok;

	CHECK_FOR_INTERRUPTS();
	pgf_release_with_context(release_names, names);
	root = pgf_folder_open(server->folder_utf8, NULL, &error);
	ok = root != NULL && root->list(root, below, false, note_subfolder, names, &error);
	if (root != NULL)
		root->close(root);
	if (!ok)
		ereport(ERROR,
				errcode(error.code == EACCES ? ERRCODE_INSUFFICIENT_PRIVILEGE
											 : ERRCODE_IO_ERROR),
				errmsg("could not list folder \"%s\" of server \"%s\": %s",
					   folder->path, server->name,
					   error.code ? strerror(error.code) : pgf_readable(error.message)),
				errhint("The folder must exist on the database host, and PostgreSQL's "
						"operating system user must be able to read it."));

	for (size_t i = 0; i < names->keys.count; i++)
	{
		PgfSlice name = pgf_key_set_key(names, i);

		folder->names = lappend(folder->names, pnstrdup(name.data, name.length));
	}
	list_sort(folder->names, compare_names);
}

/* Returns an entry for a subfolder, with an error if the database cannot name it. */
static PgfListedTable *
listed_subfolder(const Folder *parent, const char *utf8)
{
	PgfListedTable *listed = palloc0(sizeof(PgfListedTable));

	listed->table = pgf_table(parent->server, parent->path, pgf_readable(utf8));
	listed->error = pgf_check_spelling(listed->table->name, utf8);
	return listed;
}

/* One schema that cannot be listed spoils only itself. */
static List *
append_schema(List *tables, const PgfServer *server, const char *path)
{
	Folder schema = {server, path};
	ErrorData *error = pgf_try(list_subfolders, &schema);
	ListCell *cell;

	if (error != NULL)
		return lappend(tables, pgf_unlisted_tables(server, path, error));
	foreach (cell, schema.names)
	{
		PgfListedTable *listed = listed_subfolder(&schema, lfirst(cell));

		CHECK_FOR_INTERRUPTS();
		if (listed->error == NULL && !has_log(listed->table->folder))
			continue;
		if (listed->error == NULL &&
			strcmp(listed->table->schema, PGF_DEFAULT_SCHEMA) == 0)
			listed->error =
				pgf_try(check_name_is_own, unconstify(PgfTable *, listed->table));
		tables = lappend(tables, listed);
	}
	return tables;
}

List *
pgf_folder_server_list(const PgfServer *server)
{
	Folder root = {server, server->folder};
	List *tables = NIL;
	ListCell *cell;

	list_subfolders(&root);
	if (has_log(server->folder))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("folder \"%s\" of server \"%s\" is itself a Delta table",
					   server->folder, server->name),
				errhint("Set the option folder to the folder that holds the table."));
	foreach (cell, root.names)
	{
		PgfListedTable *listed = listed_subfolder(&root, lfirst(cell));

		CHECK_FOR_INTERRUPTS();
		if (listed->error != NULL || has_log(listed->table->folder))
			tables = lappend(tables, listed);
		else
			tables = append_schema(tables, server, listed->table->folder);
	}
	return tables;
}

/* Loads the folder servers that the role may use, and whose option is in force. */
static List *
folder_servers(Oid role)
{
	bool began = pgf_transaction_begin();
	List *servers = NIL;
	ListCell *cell;

	foreach (cell, pgf_usable_servers(role))
	{
		const ForeignServer *foreign = lfirst(cell);

		if (pgf_server_options(foreign).folder != NULL && superuser_arg(foreign->owner))
			servers = lappend(servers, pgf_server_load(foreign->serverid, role));
	}
	pgf_transaction_end(began);
	return servers;
}

PgfTable *
pgf_table_at_path(const char *path, Oid role)
{
	List *servers = folder_servers(role);
	PgfTable *found = NULL;
	char *parent;
	char *name;
	ListCell *cell;

	if (servers == NIL)
		return NULL;
	parent = pgf_real_path(path);
	name = strrchr(parent, '/');
	*name++ = '\0';
	foreach (cell, servers)
	{
		const PgfServer *server = lfirst(cell);
		PgfTable *table = pgf_table(server, parent, name);

		if (table->path_in_root != NULL &&
			(found == NULL || strlen(server->folder) > strlen(found->server->folder)))
			found = table;
	}
	return found;
}

PgfServer *
pgf_server_at_path(const char *path)
{
	ListCell *cell;

	foreach (cell, folder_servers(GetUserId()))
		if (strcmp(((PgfServer *) lfirst(cell))->folder, pgf_real_path(path)) == 0)
			return lfirst(cell);
	return NULL;
}

bool
pgf_list_at_path(const char *path, List **tables)
{
	const PgfTable *place = pgf_table_at_path(path, GetUserId());
	ListCell *cell;

	*tables = place ? pgf_folder_server_list(place->server) : NIL;
	foreach (cell, *tables)
		if (!pgf_path_below(place->folder,
							((PgfListedTable *) lfirst(cell))->table->folder))
			*tables = foreach_delete_current(*tables, cell);
	return *tables != NIL;
}
