/*
 * clone_sources.c
 *	  Finds the tables whose files a held shallow clone reads, and checks those files.
 *
 * A clone may name its source by ids, by display names or through a shortcut.  So we
 * read the source where the clone says that it is, and know it by the id in its log.
 * A source on this host is read only through a folder server that the user may use.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lock.h"

#include "delta/log/key_set.h"
#include "delta/log/url.h"
#include "delta/vacuum/references.h"
#include "fabric/onelake/onelake.h"
#include "fabric/server/local_path.h"
#include "pg/errors.h"
#include "pg/store.h"
#include "pg/text.h"
#include "table/folder_server.h"
#include "table/spark.h"
#include "vacuum/clone_sources.h"

/* pg_advisory_lock() uses 1 and 2 in this field, so users cannot take the lock. */
#define HOLDING_LOCK_CLASS 0xFAC

typedef struct Sources
{
	const PgfTable *clone;
	const char *location; /* the clone's, in UTF-8 */
	PgfHeldVersion held;
	PgfKeySet paths; /* canonical, in UTF-8 */
	bool *is_stored; /* for each path */
	List *vacuums;	 /* the PgfRecords of those that have been submitted */
} Sources;

/* A folder that holds some of the paths. */
typedef struct Source
{
	Sources *all;
	const char *location;
	const PgfTable *local; /* that folder on a folder server, if it is not in OneLake */
	bool is_table;
	char id[128]; /* empty if its log does not tell */
} Source;

static bool
acquire_holding_lock(LOCKMODE mode, bool waits)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, 0, HOLDING_LOCK_CLASS);
	return LockAcquire(&tag, mode, false, !waits) != LOCKACQUIRE_NOT_AVAIL;
}

bool
pgf_clone_is_being_held(void)
{
	bool began = pgf_transaction_begin();
	bool is_free = acquire_holding_lock(ExclusiveLock, false);

	pgf_transaction_end(began);
	return !is_free;
}

int64
pgf_clone_holds_stamp(void)
{
	return pgf_field_count(
		pgf_store_one("SELECT last_value + is_called::integer AS stamp"
					  " FROM fabric_private.clone_hold_stamp"),
		"stamp");
}

/*
 * A vacuum that has yet to be submitted will find the lock, or else a new stamp.
 * Returns the others.  Holders share the lock and a sequence takes none, so no holder
 * waits for another.
 */
static List *
stop_submissions(const PgfTable *clone)
{
	if (IsolationUsesXactSnapshot())
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot hold shallow clone \"%s\" at this isolation level",
				   clone->label),
			errdetail("The transaction could not see a recent vacuum of its source."),
			errhint("Add the hold in a READ COMMITTED transaction."));

	acquire_holding_lock(ShareLock, true);
	pgf_store("SELECT nextval('fabric_private.clone_hold_stamp')");
	return pgf_store("SELECT job_id, before ->> 'table_id' AS delta_id"
					 " FROM fabric_private.live_job"
					 " WHERE action = 'vacuum' AND submitted_at IS NOT NULL");
}

static bool
note_path(void *arg, const char *path, PgfReadError *error)
{
	Sources *sources = arg;
	uint32_t number;

	return pgf_key_set_add(&sources->paths, pgf_slice(path), &number, error);
}

static bool
gather_paths(const PgfTableLog *log, void *arg, PgfReadError *error)
{
	Sources *sources = arg;

	return pgf_delta_references(
		log->log, sources->location,
		&(PgfNeededVersions){PGF_UNKNOWN, &sources->held, 1, .only_if_held = true},
		note_path, sources, error);
}

static void
release_paths(void *paths)
{
	pgf_key_set_free(paths);
}

static PgfListStep
note_stored(void *arg, PgfStorageEntry *entry, PgfReadError *error)
{
	const Source *source = arg;
	char path[4 * MAXPGPATH];
	int64 number;

	snprintf(path, sizeof(path), "%s/%s", source->location, entry->path);
	number = pgf_key_set_find(&source->all->paths, pgf_slice(path));
	if (number != PGF_UNKNOWN)
		source->all->is_stored[number] = true;
	return PGF_LIST_CONTINUE;
}

static bool
list_files(const PgfTableLog *folder, void *source, PgfReadError *error)
{
	PgfStorage *storage = folder->storage;

	return storage->list(storage, "", true, note_stored, source, error) ||
		   error->kind == PGF_READ_NOT_FOUND;
}

static bool
identify(const PgfTableLog *folder, void *arg, PgfReadError *error)
{
	Source *source = arg;
	PgfDeltaLog *log = pgf_delta_log_open(folder->storage, error);
	PgfDeltaSnapshot *snapshot;

	source->is_table = log != NULL;
	if (log == NULL)
		return error->kind == PGF_READ_NOT_A_TABLE;
	snapshot = pgf_delta_snapshot_open(log, PGF_LATEST_VERSION, error);
	if (snapshot != NULL && snapshot->metadata.id != NULL)
		strlcpy(source->id, snapshot->metadata.id, sizeof(source->id));
	pgf_delta_snapshot_close(snapshot);
	pgf_delta_log_close(log);
	return true;
}

/* Is it in OneLake, and beneath an item's own folder? */
static bool
is_inside_item(const char *path)
{
	PgfOneLakeUrl url;

	return pgf_onelake_url(pgf_slice(path), &url) && strchr(url.path.data, '/') != NULL;
}

