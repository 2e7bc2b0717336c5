/*
 * references.c
 *	  Searches a log for paths that lead out of the table's folder.
 *
 * Most tables have none, and every table is searched before a vacuum.  So the commits
 * are read only if a snapshot shows such a path, or may have forgotten one.
 */
#include "delta/vacuum/references.h"

#include <strings.h>

#include "delta/log/commits.h"
#include "delta/log/file_action.h"
#include "delta/log/url.h"
#include "delta/snapshot/change_feed.h"
#include "delta/snapshot/retention.h"
#include "delta/snapshot/scan.h"

typedef struct Search
{
	PgfDeltaLog *log;
	const char *location;
	const PgfNeededVersions *needed;
	PgfReferenceVisitor visit;
	void *arg;
	PgfArena scratch;

	/* A snapshot has such a path, if only in a tombstone, or may have forgotten one. */
	bool may_have_any;
} Search;

static bool
leaves_folder(const PgfDeltaFile *file)
{
	return file->path_is_absolute || pgf_path_has_name(file->path, "..");
}

static bool
has_absolute_vector(const PgfDeltaFile *file)
{
	return file->has_vector && file->vector.storage_type == 'p' &&
		   file->vector.location.length > 0;
}

bool
pgf_file_refers_outside(const PgfDeltaFile *file)
{
	return leaves_folder(file) || has_absolute_vector(file);
}

static bool
visit_path(const PgfDeltaFile *file, const char *location, PgfArena *scratch,
		   PgfReferenceVisitor visit, void *arg, PgfReadError *error)
{
	PgfSlice path = file->path;
	const char *query = memchr(path.data, '?', path.length);
	const char *canonical;

	/* A web address's query is no part of the place, and may hold a signature. */
	if (query && path.length > strlen("https:") &&
		strncasecmp(path.data, "https:", strlen("https:")) == 0)
		path.length = (size_t) (query - path.data);
	canonical =
		pgf_canonical_path(location, path, file->path_is_absolute, scratch, error);
	return canonical && visit(arg, canonical, error);
}

bool
pgf_file_references(const PgfDeltaFile *file, const char *location, PgfArena *scratch,
					PgfReferenceVisitor visit, void *arg, PgfReadError *error)
{
	PgfDeltaFile vector = {.path = file->vector.location};

	pgf_arena_reset(scratch);
	if (leaves_folder(file) && !visit_path(file, location, scratch, visit, arg, error))
		return false;
	if (!has_absolute_vector(file))
		return true;
	return pgf_file_decode_path(&vector, scratch, error) &&
		   visit_path(&vector, location, scratch, visit, arg, error);
}

static bool
visit_file(Search *search, const PgfDeltaFile *file, PgfReadError *error)
{
	return pgf_file_references(file, search->location, &search->scratch, search->visit,
							   search->arg, error);
}

/* With a retention that is unclear, every tombstone counts. */
static int64_t
oldest_removal_needed(const PgfDeltaSnapshot *snapshot, const PgfNeededVersions *needed)
{
	PgfReadError unclear;
	int64_t retention_ms;

	if (needed->now_ms == PGF_UNKNOWN)
		return INT64_MAX;
	if (!pgf_delta_file_retention(&snapshot->metadata, &retention_ms, &unclear))
		return INT64_MIN;
	if (retention_ms < needed->least_retention_ms)
		retention_ms = needed->least_retention_ms;
	return needed->now_ms - retention_ms;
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
		search->may_have_any |= pgf_file_refers_outside(file);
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
		search->log, first, last, PGF_ACTION_ADD | PGF_ACTION_REMOVE | PGF_ACTION_CDC,
		PGF_FIELD_PATH | PGF_FIELD_VECTOR, error);
	const PgfDeltaAction *action;
	bool ok = commits != NULL;

	while (ok && (ok = pgf_delta_commits_next(commits, &action, error)) && action)
		ok = visit_file(search, &action->file, error);
	pgf_delta_commits_close(commits);
	return ok;
}

/* Could a checkpoint under this snapshot's retention drop a tombstone that counts? */
static bool
forgets_too_soon(const Search *search, const PgfDeltaSnapshot *snapshot,
				 int64_t cutoff_ms)
{
	return oldest_removal_needed(
			   snapshot, &(PgfNeededVersions){search->needed->now_ms}) > cutoff_ms;
}

/*
 * A clone that has been rewritten still shows where its window begins.  One that was
 * made since shows in its tombstones, unless its retention has been raised.
 */
static bool
search_window_start(Search *search, int64_t first_commit, int64_t cutoff_ms,
					PgfReadError *error)
{
	int64_t oldest = pgf_delta_log_oldest_version(search->log);
	PgfDeltaSnapshot *snapshot = pgf_delta_snapshot_open(
		search->log, first_commit > oldest ? first_commit - 1 : oldest, error);
	bool ok = snapshot && search_snapshot(search, snapshot, cutoff_ms, error);

	search->may_have_any |= ok && forgets_too_soon(search, snapshot, cutoff_ms);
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

	if (!search->may_have_any && latest->checkpoint_version == PGF_UNKNOWN)
		return true;
	search->may_have_any |= forgets_too_soon(search, latest, cutoff_ms);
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
	if (!search->may_have_any && first <= latest->checkpoint_version &&
		!search_window_start(search, first, cutoff_ms, error))
		return false;
	return !search->may_have_any ||
		   search_commits(search, first, latest->version, error);
}

