/*
 * vacuum_commits.c
 *	  Reads the surviving commits, to learn when each file was last needed.
 *
 * Tombstones cannot tell that.  A writer dates one before it commits, and a checkpoint
 * forgets it once that date has left the retention window.
 */
#include "delta/vacuum/vacuum_state.h"

#include "delta/log/commits.h"
#include "delta/snapshot/change_feed.h"

static bool
visit_action(PgfSurveyState *state, PgfDeparture departure, PgfArena *scratch,
			 PgfDepartureVisitor visit, PgfReadError *error)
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
note_feed_setting(PgfSurveyState *state, const PgfDeparture *departure)
{
	PgfCommitFeed *feed = &state->feeds[departure->commit];

	feed->is_set = true;
	feed->is_on = pgf_feed_is_enabled(&departure->action->metadata);
}

bool
pgf_survey_departures(PgfSurveyState *state, int64_t first, int64_t last,
					  PgfDepartureVisitor visit, void *arg, PgfReadError *error)
{
	PgfDeltaLog *log = state->snapshot->log;
	PgfDeltaCommits *commits = pgf_delta_commits_open(
		log, first, last, PGF_ACTION_REMOVE | PGF_ACTION_CDC | PGF_ACTION_METADATA,
		PGF_FIELD_PATH | PGF_FIELD_TIME | PGF_FIELD_VECTOR, error);
	PgfArena scratch = {0};
	PgfDeparture departure = {.arg = arg};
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

/* Spark's LITE deletes whatever path a commit names, hidden or not. */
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
trace_departure(PgfSurveyState *state, const PgfDeparture *departure,
				PgfReadError *error)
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

	/* The listing will not show it, and only Spark's LITE can take it. */
	known->stored = true;
	if (state->public.plan.exact)
		return true;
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
	return pgf_survey_departures(state, 0, state->snapshot->version, trace_departure,
								 NULL, error) &&
		   spread_feed_settings(state, error);
}
