/*
 * vacuum_commits.c
 *	  What the commits add to a survey: each file's past, and the files of VACUUM LITE.
 */
#include "delta/vacuum/vacuum_state.h"

#include "base/json_scan.h"
#include "delta/log/commits.h"
#include "delta/log/listing.h"
#include "delta/snapshot/change_feed.h"
#include "delta/snapshot/retention.h"
#include "delta/vacuum/references.h"

#define MARKER_PATH PGF_LOG_FOLDER "/_last_vacuum_info"
#define MOST_MARKER_BYTES 4096

/* A file that a commit removed or recorded changes in. */
typedef struct Departure
{
	const PgfDeltaAction *action;
	uint32_t commit;
	PgfSlice path;
	int64_t size;
	void *arg; /* the visitor's own */
} Departure;

typedef bool (*DepartureVisitor)(PgfSurveyState *state, const Departure *departure,
								 PgfReadError *error);

static bool
visit_action(PgfSurveyState *state, Departure departure, PgfArena *scratch,
			 DepartureVisitor visit, PgfReadError *error)
{
	const PgfDeltaFile *file = &departure.action->file;
	PgfActionPaths paths;

	pgf_arena_reset(scratch);
	state->public.has_absolute_paths |= pgf_file_refers_outside(file);
	if (!pgf_action_paths(state->public.plan.location, file, scratch, &paths, error))
		return false;

	departure.path = paths.data;
	departure.size = file->size;
	if (paths.data.data && !visit(state, &departure, error))
		return false;
	if (!paths.vector.data)
		return true;

	departure.path = paths.vector;
	departure.size = file->vector.size;
	return visit(state, &departure, error);
}

static void
note_feed_setting(PgfSurveyState *state, const Departure *departure)
{
	PgfCommitFeed *feed = &state->feeds[departure->commit];

	feed->is_set = true;
	feed->is_on = pgf_feed_is_enabled(&departure->action->metadata);
}

static bool
visit_departures(PgfSurveyState *state, int64_t first, int64_t last,
				 DepartureVisitor visit, void *arg, PgfReadError *error)
{
	PgfDeltaLog *log = state->snapshot->log;
	PgfDeltaCommits *commits = pgf_delta_commits_open(
		log, first, last, PGF_ACTION_REMOVE | PGF_ACTION_CDC | PGF_ACTION_METADATA,
		PGF_FIELD_PATH | PGF_FIELD_TIME | PGF_FIELD_VECTOR, error);
	PgfArena scratch = {0};
	Departure departure = {.arg = arg};
	bool ok = commits != NULL;

	while (ok && (ok = pgf_delta_commits_next(commits, &departure.action, error)) &&
		   departure.action)
	{
		while (log->commit_versions[departure.commit] < departure.action->version)
			departure.commit++;
		if (departure.action->kind == PGF_ACTION_METADATA)
			note_feed_setting(state, &departure);
		else
			ok = visit_action(state, departure, &scratch, visit, error);
	}
	pgf_arena_free(&scratch);
	pgf_delta_commits_close(commits);
	return ok;
}

/* LITE deletes whatever path a commit names, hidden or not. */
static bool
note_escape(PgfSurveyState *state, PgfSlice path, PgfReadError *error)
{
	PgfVacuumSurvey *survey = &state->public;

	if (!survey->plan.lite || survey->escaping ||
		(!pgf_slice_starts(path, "../") && !pgf_slice_starts(path, PGF_LOG_FOLDER "/")))
		return true;
	survey->escaping = pgf_arena_copy(&state->names, path, error);
	return survey->escaping != NULL;
}

static bool
trace_departure(PgfSurveyState *state, const Departure *departure, PgfReadError *error)
{
	PgfKnownPath *known =
		pgf_path_add(state, pgf_path_key(state, departure->path), error);
	PgfPathPast *past;

	if (!known)
		return false;
	past = pgf_path_past(state, known);
	if (!past)
	{
		past = pgf_array_extend(&state->pasts, 1, sizeof(PgfPathPast), error);
		if (!past)
			return false;
		known->past = (uint32_t) state->pasts.count;
		*past = (PgfPathPast){PGF_FOR_EVER, departure->commit};
	}

	/* The files of one commit can share a vector file, and any may change data. */
	past->changes_data = departure->action->data_change ||
						 (past->changes_data && past->last_commit == departure->commit);
	past->last_commit = departure->commit;
	past->is_change_file = departure->action->kind == PGF_ACTION_CDC;
	state->feeds[departure->commit].has_change_files |= past->is_change_file;
	if (!pgf_path_is_hidden(state, departure->path))
		return true;

	/* The listing will not show it, and only LITE can take it. */
	known->stored = true;
	if (state->public.plan.lite)
		pgf_path_falls_due(state, known, state->commit_times[past->first_commit]);
	return note_escape(state, departure->path, error);
}

/* Gives each commit that has no metadata the feed setting that it was made under. */
static bool
spread_feed_settings(PgfSurveyState *state, PgfReadError *error)
{
	PgfDeltaLog *log = state->snapshot->log;
	int64_t oldest = pgf_delta_log_oldest_version(log);
	bool is_on = pgf_feed_is_enabled(&state->snapshot->metadata);
	bool is_ever_set = false;
	bool has_commit;
	size_t first = log->commit_count;

	for (; first > 0 && log->commit_versions[first - 1] >= oldest; first--)
		is_ever_set |= state->feeds[first - 1].is_set;
	has_commit = first < log->commit_count && log->commit_versions[first] == oldest;
	if (is_ever_set && !(has_commit && state->feeds[first].is_set) &&
		!pgf_feed_was_enabled(log, oldest, &is_on, error))
		return false;
	state->oldest_lacks_feed = is_on && !has_commit;

	for (PgfCommitFeed *feed = state->feeds + first;
		 feed < state->feeds + log->commit_count; feed++)
		is_on = feed->is_on = feed->is_set ? feed->is_on : is_on;
	return true;
}

