/*
 * step.c
 *	  Taking a live job through the states of src/sql/30_jobs.sql, a step at a time.
 *
 * A step is short and leaves all that matters in the job's row.  No transaction is open
 * while we talk to Fabric.
 */
#include "postgres.h"

#include "common/try.h"
#include "common/wait.h"
#include "fabric/item_jobs.h"
#include "fabric/quota.h"
#include "fabric/rest.h"
#include "maintenance/engine.h"
#include "maintenance/holds.h"
#include "maintenance/objection.h"
#include "maintenance/session.h"
#include "maintenance/step.h"
#include "maintenance/worker.h"

/* Polling in proportion to the time spent wastes little compute or quota. */
#define POLL_FRACTION 6
#define SHORTEST_POLL_MS 250
#define LONGEST_POLL_MS 10000

#define LONGEST_BACKOFF_MS (5 * 60 * 1000L)

/* Whoever a command collided with needs time to finish. */
#define CONFLICT_DELAY_MS INT64CONST(60000)
#define MAX_CONFLICTS 4

/* For a full capacity, unless Fabric names a time. */
#define DEFERRAL_MS 60000

/* How far a step had come, which decides what an error in it means. */
typedef enum Phase
{
	CHECKING,
	WARMING_UP,
	SENDING,
	FOLLOWING
} Phase;

struct PgfStep
{
	const PgfRecord *row;
	const char *id;
	Phase phase;
	PgfSequel sequel;
	PgfJob job;
	PgfCommand command;
	const PgfJson *result;
	PgfVerdict verdict;
};

static const char *const outcome_names[] = {[PGF_OUTCOME_UNVERIFIED] = "unverified",
											[PGF_OUTCOME_IMPROVED] = "improved",
											[PGF_OUTCOME_NO_EFFECT] = "no_effect"};

static void
postpone(PgfStep *step, int64 delay_ms, const char *state, const char *detail,
		 const char *error)
{
	pgf_store("SELECT fabric_private.postpone_job($1::bigint, $2::bigint, $3, $4, $5)",
			  step->id, pgf_count_argument(delay_ms), state, detail, error);

	/* A job that is queued again has left its companions. */
	if (state == NULL || strcmp(state, "queued") != 0)
		step->sequel = PGF_STEP_WAITS;
}

static int64
poll_delay(const PgfStep *step, int64 since_ms)
{
	double strain = pgf_quota_strain(step->job.table->server);
	int64 shortest = Max(SHORTEST_POLL_MS, (int64) (strain * LONGEST_POLL_MS));

	return Min(Max((pgf_epoch_ms() - since_ms) / POLL_FRACTION, shortest),
			   LONGEST_POLL_MS);
}

static int64
backoff_delay(int64 attempts)
{
	return Min(INT64CONST(500) << Min(attempts, 10), LONGEST_BACKOFF_MS);
}

static void
enqueue(void *request)
{
	pgf_enqueue(request);
}

/* The server's engine may have changed, and its refusal must not hold this job up. */
static void
queue_follower(PgfRequest *request, PgfVerdict *verdict)
{
	ErrorData *error = pgf_try(enqueue, request);

	if (error != NULL && pgf_error_is_transient(error))
		ReThrowError(error);
	if (error != NULL)
		verdict->detail = psprintf("%s; no %s follows: %s", verdict->detail,
								   request->action->name, pgf_error_text(error));
}

/* The sweeper then checks the table again. */
static void
end_job(const PgfStep *step, const char *state, PgfVerdict *verdict, const char *error)
{
	bool began = pgf_transaction_begin();
	ListCell *cell;

	foreach (cell, verdict ? verdict->next : NIL)
		queue_follower(lfirst(cell), verdict);
	pgf_store("SELECT fabric_private.finish_job($1::bigint, $2, $3, $4, $5, $6::jsonb)",
			  step->id, state,
			  verdict && !error ? outcome_names[verdict->outcome] : NULL,
			  verdict ? verdict->detail : NULL, error, verdict ? verdict->after : NULL);
	pgf_wake_at_commit(PGF_SWEEPER);
	pgf_transaction_end(began);
}

