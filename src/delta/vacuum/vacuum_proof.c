/*
 * vacuum_proof.c
 *	  Who still needs the files that a vacuum could take.
 */
#include "delta/vacuum/vacuum_state.h"

#include <stdlib.h>

#include "delta/snapshot/scan.h"

/* A commit can claim any time, and ours end with the year 9999. */
#define END_OF_TIME_MS INT64_C(253402300798000)

static int64_t
last_version(const PgfSurveyState *state, const PgfPathPast *past)
{
	return state->snapshot->log->commit_versions[past->last_commit];
}

int64_t
pgf_past_needed_until(const PgfSurveyState *state, const PgfPathPast *past)
{
	const PgfCommitFeed *feed = &state->feeds[past->last_commit];

	/* A commit with no change files is fed from the files that it removed. */
	bool shows_changes = past->is_change_file ||
						 (feed->is_on && past->changes_data && !feed->has_change_files);

	return last_version(state, past) - !shows_changes;
}

/* The oldest version that needs no file that is gone, or is to go. */
static int64_t
oldest_whole(const PgfSurveyState *state, bool with_feed)
{
	const PgfKnownPath *paths = state->paths.items;
	int64_t oldest = pgf_delta_log_oldest_version(state->snapshot->log) +
					 (with_feed && state->oldest_lacks_feed);

	for (size_t i = 0; i < state->paths.count; i++)
	{
		const PgfVacuumFile *file = pgf_path_file(state, &paths[i]);
		const PgfPathPast *past = pgf_path_past(state, &paths[i]);
		int64_t whole_from;

		if (paths[i].stored && (!file || file->spared))
			continue;
		if (paths[i].kept_until_ms == PGF_FOR_EVER)
			return PGF_UNKNOWN;
		if (!past || (past->is_change_file && !with_feed))
			continue;
		whole_from = with_feed ? pgf_past_needed_until(state, past) + 1
							   : last_version(state, past);
		if (oldest < whole_from)
			oldest = whole_from;
	}
	return oldest;
}

int64_t
pgf_vacuum_oldest_readable(const PgfVacuumSurvey *survey)
{
	return oldest_whole((const PgfSurveyState *) survey, false);
}

int64_t
pgf_vacuum_oldest_holdable(const PgfVacuumSurvey *survey)
{
	return oldest_whole((const PgfSurveyState *) survey, true);
}

int64_t
pgf_vacuum_files_held(const PgfVacuumSurvey *survey, int64_t version)
{
	const PgfSurveyState *state = (const PgfSurveyState *) survey;
	const PgfPathPast *pasts = state->pasts.items;
	int64_t count = 0;

	for (const PgfPathPast *past = pasts; past < pasts + state->pasts.count; past++)
		count += past->due_ms <= survey->plan.last_cutoff_ms &&
				 pgf_past_needed_until(state, past) >= version;
	return count;
}

static bool
note_if_missing(const PgfSurveyState *state, PgfSlice path, PgfKeySet *missing,
				PgfReadError *error)
{
	const PgfKnownPath *known =
		path.data ? pgf_path_find(state, pgf_path_key(state, path)) : NULL;
	uint32_t number;

	return !known || known->stored || pgf_key_set_add(missing, path, &number, error);
}

/* The survey has kept only the hash of a live file's path. */
static bool
name_missing_live_files(const PgfSurveyState *state, PgfKeySet *missing,
						PgfReadError *error)
{
	PgfDeltaScan *scan =
		pgf_delta_scan_open(state->snapshot, PGF_FIELD_PATH | PGF_FIELD_VECTOR, error);
	PgfArena scratch = {0};
	const PgfDeltaFile *file;
	PgfActionPaths paths;
	bool ok = scan != NULL;

	while (ok && (ok = pgf_delta_scan_next(scan, &file, error)) && file)
	{
		pgf_arena_reset(&scratch);
		ok = pgf_action_paths(state->public.plan.location, file, &scratch, &paths,
							  error) &&
			 note_if_missing(state, paths.data, missing, error) &&
			 note_if_missing(state, paths.vector, missing, error);
	}
	pgf_arena_free(&scratch);
	pgf_delta_scan_close(scan);
	return ok;
}

