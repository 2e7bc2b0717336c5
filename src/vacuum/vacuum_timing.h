/*
 * vacuum_timing.h
 *	  Chooses when Spark may start a vacuum, so that it takes no file early.
 *
 * Spark goes by the dates of tombstones, and these are earlier than their commits.  The
 * survey lists the "unsafe periods" that result, and pgf_vacuum_timing() finds a start
 * that avoids them.  A native vacuum goes by the commits, and needs none of this.
 *
 * Times are in milliseconds since 1970.  Results are palloc'd.
 */
#ifndef PGF_VACUUM_TIMING_H
#define PGF_VACUUM_TIMING_H

#include "delta/vacuum/vacuum.h"

/* From a statement's last look at the clock to the moment Spark fixes its cutoff. */
#define PGF_START_ALLOWANCE_MS (10 * INT64CONST(60000))

/* The longest that a statement waits for an unsafe period to pass.  That is billed. */
#define PGF_LONGEST_WAIT_MS (70 * INT64CONST(60000))

/* The time that a job has. */
typedef struct PgfVacuumSchedule
{
	int64 started_ms;
	int64 deadline_ms;

	/* As in PgfVacuumGuarantees. */
	bool checks_at_start;
	int64 late_start_ms;
} PgfVacuumSchedule;

typedef struct PgfVacuumTiming
{
	int64 start_ms; /* the survey's "now", or later */

	/* If that is too far off for the job to wait, the files that it waits for. */
	int64 files_in_the_way;

	/*
	 * For an engine that runs no code of ours: how early a file may go, provided that
	 * the job is stopped at stop_ms.  Otherwise 0, and never.
	 */
	int64 early_ms;
	int64 stop_ms;
} PgfVacuumTiming;

/* The last moment at which the job could fix its cutoff. */
extern int64 pgf_last_start(const PgfVacuumSchedule *schedule);

/* The survey has a proof up to that moment. */
extern PgfVacuumTiming pgf_vacuum_timing(const PgfVacuumSurvey *survey,
										 const PgfVacuumSchedule *schedule);

/*
 * The unsafe periods that the proof covers, or only those of LITE, as a short JSON
 * array of [since, until]: what Spark finds due from "since" on may be deleted only
 * after "until".
 */
extern char *pgf_unsafe_periods_json(const PgfVacuumSurvey *survey, bool lite);

#endif