static void
end_without_success(const PgfStep *step, const char *state, const char *error)
{
	end_job(step, state, NULL, error);
}

static void
succeed(PgfStep *step)
{
	end_job(step, "succeeded", &step->verdict, NULL);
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

static bool
is_overdue(const PgfStep *step)
{
	return pgf_epoch_ms() > step->job.deadline_ms;
}

/* A vacuum is the one command that can leave its work half done. */
static bool
is_atomic(const PgfStep *step)
{
	return step->job.action != &pgf_vacuum_action;
}

static void
end_early(PgfStep *step, const char *state, const char *cause)
{
	if (!is_atomic(step))
		verify(step);
	end_job(step, state, is_atomic(step) ? NULL : &step->verdict, cause);
}

static void
withdraw_intent(const PgfStep *step)
{
	pgf_store("SELECT fabric_private.withdraw_intent($1::bigint)", step->id);
}

/* For a command that is known to have changed nothing. */
static void
try_again(PgfStep *step, int64 delay_ms, const char *cause)
{
	bool began = pgf_transaction_begin();

	withdraw_intent(step);
	postpone(step, delay_ms, "queued", "waiting to try again", cause);
	pgf_transaction_end(began);
}

/* The command was stopped, or Fabric no longer knows it.  It may have ended first. */
static void
conclude_from_log(PgfStep *step, const char *cause, bool was_cancelled)
{
	bool cancel_requested = pgf_field_bool(step->row, "cancel_requested");

	if (is_atomic(step) || !(was_cancelled || cancel_requested || is_overdue(step)))
		verify(step);

	if (step->verdict.outcome == PGF_OUTCOME_IMPROVED)
		succeed(step);
	else if (cancel_requested)
		end_early(step, "cancelled", NULL);
	else if (is_overdue(step))
		end_early(step, "failed",
				  "the job did not end within the server's job_timeout");
	else if (step->verdict.outcome == PGF_OUTCOME_NO_EFFECT &&
			 pgf_field_bool(step->row, "statement_cancelled"))
		try_again(step, 0, "stopped along with a job that was cancelled");
	else
		end_early(step, was_cancelled ? "cancelled" : "failed", cause);
}

/* Gives up the lane, so that no session idles for a user's open transaction. */
static void
start_over(PgfStep *step)
{
	postpone(step, 0, "queued", "waiting for a transaction that concerns the table",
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
		end_job(step, state, verdict, error);
	else
		start_over(step);
	pgf_transaction_end(began);
}

/* Returns false, having called the job off or put it back, if there is nothing to send.
 */
static bool
prepare(PgfStep *step)
{
	PgfCommand *command = &step->command;
	const char *objection;

	step->phase = CHECKING;
	if (pgf_field_bool(step->row, "by_policy") &&
		(objection = pgf_policy_objection(&step->job)) != NULL)
	{
		call_off(step, "cancelled", NULL, objection);
		return false;
	}

	step->job.action->prepare(&step->job, command);
	if (command->wait_ms > 0)
	{
		postpone(step, command->wait_ms, "queued", command->waiting_for, NULL);
		return false;
	}
	if (command->needless == NULL)
	{
		pgf_refuse_log_cleanup(&step->job);
		return true;
	}

	step->verdict =
		(PgfVerdict){.outcome = PGF_OUTCOME_NO_EFFECT, .detail = command->needless};
	call_off(step, "succeeded", &step->verdict, NULL);
	return false;
}

static void
record_submission(const PgfStep *step, const char *remote_id)
{
	pgf_store("SELECT fabric_private.record_submission($1::bigint, $2)", step->id,
			  remote_id);
}

/* Returns false, having queued the job again, if its check no longer holds. */
static bool
commit_intent(PgfStep *step)
{
	bool committed = pgf_field_bool(
		pgf_store_one("SELECT fabric_private.commit_intent($1::bigint,"
					  " $2::bigint, $3::jsonb) AS committed",
					  step->id, pgf_field(step->row, "revision"), step->command.before),
		"committed");

	if (!committed)
		start_over(step);
	return committed;
}

static void
get_ready(PgfStep *step)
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

	step->phase = WARMING_UP;
	if (job->engine->warm_up && (waiting_for = job->engine->warm_up(job)) != NULL)
	{
		postpone(step, poll_delay(step, pgf_field_count(step->row, "started_ms")), NULL,
				 waiting_for, NULL);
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
		step->phase = FOLLOWING;
		record_submission(step, remote_id);
	}
}

/* A submission that never arrived was its companions' too, whose rows are now stale. */
static void
unsend(PgfStep *step)
{
	bool began = pgf_transaction_begin();

	pgf_store("SELECT fabric_private.withdraw_intent(c) FROM "
			  "fabric_private.companions($1::bigint) c",
			  step->id);
	withdraw_intent(step);
	pgf_transaction_end(began);
	step->sequel = PGF_STEP_WAITS;
}

static void
reconcile(PgfStep *step)
{
	const char *remote_id = NULL;

	switch (step->job.engine->search(&step->job, &remote_id))
	{
		case PGF_SEARCH_FOUND:
			record_submission(step, remote_id);
			break;
		case PGF_SEARCH_ABSENT:
			unsend(step);
			break;
		case PGF_SEARCH_OVER:
			conclude_from_log(
				step,
				"the answer to the submission was lost, and the Delta log "
				"shows no effect of it",
				false);
			break;
		case PGF_SEARCH_INCONCLUSIVE:
			postpone(step, poll_delay(step, step->job.submitted_ms), "unknown",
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

static void
follow(PgfStep *step)
{
	const PgfJob *job = &step->job;
	int64 submissions = pgf_field_count(step->row, "submissions");
	PgfRun run = {0};

	job->engine->poll(job, &run);
	switch (run.state)
	{
		case PGF_RUN_ACTIVE:
			if (pgf_field_bool(step->row, "cancel_requested") || is_overdue(step) ||
				(job->action->must_stop && job->action->must_stop(job)))
			{
				job->engine->cancel(job);
				postpone(step, Max(run.poll_after_ms, SHORTEST_POLL_MS), "cancelling",
						 run.message, NULL);
			}
			else
				postpone(step,
						 Max(run.poll_after_ms, poll_delay(step, job->submitted_ms)),
						 NULL, run.message, NULL);
			break;
		case PGF_RUN_SUCCEEDED:
			step->result = run.result;
			verify(step);
			succeed(step);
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
			try_again(step, backoff_delay(submissions), run.message);
			break;
		case PGF_RUN_CANCELLED:
		case PGF_RUN_LOST:
			conclude_from_log(step, run.message, run.state == PGF_RUN_CANCELLED);
			break;
	}
}

static const PgfJson *
json_field(const PgfRecord *row, const char *column)
{
	const char *text = pgf_field(row, column);

	return text ? pgf_parse_json(text, strlen(text), column) : NULL;
}

static void
take_step(void *argument)
{
	PgfStep *step = argument;
	const PgfRecord *row = step->row;
	PgfJob *job = &step->job;

	job->action = pgf_action(pgf_field(row, "action"));
	job->engine = pgf_engine(pgf_field(row, "engine"));
	job->options = json_field(row, "options");
	job->before = json_field(row, "before");
	job->table =
		pgf_table(pgf_stored_server(row, &job->role), pgf_field(row, "schema_name"),
				  pgf_field(row, "relation_name"));

	if (pgf_quota_pause(job->table->server) > 0)
	{
		postpone(step, pgf_quota_pause(job->table->server), NULL,
				 "waiting until Fabric takes more calls", NULL);
		return;
	}

	/* What was sent must be followed to its end, even if the role lost its rights. */
	if (step->phase != FOLLOWING)
		pgf_check_may_act(job->table->server, row, job->role);

	if (job->remote_id != NULL)
		follow(step);
	else if (job->submitted_ms >= 0)
		reconcile(step);
	else
		get_ready(step);
}

/* Returns for how long. */
static int64
defer_capacity(const PgfStep *step)
{
	int64 asked_ms = pgf_quota_pause(step->job.table->server);
	int64 delay_ms = asked_ms > 0 ? asked_ms : DEFERRAL_MS;

	pgf_store(
		"UPDATE fabric_private.job SET was_throttled = true WHERE job_id = $1::bigint"
		" RETURNING fabric_private.defer_capacity(table_id, $2::bigint)",
		step->id, pgf_count_argument(delay_ms));
	return delay_ms;
}

static void
recover(PgfStep *step, const ErrorData *error)
{
	int64 backoff_ms = backoff_delay(pgf_field_count(step->row, "setbacks"));
	const char *text = pgf_error_text(error);
	bool is_ours = pgf_error_is_ours(error);

	/* An error in asking about a command says nothing of the command. */
	if (step->phase == FOLLOWING ||
		(step->phase == SENDING &&
		 (!is_ours || error->sqlerrcode == PGF_ERRCODE_ANSWER_LOST)))
	{
		postpone(step, backoff_ms, step->job.remote_id ? NULL : "unknown", NULL, text);
		return;
	}

	if (step->phase == SENDING)
		withdraw_intent(step);
	if (is_ours && error->sqlerrcode == PGF_ERRCODE_THROTTLED &&
		step->phase != CHECKING)
		backoff_ms = defer_capacity(step);

	/* A job that cannot be checked gives up its lane, and with it any idle session. */
	if (is_ours && !pgf_error_is_transient(error))
		end_without_success(step, "failed", text);
	else
		postpone(step, backoff_ms, step->phase == CHECKING ? "queued" : NULL, NULL,
				 text);
}

static void
hold_up_companions(const PgfStep *step)
{
	pgf_store("SELECT fabric_private.hold_up_companions($1::bigint)", step->id);
}

PgfSequel
pgf_take_step(const PgfRecord *row, PgfStep **taken)
{
	PgfStep *step = *taken = palloc(sizeof(PgfStep));
	const char *obstacle = pgf_field(row, "error");
	const ErrorData *error;

	*step = (PgfStep){.row = row,
					  .id = pgf_field(row, "job_id"),
					  .job = {.id = pgf_field_count(row, "job_id"),
							  .table_id = pgf_field_count(row, "table_id"),
							  .conditional = pgf_field_bool(row, "conditional"),
							  .deadline_ms = pgf_field_count(row, "deadline_ms"),
							  .submitted_ms = pgf_field_count(row, "submitted_ms"),
							  .marker = pgf_field(row, "marker"),
							  .remote_id = pgf_field(row, "remote_id")}};

	step->phase = step->job.submitted_ms >= 0 ? FOLLOWING : CHECKING;
	if (step->phase == CHECKING && is_overdue(step))
		end_without_success(step, "failed",
							psprintf("the job could not start within the server's "
									 "job_timeout%s%s",
									 obstacle ? ": " : "", obstacle ? obstacle : ""));
	else if (pgf_epoch_ms() > step->job.deadline_ms + PGF_FABRIC_LIMITS_MS)
		end_without_success(
			step, "failed",
			"Fabric never told how the job ended, and its limits have passed");
	else if ((error = pgf_worker_try(take_step, step)) != NULL)
		recover(step, error);

	if (step->sequel == PGF_STEP_WAITS)
		hold_up_companions(step);
	return step->sequel;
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
enter_phase(List *steps, Phase phase)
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
	enter_phase(*steps, SENDING);
	remote_id = submit(*steps);
	enter_phase(*steps, FOLLOWING);

	began = pgf_transaction_begin();
	foreach (cell, *steps)
		record_submission(lfirst(cell), remote_id);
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
		recover(lfirst(cell), error);
	hold_up_companions(linitial(steps));
	pgf_transaction_end(began);
}