bool
pgf_survey_trace(PgfSurveyState *state, PgfReadError *error)
{
	return visit_departures(state, 0, state->snapshot->version, trace_departure, NULL,
							error) &&
		   spread_feed_settings(state, error);
}

typedef struct HeldFiles
{
	int64_t version;
	PgfKeySet *missing;
} HeldFiles;

static bool
note_if_missing(PgfSurveyState *state, const Departure *departure, PgfReadError *error)
{
	const HeldFiles *held = departure->arg;
	const PgfKnownPath *known =
		pgf_path_find(state, pgf_path_key(state, departure->path));
	const PgfPathPast *past = known ? pgf_path_past(state, known) : NULL;
	uint32_t number;

	return !past || known->stored ||
		   pgf_past_needed_until(state, past) < held->version ||
		   pgf_key_set_add(held->missing, departure->path, &number, error);
}

bool
pgf_survey_missing_pasts(PgfSurveyState *state, int64_t held, PgfKeySet *missing,
						 PgfReadError *error)
{
	return visit_departures(state, held, state->snapshot->version, note_if_missing,
							&(HeldFiles){held, missing}, error);
}

typedef struct MarkerSearch
{
	PgfStorage *storage;
	int64_t size;
} MarkerSearch;

static PgfListStep
notice_marker(void *arg, PgfStorageEntry *entry, PgfReadError *error)
{
	MarkerSearch *search = arg;

	if (strcmp(entry->path, MARKER_PATH) != 0)
		return PGF_LIST_CONTINUE;
	if (!pgf_storage_describe(search->storage, entry, error))
		return PGF_LIST_FAIL;
	search->size = entry->size;
	return PGF_LIST_CONTINUE;
}

static int64_t
parse_marker(PgfSlice text)
{
	PgfArena arena = {0};
	PgfJsonScan scan = pgf_scan_start(text, &arena);
	int64_t version = PGF_UNKNOWN;
	PgfSlice key;

	pgf_scan_enter(&scan, '{');
	while (pgf_scan_member(&scan, &key))
	{
		if (pgf_slice_is(key, "latestCommitVersionOutsideOfRetentionWindow"))
			version = pgf_scan_integer(&scan, PGF_UNKNOWN);
		else
			pgf_scan_skip(&scan);
	}
	pgf_arena_free(&arena);
	return pgf_scan_finish(&scan) ? version : PGF_UNKNOWN;
}

/* The last version that a LITE vacuum dealt with.  Spark ignores a damaged marker. */
static bool
read_marker(PgfStorage *storage, int64_t *version, PgfReadError *error)
{
	MarkerSearch search = {storage};
	char text[MOST_MARKER_BYTES];
	PgfStorageRead read = {MARKER_PATH, 0, 0, text};

	*version = PGF_UNKNOWN;
	if (!storage->list(storage, PGF_LOG_FOLDER, false, notice_marker, &search, error))
		return false;
	if (search.size <= 0 || search.size > MOST_MARKER_BYTES)
		return true;
	read.length = (size_t) search.size;
	if (!storage->read(storage, &read, 1, error))
		return false;
	*version = parse_marker((PgfSlice){text, read.length});
	return true;
}

/* Of several mentions of a file, the one with the latest time counts. */
static bool
consider_for_lite(PgfSurveyState *state, const Departure *departure,
				  PgfReadError *error)
{
	int64_t cutoff_ms = state->public.plan.cutoff_ms;
	bool is_removal = departure->action->kind == PGF_ACTION_REMOVE;
	int64_t time_ms = is_removal ? departure->action->file.time_ms : PGF_UNKNOWN;
	PgfKnownPath *known =
		pgf_path_add(state, pgf_path_key(state, departure->path), error);
	PgfVacuumFile *file = pgf_path_file(state, known);

	if (!known)
		return false;
	if (known->kept_until_ms >= cutoff_ms)
		return true;
	if (!file && !(file = pgf_survey_add_file(state, known, departure->path, error)))
		return false;

	if (file->reason == PGF_VACUUM_UNREFERENCED)
		file->reason = is_removal ? PGF_VACUUM_REMOVED : PGF_VACUUM_CHANGE_DATA;
	if (time_ms >= file->modified_ms)
	{
		file->size = departure->size;
		file->modified_ms = time_ms;
		file->spared = time_ms >= cutoff_ms;
	}
	return true;
}

bool
pgf_survey_lite(PgfSurveyState *state, PgfReadError *error)
{
	const PgfDeltaLog *log = state->snapshot->log;
	int64_t latest = state->snapshot->version;
	int64_t last =
		pgf_delta_version_at(log, state->commit_times, state->public.plan.cutoff_ms);
	int64_t done;

	if (last == PGF_UNKNOWN)
		return true;
	if (!read_marker(log->storage, &done, error))
		return false;

	/* Commits that no LITE vacuum has seen may have been cleaned up. */
	if (log->commit_versions[0] != 0 && done < log->commit_versions[0])
	{
		state->public.lite_impossible = true;
		return true;
	}
	return visit_departures(state, done < latest ? done + 1 : latest, last,
							consider_for_lite, NULL, error);
}
