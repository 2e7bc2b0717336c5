/*
 * runner.c
 *	  The worker that starts jobs, and has each live one take its next step.
 *
 * All that matters is in rows, so a new runner simply carries on where another died.
 */
#include "postgres.h"

#include "engines/session.h"
#include "fabric/rest/item_jobs.h"
#include "fabric/rest/quota.h"
#include "fabric/rest/rest.h"
#include "jobs/engine.h"
#include "jobs/worker.h"
#include "workers/step.h"

static const PgfJson *
json_field(const PgfRecord *row, const char *column)
{
	const char *text = pgf_field(row, column);

	return text ? pgf_parse_json(text, strlen(text), column) : NULL;
}

static void
act_on_state(void *argument)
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

	/* Stopping halfway through a batch would spend the quota and send nothing. */
	if (job->batch_group->ready_job_id == 0 && pgf_quota_pause(job->table->server) > 0)
	{
		pgf_postpone(step, pgf_quota_pause(job->table->server), NULL,
					 "waiting until Fabric takes more calls", NULL);
		return;
	}

	/* What was sent must be followed to its end, even if the role lost its rights. */
	if (step->phase != PGF_FOLLOWING)
		pgf_check_may_act(job->table->server, row, job->role);

	if (job->remote_id != NULL)
		pgf_follow(step);
	else if (job->submitted_ms >= 0)
		pgf_reconcile(step);
	else
		pgf_get_ready(step);
}

static PgfStep *
take_step(const PgfRecord *row, PgfBatchGroup *batch_group)
{
	PgfStep *step = palloc(sizeof(PgfStep));
	const char *blocker = pgf_field(row, "error");
	const ErrorData *error;

	*step = (PgfStep){.row = row,
					  .id = pgf_field(row, "job_id"),
					  .job = {.id = pgf_field_count(row, "job_id"),
							  .table_id = pgf_field_count(row, "table_id"),
							  .conditional = pgf_field_bool(row, "conditional"),
							  .batch_group = batch_group,
							  .deadline_ms = pgf_field_count(row, "deadline_ms"),
							  .submitted_ms = pgf_field_count(row, "submitted_ms"),
							  .marker = pgf_field(row, "marker"),
							  .remote_id = pgf_field(row, "remote_id")}};

	step->phase = step->job.submitted_ms >= 0 ? PGF_FOLLOWING : PGF_CHECKING;
	if (step->phase == PGF_CHECKING && pgf_is_overdue(step))
		pgf_end_job(step, "failed", NULL,
					psprintf("the job could not start within the server's "
							 "job_timeout%s%s",
							 blocker ? ": " : "", blocker ? blocker : ""));
	else if (pgf_epoch_ms() > step->job.deadline_ms + PGF_FABRIC_LIMITS_MS)
		pgf_end_job(step, "failed", NULL,
					"Fabric never told how the job ended, and its limits have passed");
	else if ((error = pgf_worker_try(act_on_state, step)) != NULL)
		pgf_recover(step, error);

	if (step->sequel == PGF_STEP_WAITS)
		pgf_postpone_batch_peers(step);
	return step;
}

/* What Fabric tells the first of them holds for all, so the others need not ask. */
static void
advance_batch_peers(void *rows)
{
	PgfBatchGroup batch_group = {0};
	List *ready = NIL;
	ListCell *cell;

	foreach (cell, (List *) rows)
	{
		PgfStep *step = take_step(lfirst(cell), &batch_group);

		if (step->sequel == PGF_STEP_WAITS)
			return;
		if (step->sequel == PGF_STEP_READY)
			ready = lappend(ready, step);
	}
	if (ready != NIL)
		pgf_send(ready);
}

/* A list for each set of batch peers.  A row that a user has locked has to wait. */
static List *
due_jobs(void)
{
	List *sets = NIL;
	const char *batch_group = "";
	ListCell *cell;
	List *rows = pgf_store("SELECT d.* FROM fabric_private.due_job d"
						   " JOIN fabric_private.job j USING (job_id)"
						   " ORDER BY batch_group, d.cancel_requested DESC, job_id"
						   " FOR NO KEY UPDATE OF j SKIP LOCKED");

	foreach (cell, rows)
	{
		const PgfRecord *row = lfirst(cell);

		if (sets == NIL || strcmp(pgf_field(row, "batch_group"), batch_group) != 0)
			sets = lappend(sets, NIL);
		batch_group = pgf_field(row, "batch_group");
		llast(sets) = lappend(llast(sets), lfirst(cell));
	}
	return sets;
}

int64
pgf_runner_turn(void)
{
	bool advanced = false;
	List *sets;
	ListCell *cell;

	/* In this order, so that users come first, and a session passes from job to job. */
	pgf_store("SELECT fabric_private.claim_jobs()");
	pgf_store("SELECT fabric_private.claim_jobs() WHERE fabric_private.dispatch()");
	pgf_close_idle_sessions();

	sets = due_jobs();
	foreach (cell, sets)
	{
		ErrorData *error = pgf_worker_try(advance_batch_peers, lfirst(cell));

		pgf_worker_log(error);
		advanced |= error == NULL;
	}

	/* A job that ended may have freed a serial queue or a session. */
	if (advanced)
		return 0;
	return pgf_field_count(
		pgf_store_one("SELECT fabric_private.runner_wait_ms() AS wait_ms"), "wait_ms");
}
