/*
 * vacuum_proof.c
 *	  Who still needs the files that a vacuum could take.
 */
#include "delta/vacuum_state.h"

#include <stdlib.h>

#include "delta/retention.h"

/* A commit can claim any time, and ours end with the year 9999. */
#define END_OF_TIME_MS INT64_C(253402300798000)

static int64_t
last_version(const PgfSurveyState *state, const PgfPathPast *past)
{
	return state->snapshot->log->commit_versions[past->last_commit];
}

int64_t
pgf_vacuum_oldest_readable(const PgfVacuumSurvey *survey)
{
	const PgfSurveyState *state = (const PgfSurveyState *) survey;
	const PgfKnownPath *paths = state->paths.items;
	int64_t oldest = pgf_delta_log_oldest_version(state->snapshot->log);

	for (size_t i = 0; i < state->paths.count; i++)
	{
		const PgfVacuumFile *file = pgf_path_file(state, &paths[i]);
		const PgfPathPast *past = pgf_path_past(state, &paths[i]);

		if (paths[i].stored && (!file || file->spared))
			continue;
		if (paths[i].kept_until_ms == PGF_FOR_EVER)
			return PGF_UNKNOWN;
		if (past && !past->is_change_file && oldest < last_version(state, past))
			oldest = last_version(state, past);
	}
	return oldest;
}

int64_t
pgf_vacuum_files_held(const PgfVacuumSurvey *survey, int64_t version)
{
	const PgfSurveyState *state = (const PgfSurveyState *) survey;
	const PgfPathPast *pasts = state->pasts.items;
	bool has_feed = pgf_delta_property_is(&state->snapshot->metadata,
										  "delta.enableChangeDataFeed", "true");
	int64_t count = 0;

	for (const PgfPathPast *past = pasts; past < pasts + state->pasts.count; past++)
	{
		/* A commit with no change files is fed from the files that it removed. */
		bool shows_changes =
			past->is_change_file || (has_feed && past->changes_data &&
									 !state->has_change_files[past->last_commit]);

		count += past->due_ms <= survey->plan.last_cutoff_ms &&
				 last_version(state, past) - !shows_changes >= version;
	}
	return count;
}

static int
compare_exposures(const void *a, const void *b)
{
	int64_t left = ((const PgfExposure *) a)->since_ms;
	int64_t right = ((const PgfExposure *) b)->since_ms;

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
pgf_survey_exposures(PgfSurveyState *state, PgfReadError *error)
{
	const PgfVacuumPlan *plan = &state->public.plan;
	const PgfPathPast *pasts = state->pasts.items;
	PgfArray *exposures = &state->public.exposures;

	for (size_t i = 0; i < state->pasts.count; i++)
	{
		int64_t needed_ms = state->commit_times[pasts[i].last_commit];
		PgfExposure *exposure;

		if (pasts[i].due_ms > needed_ms || needed_ms < plan->cutoff_ms)
			continue;
		exposure = pgf_array_extend(exposures, 1, sizeof(PgfExposure), error);
		if (!exposure)
			return false;
		*exposure = (PgfExposure){reached_at(plan, pasts[i].due_ms),
								  reached_at(plan, needed_ms),
								  pasts[i].first_commit != pasts[i].last_commit};
	}
	if (exposures->count > 0)
		qsort(exposures->items, exposures->count, sizeof(PgfExposure),
			  compare_exposures);
	return true;
}

/*
 * OneLake has many names for one place: ids or display names, a regional host, any
 * shortcut.  So a path there may mean any file of ours whose path it ends with.
 */
bool
pgf_vacuum_recognises(const PgfVacuumSurvey *survey, const char *path, bool *is_at_risk)
{
	const PgfSurveyState *state = (const PgfSurveyState *) survey;
	PgfSlice inside = pgf_vacuum_inside(survey->plan.location, pgf_slice(path));
	const char *rest = inside.data ? NULL : strstr(path, PGF_ONELAKE_DOMAIN);
	const PgfKnownPath *known =
		inside.data ? pgf_path_find(state, pgf_path_key(state, inside)) : NULL;

	while (!known && rest && (rest = strchr(rest, '/')) != NULL)
		known = pgf_path_find(state, pgf_path_key(state, pgf_slice(++rest)));
	*is_at_risk = known && known->at_risk;
	return known != NULL;
}
