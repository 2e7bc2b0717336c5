/*
 * following.c
 *	  A job's steps from its intent until its command ends: running, finding, polling.
 */
#include "postgres.h"

#include "jobs/progress.h"
#include "jobs/worker.h"
#include "workers/pool.h"
#include "workers/step.h"

static void
run_command(void *argument)
{
	PgfStep *step = argument;

	step->job.engine->run(&step->job, &step->command, &step->run);
}

void
pgf_run_natively(PgfStep *step)
{
	ErrorData *error;

	pgf_progress_reset();
	pgf_report_activity(PGF_ACTIVITY_RUNNING, step->job.id);
	error = pgf_worker_try(run_command, step);
	pgf_report_activity(PGF_ACTIVITY_OTHER, 0);

	/* The job is then unknown, and its next step finds out how far it had come. */
	if (error != NULL && (!pgf_error_is_ours(error) || pgf_error_is_transient(error)))
		ReThrowError(error);

	if (error != NULL)
		step->run = (PgfRun){PGF_RUN_FAILED, pgf_error_text(error)};
	else if (step->run.state == PGF_RUN_CANCELLED &&
			 pgf_progress_stop_cause() == PGF_STOP_PAUSE)
		step->run = (PgfRun){PGF_RUN_SKIPPED};
	pgf_conclude(step);
}

/* The submission never arrived.  It held the commands of the job's batch peers too. */
static void
withdraw_submission(PgfStep *step)
{
	bool began = pgf_transaction_begin();

	pgf_store("SELECT fabric_private.withdraw_intent(c) FROM "
			  "fabric_private.batch_peers($1::bigint) c",
			  step->id);
	pgf_withdraw_intent(step);
	pgf_transaction_end(began);
	step->next = PGF_NEXT_WAIT; /* the peers' rows, as we read them, are stale */
}

/*
 * For a native job that was interrupted, and is safe to repeat.  If it is not to be
 * repeated, its verification records what it had done.
 */
static void
conclude_interrupted(PgfStep *step)
{
	bool is_repeated = !step->cancel_requested && !pgf_is_overdue(step);

	step->run = (PgfRun){is_repeated ? PGF_RUN_SKIPPED : PGF_RUN_CANCELLED,
						 pgf_field(step->row, "error")};
	if (step->run.message == NULL)
		step->run.message = "its worker was stopped";
	pgf_conclude(step);
}

void
pgf_reconcile(PgfStep *step)
{
	bool is_native = step->job.engine->run != NULL;
	const char *remote_id = NULL;

	switch (step->job.engine->search(&step->job, &remote_id))
	{
		case PGF_SEARCH_FOUND:
			pgf_record_submission(step, remote_id);
			break;
		case PGF_SEARCH_ABSENT:
			if (is_native)
				conclude_interrupted(step);
			else
				withdraw_submission(step);
			break;
		case PGF_SEARCH_OVER:
			step->run = (PgfRun){
				PGF_RUN_LOST,
				psprintf("%s, and the Delta log does not show that the command ran to "
						 "its end",
						 is_native ? "the job was interrupted"
								   : "the answer to the submission was lost")};
			pgf_conclude(step);
			break;
		case PGF_SEARCH_INCONCLUSIVE:
			pgf_postpone(step, pgf_poll_delay(step, step->job.submitted_ms), "unknown",
						 "finding out whether the command reached Fabric", NULL);
			break;
	}
}

void
pgf_follow(PgfStep *step)
{
	const PgfJob *job = &step->job;
	PgfRun *run = &step->run;

	job->engine->poll(job, run);
	if (run->state != PGF_RUN_ACTIVE)
		pgf_conclude(step);
	else if (step->cancel_requested || pgf_is_overdue(step) ||
			 (job->action->must_stop && job->action->must_stop(job)))
	{
		job->engine->cancel(job);
		pgf_postpone(step, Max(run->poll_after_ms, PGF_SHORTEST_POLL_MS), "cancelling",
					 run->message, NULL);
	}
	else
		pgf_postpone(step,
					 Max(run->poll_after_ms, pgf_poll_delay(step, job->submitted_ms)),
					 NULL, run->message, NULL);
}
