/*
 * sending.c
 *	  A job's steps up to its submission: the check, the warm-up and the intent.
 */
#include "postgres.h"

#include "jobs/engine.h"
#include "jobs/worker.h"
#include "vacuum/holds.h"
#include "workers/cancel_reason.h"
#include "workers/step.h"

/* Gives up the serial queue, so that no session idles for a user's open transaction. */
static void
start_over(PgfStep *step)
{
	pgf_postpone(step, 0, "queued", "waiting for a transaction that concerns the table",
				 NULL);
}

/* A request that joined the job while it was being checked may have made it firm. */
static void
call_off(PgfStep *step, const char *state, PgfVerdict *verdict, const char *error)
{
	bool began = pgf_transaction_begin();
	const PgfRecord *table = pgf_store_one(
		"SELECT fabric_private.pin_revision($1::bigint, $2::bigint) AS is_as_checked",
		pgf_field(step->row, "table_id"), pgf_field(step->row, "revision"));

	if (pgf_field_bool(table, "is_as_checked"))
		pgf_end_job(step, state, verdict, error);
	else
		start_over(step);
	pgf_transaction_end(began);
}

/* Returns false, having called it off, if the job is a policy's and there is a reason
 * to. */
static bool
policy_allows(PgfStep *step, const char *(*find_reason)(const PgfJob *) )
{
	const char *reason =
		pgf_field_bool(step->row, "by_policy") ? find_reason(&step->job) : NULL;

	if (reason != NULL)
		call_off(step, "cancelled", NULL, reason);
	return reason == NULL;
}

/* Returns false, having called the job off or put it back, if it is not to be sent. */
static bool
prepare(PgfStep *step)
{
	PgfCommand *command = &step->command;

	step->phase = PGF_CHECKING;
	if (!policy_allows(step, pgf_policy_cancel_reason))
		return false;

	step->job.action->prepare(&step->job, command);
	if (command->wait_ms > 0)
	{
		pgf_postpone(step, command->wait_ms, "queued", command->waiting_for, NULL);
		return false;
	}
	if (command->needless == NULL)
	{
		pgf_refuse_log_cleanup(&step->job);
		return policy_allows(step, pgf_writer_cancel_reason);
	}

	step->verdict =
		(PgfVerdict){.outcome = PGF_OUTCOME_NO_EFFECT, .detail = command->needless};
	call_off(step, "succeeded", &step->verdict, NULL);
	return false;
}

/* Returns false, having queued the job again, if its check no longer holds. */
static bool
commit_intent(PgfStep *step)
{
	const PgfAction *action = step->job.action;
	bool committed =
		(!action->is_still_safe || action->is_still_safe(&step->command)) &&
		pgf_field_bool(pgf_store_one("SELECT fabric_private.commit_intent($1::bigint,"
									 " $2::bigint, $3::jsonb) AS committed",
									 step->id, pgf_field(step->row, "revision"),
									 step->command.before),
					   "committed");

	if (!committed)
		start_over(step);
	return committed;
}

void
pgf_get_ready(PgfStep *step)
{
	PgfJob *job = &step->job;
	bool checked_earlier = pgf_field_bool(step->row, "checked");
	const char *waiting_for;
	const char *remote_id;

	if (!checked_earlier)
	{
		if (!prepare(step))
			return;
		pgf_store(
			"UPDATE fabric_private.job SET checked = true WHERE job_id = $1::bigint",
			step->id);
	}

	step->phase = PGF_WARMING_UP;
	if (job->engine->warm_up && (waiting_for = job->engine->warm_up(job)) != NULL)
	{
		pgf_postpone(step,
					 pgf_poll_delay(step, pgf_field_count(step->row, "started_ms")),
					 NULL, waiting_for, NULL);
		return;
	}

	/* Compute can take minutes to start, and the table may have changed meanwhile. */
	if (checked_earlier && !prepare(step))
		return;

	remote_id = job->engine->recall ? job->engine->recall(job) : NULL;
	if (remote_id == NULL)
		step->sequel = PGF_STEP_READY;
	else if (commit_intent(step))
	{
		step->phase = PGF_FOLLOWING;
		pgf_record_submission(step, remote_id);
	}
}

/* Leaves in the list those that may be sent. */
static void
commit_intents(List **steps)
{
	bool began = pgf_transaction_begin();
	ListCell *cell;

	foreach (cell, *steps)
		if (!commit_intent(lfirst(cell)))
			*steps = foreach_delete_current(*steps, cell);
	pgf_transaction_end(began);
}

static void
enter_phase(List *steps, PgfPhase phase)
{
	ListCell *cell;

	foreach (cell, steps)
		((PgfStep *) lfirst(cell))->phase = phase;
}

static const char *
submit(List *steps)
{
	const PgfStep *first = linitial(steps);
	List *jobs = NIL;
	List *commands = NIL;
	ListCell *cell;

	if (list_length(steps) == 1)
		return first->job.engine->submit(&first->job, &first->command);

	foreach (cell, steps)
	{
		PgfStep *step = lfirst(cell);

		jobs = lappend(jobs, &step->job);
		commands = lappend(commands, &step->command);
	}
	return first->job.engine->submit_together(jobs, commands);
}

/* Each change is made to all in one transaction, so a crash does not part them. */
static void
send_all(void *argument)
{
	List **steps = argument;
	const char *remote_id;
	ListCell *cell;
	bool began;

	commit_intents(steps);
	if (*steps == NIL)
		return;
	enter_phase(*steps, PGF_SENDING);
	remote_id = submit(*steps);
	enter_phase(*steps, PGF_FOLLOWING);

	began = pgf_transaction_begin();
	foreach (cell, *steps)
		pgf_record_submission(lfirst(cell), remote_id);
	pgf_transaction_end(began);
}

void
pgf_send(List *steps)
{
	const ErrorData *error = pgf_worker_try(send_all, &steps);
	ListCell *cell;
	bool began;

	if (error == NULL || steps == NIL)
		return;
	began = pgf_transaction_begin();
	foreach (cell, steps)
		pgf_recover(lfirst(cell), error);
	pgf_postpone_batch_peers(linitial(steps));
	pgf_transaction_end(began);
}
