/*
 * references.c
 *	  The files that a table names by absolute path, as a shallow clone does.
 */
#include "delta/references.h"

#include "delta/commits.h"
#include "delta/file_action.h"
#include "delta/retention.h"
#include "delta/scan.h"

typedef struct Search
{
	PgfDeltaLog *log;
	const PgfNeededVersions *needed;
	PgfReferenceVisitor visit;
	void *arg;
	PgfArena scratch;
	bool has_any; /* in a snapshot, if only in a tombstone that has expired */
} Search;

static bool
visit_path(Search *search, PgfSlice path, PgfReadError *error)
{
	const char *text = pgf_arena_copy(&search->scratch, path, error);

	return text && search->visit(search->arg, text, error);
}

static bool
has_absolute_vector(const PgfDeltaFile *file)
{
	return file->has_vector && file->vector.storage_type == 'p' &&
		   file->vector.location.length > 0;
}

static bool
visit_file(Search *search, const PgfDeltaFile *file, PgfReadError *error)
{
	PgfDeltaFile vector = {.path = file->vector.location};

	pgf_arena_reset(&search->scratch);
	if (file->path_is_absolute && !visit_path(search, file->path, error))
		return false;
	if (!has_absolute_vector(file))
		return true;
	return pgf_file_decode_path(&vector, &search->scratch, error) &&
		   visit_path(search, vector.path, error);
}

/* With a retention that is unclear, every tombstone counts. */
static int64_t
oldest_removal_needed(const PgfDeltaSnapshot *snapshot, int64_t now_ms)
{
	PgfReadError unclear;
	int64_t retention_ms;

	if (now_ms == PGF_UNKNOWN)
		return INT64_MAX;
	return pgf_delta_file_retention(&snapshot->metadata, &retention_ms, &unclear)
			   ? now_ms - retention_ms
			   : INT64_MIN;
}

static bool
search_snapshot(Search *search, PgfDeltaSnapshot *snapshot, int64_t cutoff_ms,
				PgfReadError *error)
{
	PgfDeltaScan *scan = pgf_delta_scan_open(
		snapshot,
		PGF_FIELD_PATH | PGF_FIELD_TIME | PGF_FIELD_VECTOR | PGF_FIELD_TOMBSTONES,
		error);
	const PgfDeltaFile *file;
	bool ok = scan != NULL;

	while (ok && (ok = pgf_delta_scan_next(scan, &file, error)) && file)
	{
		search->has_any |= file->path_is_absolute || has_absolute_vector(file);
		ok = (file->removed && file->time_ms < cutoff_ms) ||
			 visit_file(search, file, error);
	}
	pgf_delta_scan_close(scan);
	return ok;
}

static bool
search_commits(Search *search, int64_t first, int64_t last, PgfReadError *error)
{
	PgfDeltaCommits *commits = pgf_delta_commits_open(
		search->log, first, last, PGF_ACTION_ADD | PGF_ACTION_REMOVE,
		PGF_FIELD_PATH | PGF_FIELD_VECTOR, error);
	const PgfDeltaAction *action;
	bool ok = commits != NULL;

	while (ok && (ok = pgf_delta_commits_next(commits, &action, error)) && action)
		ok = visit_file(search, &action->file, error);
	pgf_delta_commits_close(commits);
	return ok;
}

/* A clone that has been rewritten still shows where its window begins. */
static bool
search_window_start(Search *search, int64_t first_commit, int64_t cutoff_ms,
					PgfReadError *error)
{
	int64_t oldest = pgf_delta_log_oldest_version(search->log);
	PgfDeltaSnapshot *snapshot = pgf_delta_snapshot_open(
		search->log, first_commit > oldest ? first_commit - 1 : oldest, error);
	bool ok = snapshot && search_snapshot(search, snapshot, cutoff_ms, error);

	pgf_delta_snapshot_close(snapshot);
	return ok;
}

/*
 * A tombstone is dated before its commit, so it expires, and a checkpoint may forget
 * it, while the window still needs its file.  The commits do not forget.
 */
static bool
search_window(Search *search, const PgfDeltaSnapshot *latest, int64_t cutoff_ms,
			  PgfReadError *error)
{
	PgfDeltaLog *log = search->log;
	int64_t first = PGF_UNKNOWN;

	if (!search->has_any && latest->checkpoint_version == PGF_UNKNOWN)
		return true;
	for (size_t i = 0; i < log->commit_count && first == PGF_UNKNOWN; i++)
	{
		int64_t time_ms;

		if (!pgf_delta_log_commit_time(log, i, &time_ms, error))
			return false;
		if (time_ms >= cutoff_ms)
			first = log->commit_versions[i];
	}
	if (first == PGF_UNKNOWN)
		return true;
	if (!search->has_any && first <= latest->checkpoint_version &&
		!search_window_start(search, first, cutoff_ms, error))
		return false;
	return !search->has_any || search_commits(search, first, latest->version, error);
}

static int64_t
oldest_held(const PgfNeededVersions *needed, const PgfDeltaSnapshot *snapshot)
{
	const char *id = snapshot->metadata.id ? snapshot->metadata.id : "";
	int64_t oldest = snapshot->version;

	for (size_t i = 0; i < needed->hold_count; i++)
		if (needed->holds[i].version < oldest &&
			strcmp(needed->holds[i].table_id, id) == 0)
			oldest = needed->holds[i].version;
	return oldest;
}

static bool
search_table(Search *search, PgfReadError *error)
{
	PgfDeltaSnapshot *snapshot =
		pgf_delta_snapshot_open(search->log, PGF_LATEST_VERSION, error);
	int64_t cutoff_ms;
	bool ok;

	if (!snapshot)
		return false;
	cutoff_ms = oldest_removal_needed(snapshot, search->needed->now_ms);
	ok = search_snapshot(search, snapshot, cutoff_ms, error) &&
		 search_window(search, snapshot, cutoff_ms, error) &&
		 search_commits(search, oldest_held(search->needed, snapshot) + 1,
						snapshot->version, error);
	pgf_delta_snapshot_close(snapshot);
	return ok;
}

/*
 * One odd table should not stop every vacuum.  If its commits go back to the first,
 * they name all that it ever had, except where they are too damaged for any reader.
 */
static bool
search_odd_table(Search *search, PgfReadError *error)
{
	const PgfDeltaLog *log = search->log;

	if ((error->kind != PGF_READ_CORRUPT && error->kind != PGF_READ_UNSUPPORTED) ||
		log->commit_count == 0 || log->commit_versions[0] != 0)
		return false;
	for (size_t i = 0; i < log->commit_count; i++)
		if (!search_commits(search, log->commit_versions[i], log->commit_versions[i],
							error) &&
			error->kind != PGF_READ_CORRUPT)
			return false;
	return true;
}

bool
pgf_delta_references(PgfDeltaLog *log, const PgfNeededVersions *needed,
					 PgfReferenceVisitor visit, void *arg, PgfReadError *error)
{
	Search search = {log, needed, visit, arg};
	bool ok = search_table(&search, error) || search_odd_table(&search, error);

	pgf_arena_free(&search.scratch);
	return ok;
}