static bool
is_hold_on(const PgfHeldVersion *hold, const PgfDeltaSnapshot *snapshot)
{
	const char *id = snapshot->metadata.id;

	return strcmp(hold->table_id, id ? id : "") == 0;
}

/* Counts a commit's actions of one kind that its feed could be read from. */
static bool
count_changes(Search *search, int64_t version, PgfDeltaActionKind kind, bool visits,
			  int64_t *count, PgfReadError *error)
{
	PgfDeltaCommits *commits = pgf_delta_commits_open(
		search->log, version, version, kind, PGF_FIELD_PATH | PGF_FIELD_VECTOR, error);
	const PgfDeltaAction *action;
	bool ok = commits != NULL;

	*count = 0;
	while (ok && (ok = pgf_delta_commits_next(commits, &action, error)) && action)
	{
		if (kind == PGF_ACTION_REMOVE &&
			!(action->data_change && pgf_file_refers_outside(&action->file)))
			continue;
		++*count;
		ok = !visits || visit_file(search, &action->file, error);
	}
	pgf_delta_commits_close(commits);
	return ok;
}

/* What a version's feed needs, and the version itself does not. */
static bool
search_feed(Search *search, int64_t version, PgfReadError *error)
{
	int64_t count;
	bool is_on;

	if (!count_changes(search, version, PGF_ACTION_CDC, true, &count, error))
		return false;
	if (count > 0)
		return true;

	/* The setting costs a replay, so first see whether it matters. */
	if (!count_changes(search, version, PGF_ACTION_REMOVE, false, &count, error))
		return false;
	if (count == 0)
		return true;
	return pgf_feed_was_enabled(search->log, version, &is_on, error) &&
		   (!is_on ||
			count_changes(search, version, PGF_ACTION_REMOVE, true, &count, error));
}

/* A version that the log no longer has cannot be read, and so needs nothing. */
static bool
search_one_version(Search *search, int64_t version, PgfReadError *error)
{
	PgfDeltaSnapshot *snapshot = pgf_delta_snapshot_open(search->log, version, error);
	bool ok = snapshot ? search_snapshot(search, snapshot, INT64_MAX, error)
					   : error->kind == PGF_READ_NO_VERSION;

	pgf_delta_snapshot_close(snapshot);
	return ok;
}

static bool
search_versions(Search *search, PgfDeltaSnapshot *latest, PgfReadError *error)
{
	const PgfNeededVersions *needed = search->needed;
	int64_t cutoff_ms = oldest_removal_needed(latest, needed);
	int64_t oldest_held = INT64_MAX;

	for (size_t i = 0; i < needed->hold_count; i++)
	{
		const PgfHeldVersion *hold = &needed->holds[i];

		if (!is_hold_on(hold, latest))
			continue;
		if (hold->only_version && !search_one_version(search, hold->version, error))
			return false;
		if (!hold->only_version && hold->version < oldest_held)
			oldest_held = hold->version;
	}

	if (oldest_held == INT64_MAX && needed->only_if_held)
		return true;
	if (!search_snapshot(search, latest, cutoff_ms, error) ||
		!search_window(search, latest, cutoff_ms, error))
		return false;
	return oldest_held == INT64_MAX ||
		   (search_feed(search, oldest_held, error) &&
			search_commits(search, oldest_held + 1, latest->version, error));
}

static bool
search_table(Search *search, PgfReadError *error)
{
	PgfDeltaSnapshot *snapshot =
		pgf_delta_snapshot_open(search->log, PGF_LATEST_VERSION, error);
	bool ok = snapshot && search_versions(search, snapshot, error);

	pgf_delta_snapshot_close(snapshot);
	return ok;
}

/*
 * One odd table should not stop every vacuum.  If its commits go back to the first,
 * they name all that it ever had, except where they are too damaged for any reader.
 * That is too much for a caller who asks about certain versions only.
 */
static bool
search_odd_table(Search *search, PgfReadError *error)
{
	const PgfDeltaLog *log = search->log;

	if ((error->kind != PGF_READ_CORRUPT && error->kind != PGF_READ_UNSUPPORTED) ||
		search->needed->now_ms == PGF_UNKNOWN || log->commit_count == 0 ||
		log->commit_versions[0] != 0)
		return false;
	for (size_t i = 0; i < log->commit_count; i++)
		if (!search_commits(search, log->commit_versions[i], log->commit_versions[i],
							error) &&
			error->kind != PGF_READ_CORRUPT)
			return false;
	return true;
}

bool
pgf_delta_references(PgfDeltaLog *log, const char *location,
					 const PgfNeededVersions *needed, PgfReferenceVisitor visit,
					 void *arg, PgfReadError *error)
{
	Search search = {log, location, needed, visit, arg};
	bool ok = search_table(&search, error) || search_odd_table(&search, error);

	pgf_arena_free(&search.scratch);
	return ok;
}