bool
pgf_vacuum_missing(PgfVacuumSurvey *survey, int64_t held, PgfKeySet *missing,
				   PgfReadError *error)
{
	PgfSurveyState *state = (PgfSurveyState *) survey;
	int64_t oldest = oldest_whole(state, true);

	if (oldest == PGF_UNKNOWN && !name_missing_live_files(state, missing, error))
		return false;
	return held == PGF_UNKNOWN || (oldest != PGF_UNKNOWN && oldest <= held) ||
		   pgf_survey_missing_pasts(state, held, missing, error);
}

static int
compare_unsafe_periods(const void *a, const void *b)
{
	int64_t left = ((const PgfUnsafePeriod *) a)->since_ms;
	int64_t right = ((const PgfUnsafePeriod *) b)->since_ms;

	return (left > right) - (left < right);
}

/* From now on, the moment at which a vacuum's cutoff reaches this time. */
static int64_t
reached_at(const PgfVacuumPlan *plan, int64_t time_ms)
{
	int64_t retention_ms = plan->now_ms - plan->cutoff_ms;

	if (time_ms < plan->cutoff_ms)
		return plan->now_ms;
	return time_ms < END_OF_TIME_MS - retention_ms ? time_ms + retention_ms
												   : END_OF_TIME_MS;
}

bool
pgf_survey_unsafe_periods(PgfSurveyState *state, PgfReadError *error)
{
	const PgfVacuumPlan *plan = &state->public.plan;
	const PgfPathPast *pasts = state->pasts.items;
	PgfArray *unsafe_periods = &state->public.unsafe_periods;

	for (size_t i = 0; i < state->pasts.count; i++)
	{
		int64_t needed_ms = state->commit_times[pasts[i].last_commit];
		PgfUnsafePeriod *unsafe_period;

		if (pasts[i].due_ms > needed_ms || needed_ms < plan->cutoff_ms)
			continue;
		unsafe_period =
			pgf_array_extend(unsafe_periods, 1, sizeof(PgfUnsafePeriod), error);
		if (!unsafe_period)
			return false;
		*unsafe_period = (PgfUnsafePeriod){
			reached_at(plan, pasts[i].due_ms), reached_at(plan, needed_ms),
			pasts[i].first_commit != pasts[i].last_commit};
	}
	if (unsafe_periods->count > 0)
		qsort(unsafe_periods->items, unsafe_periods->count, sizeof(PgfUnsafePeriod),
			  compare_unsafe_periods);
	return true;
}

/*
 * OneLake has many names for one place: ids or display names, a regional host, any
 * shortcut.  So a path there may mean any file of ours whose path it ends with.
 */
static const PgfKnownPath *
find_by_ending(const PgfSurveyState *state, const char *path, PgfSlice *relative)
{
	PgfOneLakeUrl url;

	if (!pgf_onelake_url(pgf_slice(path), &url))
		return NULL;
	for (PgfSlice name; pgf_next_name(&url.path, &name) && url.path.data;)
	{
		const PgfKnownPath *known = pgf_path_find(state, pgf_path_key(state, url.path));

		*relative = url.path;
		if (known)
			return known;
	}
	return NULL;
}

PgfFileStatus
pgf_vacuum_file_status(const PgfVacuumSurvey *survey, const char *path,
					   PgfSlice *relative)
{
	const PgfSurveyState *state = (const PgfSurveyState *) survey;
	PgfSlice inside = pgf_vacuum_inside(survey->plan.location, pgf_slice(path));
	const PgfKnownPath *known;

	*relative = inside;
	known = inside.data ? pgf_path_find(state, pgf_path_key(state, inside))
						: find_by_ending(state, path, relative);
	if (!known)
		return inside.data && !pgf_path_is_hidden(state, inside) ? PGF_FILE_MISSING
																 : PGF_FILE_ELSEWHERE;
	if (!known->stored)
		return PGF_FILE_MISSING;
	return known->at_risk ? PGF_FILE_AT_RISK : PGF_FILE_SAFE;
}
