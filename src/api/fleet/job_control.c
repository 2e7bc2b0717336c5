/*
 * job_control.c
 *	  The SQL functions that follow and stop a job: wait and cancel.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "api/common/acting.h"
#include "api/common/rows.h"
#include "jobs/worker.h"
#include "pg/wait.h"

/* The runner wakes a waiter at each step.  This is for progress within a step. */
#define LONGEST_SLEEP_MS 1000

PG_FUNCTION_INFO_V1(pgf_wait);
PG_FUNCTION_INFO_V1(pgf_cancel);

/* The job's row, if the current user may see it. */
static const PgfRecord *
find_job(int64 job_id)
{
	const PgfRecord *job = pgf_store_one(
		"SELECT j.xmin AS job_writer, t.xmin AS table_writer, server_name, state,"
		" error, finished_at, concat_ws(': ', concat_ws(', ', state, outcome),"
		" coalesce(CASE state WHEN 'queued'"
		" THEN fabric_private.pause_reason(server_name) END, error, detail))"
		" AS progress FROM fabric_private.job j"
		" JOIN fabric_private.lake_table t USING (table_id) WHERE job_id = $1::bigint",
		pgf_count_argument(job_id));
	Oid server =
		job ? get_foreign_server_oid(pgf_field(job, "server_name"), true) : InvalidOid;

	if (job == NULL || (!OidIsValid(server) && !superuser()))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("job " INT64_FORMAT " does not exist", job_id),
				errhint("fabric.jobs lists the jobs. The session that queued one must "
						"commit first."));
	if (OidIsValid(server))
		pgf_server_check_usage(server, GetUserId());
	return job;
}

static bool
is_own_transaction(const PgfRecord *job, const char *column)
{
	return TransactionIdIsCurrentTransactionId(
		(TransactionId) pgf_field_count(job, column));
}

/* Refuses a wait that could never end. */
static void
check_can_wait(int64 job_id, const PgfRecord *job, bool can_commit)
{
	if (is_own_transaction(job, "job_writer") ||
		is_own_transaction(job, "table_writer"))
		ereport(
			ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
			errmsg("job " INT64_FORMAT " cannot run until this transaction ends: "
				   "commit first",
				   job_id),
			errhint("Run COMMIT, then call fabric.wait in a statement of its own."));
	if (!can_commit && IsolationUsesXactSnapshot())
		ereport(
			ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
			errmsg("this transaction's snapshot will never show job " INT64_FORMAT
				   " ending: commit first",
				   job_id),
			errhint("Run COMMIT, then call fabric.wait in a statement of its own."));
}

static void
report_end(int64 job_id, const PgfRecord *job)
{
	const char *state = pgf_field(job, "state");
	const char *error = pgf_field(job, "error");

	if (strcmp(state, "succeeded") != 0)
		ereport(ERROR, errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
				errmsg("job " INT64_FORMAT " %s%s%s", job_id,
					   strcmp(state, "failed") == 0 ? "failed" : "was cancelled",
					   error ? ": " : "", error ? error : ""));
	ereport(NOTICE,
			errmsg("job " INT64_FORMAT " %s", job_id, pgf_field(job, "progress")));
}

static const PgfRecord *
sleep_and_look(int64 job_id, int64 deadline, bool can_commit)
{
	int64 remaining_ms = deadline - pgf_clock_ms();

	pgf_start_workers();

	/* A new transaction holds no snapshot until we take one. */
	if (can_commit)
		SPI_commit();
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					 Max(Min(LONGEST_SLEEP_MS, remaining_ms), 0), PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();

	return find_job(job_id);
}

static void
follow_job(int64 job_id, int64 deadline, bool can_commit)
{
	const PgfRecord *job = find_job(job_id);
	MemoryContext poll_context = AllocSetContextCreate(
		CurrentMemoryContext, "pg_fabric wait", ALLOCSET_DEFAULT_SIZES);
	StringInfoData reported;

	if (pgf_field(job, "finished_at") == NULL)
		check_can_wait(job_id, job, can_commit);

	initStringInfo(&reported);
	MemoryContextSwitchTo(poll_context);
	while (pgf_field(job, "finished_at") == NULL)
	{
		if (strcmp(reported.data, pgf_field(job, "progress")) != 0)
		{
			resetStringInfo(&reported);
			appendStringInfoString(&reported, pgf_field(job, "progress"));
			ereport(NOTICE, errmsg("job " INT64_FORMAT " %s", job_id, reported.data));
		}
		if (pgf_clock_ms() >= deadline)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("timed out waiting for job " INT64_FORMAT, job_id),
					errhint("It goes on. Wait again, or stop it with fabric.cancel."));

		MemoryContextReset(poll_context);
		job = sleep_and_look(job_id, deadline, can_commit);
	}
	report_end(job_id, job);
}

Datum
pgf_wait(PG_FUNCTION_ARGS)
{
	bool can_commit = fcinfo->context != NULL && IsA(fcinfo->context, CallContext) &&
					  !castNode(CallContext, fcinfo->context)->atomic &&
					  !IsSubTransaction();
	int64 deadline = PG_ARGISNULL(1)
						 ? PG_INT64_MAX
						 : pgf_clock_ms() + pgf_interval_ms(PG_GETARG_DATUM(1));

	/* That is the job_id of a decision to do nothing. */
	if (PG_ARGISNULL(0))
		PG_RETURN_VOID();

	SPI_connect_ext(can_commit ? SPI_OPT_NONATOMIC : 0);
	pgf_begin_waiting();
	PG_TRY();
	{
		follow_job(PG_GETARG_INT64(0), deadline, can_commit);
	}
	PG_FINALLY();
	{
		pgf_end_waiting();
	}
	PG_END_TRY();
	SPI_finish();
	PG_RETURN_VOID();
}

Datum
pgf_cancel(PG_FUNCTION_ARGS)
{
	int64 job_id = PG_GETARG_INT64(0);

	pgf_prevent_if_read_only(fcinfo);
	find_job(job_id);
	pgf_store("SELECT fabric_private.request_cancel($1::bigint)",
			  pgf_count_argument(job_id));
	pgf_wake_at_commit(PGF_RUNNER);
	PG_RETURN_TEXT_P(cstring_to_text(pgf_field(find_job(job_id), "state")));
}
