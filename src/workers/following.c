/*
 * following.c
 *	  A job's steps once its intent is committed: finding, polling and verifying it.
 */
#include "postgres.h"

#include "jobs/engine.h"
#include "jobs/worker.h"
#include "workers/step.h"

/* Whoever a command collided with needs time to finish. */
#define CONFLICT_DELAY_MS INT64CONST(60000)
#define MAX_CONFLICTS 4

/* Ends a job whose command ran to its end, as the log has judged it. */
static void
accept_verdict(PgfStep *step)
{
	PgfVerdict *verdict = &step->verdict;
	const char *failure = verdict->failure ? verdict->failure : verdict->unfinished;

	if (failure != NULL)
		verdict->next = NIL;
	pgf_end_job(step, failure ? "failed" : "succeeded", verdict, failure);
}

static void
ask_action_for_verdict(void *argument)
{
	PgfStep *step = argument;

	pgf_check_same_lakehouse(step->job.table->server, step->row);
	step->job.action->verify(&step->job, step->result, &step->verdict);
}

static void
verify(PgfStep *step)
{
	const ErrorData *error = pgf_worker_try(ask_action_for_verdict, step);

	if (error != NULL)
		step->verdict = (PgfVerdict){.outcome = PGF_OUTCOME_UNVERIFIED,
									 .detail = pgf_error_text(error),
									 .next = step->verdict.next};
}

/* A vacuum is the one command that can leave its work half done. */
static bool
is_atomic(const PgfStep *step)
{
	return step->job.action != &pgf_vacuum_action;
}

/* Harm that the command did fails the job, even one that was cancelled. */
static void
end_early(PgfStep *step, const char *state, const char *cause)
{
	const PgfVerdict *verdict = &step->verdict;

	if (is_atomic(step))
	{
		pgf_end_job(step, state, NULL, cause);
		return;
	}
	if (verdict->after == NULL)
		verify(step);
	if (verdict->failure != NULL)
	{
		state = "failed";
		cause = cause ? psprintf("%s Besides, %s", verdict->failure, cause)
					  : verdict->failure;
	}
	pgf_end_job(step, state, &step->verdict, cause);
}

/* For a command that is known to have changed nothing. */
static void
try_again(PgfStep *step, int64 delay_ms, const char *cause)
{
	bool began = pgf_transaction_begin();

	pgf_withdraw_intent(step);
	pgf_postpone(step, delay_ms, "queued", "waiting to try again", cause);
	pgf_wake_at_commit(PGF_SWEEPER); /* which may owe a check of the files */
	pgf_transaction_end(began);
}

/* An effect shows that only for a command that has no halfway. */
static bool
has_run_to_end(const PgfStep *step)
{
	const PgfVerdict *verdict = &step->verdict;

	if (!is_atomic(step))
		return verdict->is_complete;
	return verdict->outcome == PGF_OUTCOME_IMPROVED || verdict->failure != NULL;
}

/* The command was stopped, or Fabric no longer knows it.  It may have ended first. */
static void
conclude_from_log(PgfStep *step, const char *cause, bool was_cancelled)
{
	bool cancel_requested = pgf_field_bool(step->row, "cancel_requested");

	if (is_atomic(step) || !(was_cancelled || cancel_requested || pgf_is_overdue(step)))
		verify(step);

	if (has_run_to_end(step))
		accept_verdict(step);
	else if (cancel_requested)
		end_early(step, "cancelled", NULL);
	else if (pgf_is_overdue(step))
		end_early(step, "failed",
				  "the job did not end within the server's job_timeout");
	else if (step->verdict.outcome == PGF_OUTCOME_NO_EFFECT &&
			 pgf_field_bool(step->row, "statement_cancelled"))
		try_again(step, 0, "stopped along with a job that was cancelled");
	else
		end_early(step, was_cancelled ? "cancelled" : "failed", cause);
}

/* A submission that never arrived was its batch peers' too, whose rows are now stale.
 */
static void
unsend(PgfStep *step)
{
	bool began = pgf_transaction_begin();

	pgf_store("SELECT fabric_private.withdraw_intent(c) FROM "
			  "fabric_private.batch_peers($1::bigint) c",
			  step->id);
	pgf_withdraw_intent(step);
	pgf_transaction_end(began);
	step->sequel = PGF_STEP_WAITS;
}

void
pgf_reconcile(PgfStep *step)
{
	const char *remote_id = NULL;

	switch (step->job.engine->search(&step->job, &remote_id))
	{
		case PGF_SEARCH_FOUND:
			pgf_record_submission(step, remote_id);
			break;
		case PGF_SEARCH_ABSENT:
			unsend(step);
			break;
		case PGF_SEARCH_OVER:
			conclude_from_log(
				step,
				"the answer to the submission was lost, and the Delta log "
				"does not show that the command ran to its end",
				false);
			break;
		case PGF_SEARCH_INCONCLUSIVE:
			pgf_postpone(step, pgf_poll_delay(step, step->job.submitted_ms), "unknown",
						 "finding out whether the command reached Fabric", NULL);
			break;
	}
}

/* Delta's error class or its exception, which may be nested in another. */
static bool
is_write_conflict(const char *message)
{
	return message != NULL && (strstr(message, "DELTA_CONCURRENT_") != NULL ||
							   strstr(message, "delta.exceptions.Concurrent") != NULL);
}

void
pgf_follow(PgfStep *step)
{
	const PgfJob *job = &step->job;
	int64 submissions = pgf_field_count(step->row, "submissions");
	PgfRun run = {0};

	job->engine->poll(job, &run);
	switch (run.state)
	{
		case PGF_RUN_ACTIVE:
			if (pgf_field_bool(step->row, "cancel_requested") || pgf_is_overdue(step) ||
				(job->action->must_stop && job->action->must_stop(job)))
			{
				job->engine->cancel(job);
				pgf_postpone(step, Max(run.poll_after_ms, PGF_SHORTEST_POLL_MS),
							 "cancelling", run.message, NULL);
			}
			else
				pgf_postpone(
					step,
					Max(run.poll_after_ms, pgf_poll_delay(step, job->submitted_ms)),
					NULL, run.message, NULL);
			break;
		case PGF_RUN_SUCCEEDED:
			step->result = run.result;
			verify(step);
			accept_verdict(step);
			break;
		case PGF_RUN_FAILED:
			if (pgf_field_bool(step->row, "statement_cancelled"))
				conclude_from_log(step, run.message, false);
			else if (is_write_conflict(run.message) && submissions < MAX_CONFLICTS)
				try_again(step, CONFLICT_DELAY_MS << submissions, run.message);
			else
				end_early(step, "failed",
						  run.message ? run.message : "Fabric gave no reason");
			break;
		case PGF_RUN_SKIPPED:
			try_again(step, pgf_backoff_delay(submissions), run.message);
			break;
		case PGF_RUN_CANCELLED:
		case PGF_RUN_LOST:
			conclude_from_log(step, run.message, run.state == PGF_RUN_CANCELLED);
			break;
	}
}
