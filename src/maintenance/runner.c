/*
 * runner.c
 *	  The worker that starts jobs, and has each live one take its next step.
 *
 * All that matters is in rows, so a new runner simply carries on where another died.
 */
#include "postgres.h"

#include "maintenance/session.h"
#include "maintenance/step.h"
#include "maintenance/worker.h"

/* What Fabric tells the first of them holds for all, so the others need not ask. */
static void
advance_companions(void *rows)
{
	List *ready = NIL;
	ListCell *cell;

	foreach (cell, (List *) rows)
	{
		PgfStep *step;
		PgfSequel sequel = pgf_take_step(lfirst(cell), &step);

		if (sequel == PGF_STEP_WAITS)
			return;
		if (sequel == PGF_STEP_READY)
			ready = lappend(ready, step);
	}
	if (ready != NIL)
		pgf_send(ready);
}

/* A list for each set of companions.  A row that a user has locked is left for later.
 */
static List *
due_jobs(void)
{
	List *sets = NIL;
	const char *company = "";
	ListCell *cell;
	List *rows = pgf_store("SELECT d.* FROM fabric_private.due_job d"
						   " JOIN fabric_private.job j USING (job_id)"
						   " ORDER BY company, d.cancel_requested DESC, job_id"
						   " FOR NO KEY UPDATE OF j SKIP LOCKED");

	foreach (cell, rows)
	{
		const PgfRecord *row = lfirst(cell);

		if (strcmp(pgf_field(row, "company"), company) != 0)
			sets = lappend(sets, NIL);
		company = pgf_field(row, "company");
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
		ErrorData *error = pgf_worker_try(advance_companions, lfirst(cell));

		pgf_worker_log(error);
		advanced |= error == NULL;
	}

	/* A job that ended may have freed a lane or a session. */
	if (advanced)
		return 0;
	return pgf_field_count(
		pgf_store_one("SELECT fabric_private.runner_wait_ms() AS wait_ms"), "wait_ms");
}