/* Errors name the folder.  The request goes to the server's own OneLake address. */
static void
read_in_onelake(Source *source, PgfLogStep step)
{
	PgfTable table = *source->all->clone;
	PgfTableLog folder = {&table};
	PgfOneLakeUrl url;

	pgf_onelake_url(pgf_slice(source->location), &url);
	folder.storage = pgf_onelake_open_in(
		table.server, pnstrdup(url.workspace.data, url.workspace.length),
		url.path.data);
	table.label = pgf_readable(source->location);
	pgf_table_log_run(&folder, step, source);
	folder.storage->close(folder.storage);
}

static void
read_source(Source *source, PgfLogStep step)
{
	struct stat status;
	PgfTableLog *folder;

	if (source->local == NULL)
		read_in_onelake(source, step);
	else if (lstat(pgf_table_location(source->local), &status) == 0 || errno != ENOENT)
	{
		folder = pgf_table_storage_open(source->local);
		pgf_table_log_run(folder, step, source);
		pgf_table_log_close(folder);
	}
}

static char *
parent_of(const char *path)
{
	return pnstrdup(path, strrchr(path, '/') - path);
}

/* The table that a file lies in, or else its folder. */
static Source
onelake_source_of(Sources *sources, const char *path)
{
	for (const char *folder = parent_of(path); is_inside_item(folder);
		 folder = parent_of(folder))
	{
		Source source = {sources, folder};

		read_source(&source, identify);
		if (source.is_table)
			return source;
	}
	return (Source){sources, parent_of(path)};
}

/* The same for a local file.  The location is NULL if no folder server covers it. */
static Source
local_source_of(Sources *sources, const char *path)
{
	Source nearest = {sources};

	for (const char *folder = parent_of(path); folder[0] != '\0';
		 folder = parent_of(folder))
	{
		Source source = {
			sources, folder,
			pgf_table_at_path(pgf_real_path(pgf_from_utf8(folder)), GetUserId())};

		if (source.local == NULL)
			continue;
		read_source(&source, identify);
		if (source.is_table)
			return source;
		if (nearest.location == NULL)
			nearest = source;
	}
	return nearest;
}

/* The location is NULL if the clone's kind of server cannot reach the file. */
static Source
source_of(Sources *sources, const char *path)
{
	if (sources->clone->folder == NULL && is_inside_item(path))
		return onelake_source_of(sources, path);
	if (sources->clone->folder != NULL && path[0] == '/')
		return local_source_of(sources, path);
	return (Source){sources};
}

/* A source that cannot be identified may be any table. */
static void
refuse_during_vacuum(const Source *source)
{
	ListCell *cell;

	foreach (cell, source->all->vacuums)
	{
		const char *job_id = pgf_field(lfirst(cell), "job_id");
		const char *vacuumed = pgf_field(lfirst(cell), "delta_id");

		if (source->id[0] == '\0' || strcmp(pgf_readable(source->id), vacuumed) == 0)
			ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("cannot hold table \"%s\": vacuum job %s of its source has "
						   "been submitted",
						   source->all->clone->label, job_id),
					errdetail("It may be deleting the files already."),
					errhint("Run CALL fabric.wait(%s), then add the hold.", job_id));
	}
}

/* Returns false if the file is out of reach. */
static bool
check_source(Sources *sources, size_t number, const char *path)
{
	Source source = source_of(sources, path);

	if (source.location == NULL)
	{
		/*
		 * What a folder's clone cannot reach may still be on a server that we vacuum.
		 */
		if (sources->clone->folder != NULL)
			refuse_during_vacuum(&source);
		return false;
	}
	read_source(&source, list_files);
	if (!sources->is_stored[number])
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot hold version " INT64_FORMAT
					   " of table \"%s\": it is no longer readable",
					   (int64) sources->held.version, sources->clone->label),
				errdetail("It or a later version needs \"%s\", which is gone.",
						  pgf_readable(path)),
				errhint("Hold a later version, or make the clone again."));
	refuse_during_vacuum(&source);
	return true;
}

static bool
in_same_folder(const char *a, const char *b)
{
	const char *slash = strrchr(a, '/');

	return slash != NULL && strncmp(a, b, slash - a + 1) == 0 &&
		   strchr(b + (slash - a) + 1, '/') == NULL;
}

void
pgf_secure_clone_sources(PgfTableLog *log, int64 version, bool only_version)
{
	const char *id = pgf_table_log_snapshot(log)->metadata.id;
	Sources *sources = palloc(sizeof(Sources));
	const char *unchecked = NULL;

	*sources = (Sources){log->table,
						 pgf_table_location(log->table),
						 {id ? id : "", version, only_version}};
	pgf_release_with_context(release_paths, &sources->paths);
	pgf_table_log_run(log, gather_paths, sources);
	if (sources->paths.keys.count == 0)
		return;

	sources->vacuums = stop_submissions(log->table);
	sources->is_stored = palloc0(sources->paths.keys.count);
	for (size_t number = 0; number < sources->paths.keys.count; number++)
	{
		const char *path = pgf_key_set_key(&sources->paths, number).data;

		CHECK_FOR_INTERRUPTS();
		if (sources->is_stored[number] ||
			(unchecked && in_same_folder(unchecked, path)))
			continue;
		if (!check_source(sources, number, path))
			unchecked = path;
	}

	if (unchecked != NULL && log->table->folder != NULL)
		ereport(WARNING,
				errmsg("table \"%s\" needs files outside the folder servers that you "
					   "may use, such as \"%s\"",
					   log->table->label, pgf_readable(unchecked)),
				errdetail("A hold cannot check that they are still there."),
				errhint("Rewrite the table, so that it has files of its own."));
	else if (unchecked != NULL)
		ereport(WARNING,
				errmsg("table \"%s\" needs files outside OneLake, such as \"%s\"",
					   log->table->label, pgf_readable(unchecked)),
				errdetail("A hold can neither check nor protect them."),
				errhint("Rewrite the table, so that it has files of its own."));
}
