/*
 * progress.c
 *	  How a native job reports its progress, and learns that it must stop.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "jobs/progress.h"
#include "pg/wait.h"

#define CHECK_EVERY_MS 100

/* Each write leaves a dead row behind, and a job can run for hours. */
#define WRITE_EVERY_MS 1000

/* A process runs one job at a time. */
static int64 check_at;
static int64 write_at;
static PgfStopCause stop_cause;

void
pgf_progress_reset(void)
{
	check_at = write_at = pgf_clock_ms() + CHECK_EVERY_MS;
	stop_cause = PGF_STOP_NONE;
}

PgfStopCause
pgf_progress_stop_cause(void)
{
	return stop_cause;
}

/* A user's open transaction may have locked the row, and must not hold the work up. */
static void
write_detail(const PgfJob *job, const char *detail)
{
	pgf_store("UPDATE fabric_private.job SET detail = $2, seen_at = clock_timestamp()"
			  " WHERE job_id IN (SELECT job_id FROM fabric_private.job"
			  " WHERE job_id = $1::bigint FOR NO KEY UPDATE SKIP LOCKED)",
			  pgf_count_argument(job->id), detail);
	write_at = pgf_clock_ms() + WRITE_EVERY_MS;
}

static PgfStopCause
find_stop_cause(const PgfJob *job)
{
	const PgfRecord *row =
		pgf_store_one("SELECT cancel_requested,"
					  " fabric_private.pause_reason(server_name) IS NOT NULL AS paused"
					  " FROM fabric_private.job WHERE job_id = $1::bigint",
					  pgf_count_argument(job->id));

	if (row == NULL || pgf_field_bool(row, "cancel_requested"))
		return PGF_STOP_CANCEL;
	if (pgf_epoch_ms() > job->deadline_ms)
		return PGF_STOP_TIMEOUT;
	return pgf_field_bool(row, "paused") ? PGF_STOP_PAUSE : PGF_STOP_NONE;
}

bool
pgf_job_progress(const PgfJob *job, const char *detail)
{
	CHECK_FOR_INTERRUPTS();
	if (stop_cause == PGF_STOP_NONE && pgf_clock_ms() >= check_at)
	{
		MemoryContext scratch = AllocSetContextCreate(
			CurrentMemoryContext, "pg_fabric progress", ALLOCSET_SMALL_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		if (detail != NULL && pgf_clock_ms() >= write_at)
			write_detail(job, detail);
		stop_cause = find_stop_cause(job);
		check_at = pgf_clock_ms() + CHECK_EVERY_MS;

		MemoryContextSwitchTo(caller);
		MemoryContextDelete(scratch);
	}
	return stop_cause == PGF_STOP_NONE;
}
