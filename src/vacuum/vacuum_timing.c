/*
 * vacuum_timing.c
 *	  Fits a vacuum by Spark between the unsafe periods of its table.
 *
 * A longer RETAIN is no cure for an unsafe period, since Spark's snapshot drops a
 * tombstone by the table's own retention.  Our code in Spark therefore lists the files,
 * waits for the unsafe periods that have begun to pass, and deletes just those files.
 * We start it at a time when that wait is short.
 *
 * Fabric's maintenance job takes no list, so it can only be kept away from unsafe
 * periods.  Where they leave no room, it gets the time with the shortest ones.
 */
#include "postgres.h"

#include "nodes/pg_list.h"

#include "delta/snapshot/retention.h"
#include "pg/json_writer.h"
#include "vacuum/vacuum_timing.h"

/* A job that waits in our queue holds up the later jobs of its table. */
#define LONGEST_QUEUING_MS (2 * PGF_HOUR_MS)

/* Prefer a start that meets no unsafe period over 10 minutes, and refuse an hour. */
#define BRIEF_WAIT_MS PGF_START_ALLOWANCE_MS
#define LONGEST_UNSAFE_PERIOD_MS PGF_HOUR_MS

/* The time that a maintenance job is given at least, and the notice to cancel it. */
#define UNGUARDED_RUN_MS PGF_HOUR_MS
#define CANCEL_NOTICE_MS (5 * INT64CONST(60000))

/* No writer lags this long, so a tombstone has been lost or wrongly dated. */
#define GRAVE_UNSAFE_PERIOD_MS PGF_DAY_MS

/* To keep the list short, periods far from now are merged more coarsely. */
#define MERGING_FRACTION 8
#define LEAST_MERGING_MS 1000

int64
pgf_last_start(const PgfVacuumSchedule *schedule)
{
	return schedule->deadline_ms + schedule->late_start_ms + PGF_START_ALLOWANCE_MS;
}

static int64
length_of(const PgfUnsafePeriod *unsafe_period)
{
	return unsafe_period->until_ms - unsafe_period->since_ms + 1;
}

/* The first stretch of time that meets no unsafe period longer than is tolerated. */
static PgfVacuumTiming
first_clear(const PgfVacuumSurvey *survey, int64 stretch_ms, int64 tolerated_ms)
{
	const PgfUnsafePeriod *unsafe_period = survey->unsafe_periods.items;
	PgfVacuumTiming timing = {survey->plan.now_ms, .stop_ms = PG_INT64_MAX};

	for (size_t left = survey->unsafe_periods.count; left > 0; left--, unsafe_period++)
	{
		if (length_of(unsafe_period) <= tolerated_ms)
			continue;
		if (unsafe_period->since_ms > timing.start_ms + stretch_ms)
		{
			timing.stop_ms = unsafe_period->since_ms - CANCEL_NOTICE_MS;
			break;
		}
		timing.start_ms = Max(timing.start_ms, unsafe_period->until_ms + 1);
		timing.files_in_the_way++;
	}
	return timing;
}

/* The same for the least tolerance, from this one up, that the job can wait for. */
static PgfVacuumTiming
clearest(const PgfVacuumSurvey *survey, const PgfVacuumSchedule *schedule,
		 int64 stretch_ms, int64 tolerated_ms)
{
	int64 queuing_ms =
		Min((schedule->deadline_ms - schedule->started_ms) / 2, LONGEST_QUEUING_MS);
	int64 latest_ms = Max(survey->plan.now_ms, schedule->started_ms + queuing_ms);

	for (;; tolerated_ms = Min(Max(2 * tolerated_ms, 1000), LONGEST_UNSAFE_PERIOD_MS))
	{
		PgfVacuumTiming timing = first_clear(survey, stretch_ms, tolerated_ms);

		if (timing.start_ms <= latest_ms)
			timing.files_in_the_way = 0;
		if (timing.files_in_the_way == 0 || tolerated_ms == LONGEST_UNSAFE_PERIOD_MS)
			return timing;
	}
}

static int64
longest_between(const PgfVacuumSurvey *survey, int64 first_ms, int64 last_ms)
{
	const PgfUnsafePeriod *unsafe_periods = survey->unsafe_periods.items;
	int64 longest_ms = 0;

	for (size_t i = 0; i < survey->unsafe_periods.count; i++)
		if (unsafe_periods[i].until_ms >= first_ms &&
			unsafe_periods[i].since_ms <= last_ms)
			longest_ms = Max(longest_ms, length_of(&unsafe_periods[i]));
	return longest_ms;
}

/*
 * For an engine that runs none of our code.  We cancel it before the next unsafe
 * period, but may be down by then, so no grave one may lie anywhere before its last
 * start.
 */
static PgfVacuumTiming
time_unguarded(const PgfVacuumSurvey *survey, const PgfVacuumSchedule *schedule)
{
	PgfVacuumTiming timing = first_clear(
		survey, pgf_last_start(schedule) - survey->plan.now_ms, GRAVE_UNSAFE_PERIOD_MS);

	if (timing.files_in_the_way == 0)
		timing = clearest(survey, schedule, UNGUARDED_RUN_MS + CANCEL_NOTICE_MS, 0);
	timing.early_ms = longest_between(survey, timing.start_ms,
									  Min(timing.stop_ms, schedule->deadline_ms));
	return timing;
}

PgfVacuumTiming
pgf_vacuum_timing(const PgfVacuumSurvey *survey, const PgfVacuumSchedule *schedule)
{
	PgfVacuumTiming timing;

	if (!schedule->checks_at_start)
		return time_unguarded(survey, schedule);
	timing = clearest(survey, schedule, PGF_START_ALLOWANCE_MS, BRIEF_WAIT_MS);
	timing.stop_ms = PG_INT64_MAX;
	return timing;
}

char *
pgf_unsafe_periods_json(const PgfVacuumSurvey *survey, bool lite)
{
	const PgfUnsafePeriod *unsafe_periods = survey->unsafe_periods.items;
	const PgfVacuumPlan *plan = &survey->plan;
	int64 last_ms = plan->now_ms + (plan->last_cutoff_ms - plan->cutoff_ms);
	PgfUnsafePeriod *merged = NULL;
	List *all = NIL;
	PgfJsonWriter json = {0};
	ListCell *cell;

	for (size_t i = 0; i < survey->unsafe_periods.count; i++)
	{
		const PgfUnsafePeriod *next = &unsafe_periods[i];

		if (next->since_ms > last_ms || (lite && !next->to_lite))
			continue;
		if (merged == NULL ||
			next->since_ms - merged->since_ms >
				LEAST_MERGING_MS + (merged->since_ms - plan->now_ms) / MERGING_FRACTION)
		{
			merged = palloc(sizeof(PgfUnsafePeriod));
			*merged = *next;
			all = lappend(all, merged);
		}
		merged->until_ms = Max(merged->until_ms, next->until_ms);
	}

	foreach (cell, all)
	{
		merged = lfirst(cell);
		pgf_write_element(&json,
						  psprintf("[" INT64_FORMAT "," INT64_FORMAT "]",
								   (int64) merged->since_ms, (int64) merged->until_ms));
	}
	return pgf_written_array(&json);
}
