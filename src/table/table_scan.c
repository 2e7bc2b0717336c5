/*
 * table_scan.c
 *	  Reading many tables at once.
 */
#include "postgres.h"

#include "common/file_utils.h"
#include "mb/pg_wchar.h"
#include "storage/fd.h"

#include "pg/text.h"
#include "table/folder_server.h"
#include "table/location.h"
#include "table/table_scan.h"

/* As deep as Tables/schema/table. */
#define MAX_FOLDER_DEPTH 3

/*
 * Runs the callback on each listed table that has no error yet.  Appends the folders
 * without a Delta log to "missing", and all other entries to "tables".
 */
static void
read_listed(const List *listed, PgfTableReader read, size_t state_size, List **tables,
			List **missing)
{
	PgfTableRead *reads = palloc(list_length(listed) * sizeof(PgfTableRead));
	size_t count = 0;
	ListCell *cell;

	foreach (cell, listed)
	{
		PgfListedTable *entry = lfirst(cell);

		entry->state = palloc0(state_size);
		if (entry->error == NULL)
			reads[count++] = (PgfTableRead){entry->table, entry->state};
	}
	pgf_read_tables(reads, count, read);

	foreach (cell, listed)
	{
		PgfListedTable *entry = lfirst(cell);
		List **place = tables;

		if (entry->error == NULL)
		{
			entry->error = reads->error;
			place = reads->is_missing ? missing : tables;
			reads++;
		}
		*place = lappend(*place, entry);
	}
}

List *
pgf_read_listed_tables(const List *listed, PgfTableReader read, size_t state_size)
{
	List *tables = NIL;
	List *missing = NIL;

	read_listed(listed, read, state_size, &tables, &missing);
	return tables;
}

static PgfListedTable *
listed_folder(const char *path)
{
	PgfListedTable *listed = palloc0(sizeof(PgfListedTable));
	PgfTable *table = pgf_folder(path);

	/* A file name can hold any bytes, but the label must be valid text. */
	if (!pg_verifymbstr(table->label, (int) strlen(table->label), true))
		table->label = pgf_readable(table->label);
	listed->table = table;
	return listed;
}

static List *
append_subfolders(List *listed, const char *folder)
{
	DIR *directory = AllocateDir(folder);
	const struct dirent *entry;

	while ((entry = ReadDir(directory, folder)) != NULL)
	{
		char *path;

		if (entry->d_name[0] == '.' || strcmp(entry->d_name, "_delta_log") == 0)
			continue;
		/* The final slash stops pgf_folder() from trimming a name's trailing spaces. */
		path = psprintf("%s/%s/", folder, entry->d_name);
		if (get_dirent_type(path, entry, true, DEBUG1) == PGFILETYPE_DIR)
			listed = lappend(listed, listed_folder(path));
	}
	FreeDir(directory);
	return listed;
}

static int
compare_paths(const ListCell *a, const ListCell *b)
{
	return strcmp(((PgfListedTable *) lfirst(a))->table->folder,
				  ((PgfListedTable *) lfirst(b))->table->folder);
}

/* Searches breadth first, descending only into folders that are not tables. */
List *
pgf_read_folder_tables(const char *path, PgfTableReader read, size_t state_size)
{
	List *level;
	List *tables = NIL;

	if (pgf_list_at_path(pgf_folder_path(path), &level))
		return pgf_read_listed_tables(level, read, state_size);

	level = list_make1(listed_folder(path));
	for (int depth = 0; level != NIL; depth++)
	{
		List *missing = NIL;
		ListCell *cell;

		read_listed(level, read, state_size, &tables, &missing);
		level = NIL;
		foreach (cell, depth < MAX_FOLDER_DEPTH ? missing : NIL)
			level = append_subfolders(level,
									  ((PgfListedTable *) lfirst(cell))->table->folder);
	}
	list_sort(tables, compare_paths);
	return tables;
}

bool
pgf_has_commits(PgfStorage *storage, void *state, PgfReadError *error)
{
	PgfDeltaLog *log = pgf_delta_log_open(storage, error);
	bool found = log != NULL;

	pgf_delta_log_close(log);
	return found;
}
