/*
 * changed_rows.c
 *	  Fails a rewrite that changed the number of live rows, and keeps the way back open.
 */
#include "postgres.h"

#include "actions/changed_rows.h"
#include "delta/damage/row_change.h"
#include "pg/text.h"
#include "pg/try.h"
#include "vacuum/holds.h"

typedef struct Commit
{
	const PgfJob *job;
	PgfTableLog *log;
	int64 version;
	PgfRowChange change;
	int64 hold_id; /* of the version before */
} Commit;

static bool
count_step(const PgfTableLog *log, void *arg, PgfReadError *error)
{
	Commit *commit = arg;

	return pgf_delta_row_change(log->log, commit->version, &commit->change, error);
}

static void
hold_version_before(void *arg)
{
	Commit *commit = arg;

	commit->hold_id = pgf_store_hold(
		commit->log, commit->job->role,
		psprintf("undoing job " INT64_FORMAT, commit->job->id), commit->version - 1);
}

static const char *
describe_change(const Commit *commit)
{
	const PgfRowChange *change = &commit->change;

	return psprintf(
		"job " INT64_FORMAT " %s %s%s in version " INT64_FORMAT
		", though a rewrite must change none. In Spark, RESTORE the table TO "
		"VERSION AS OF " INT64_FORMAT ", and repeat any later writes",
		commit->job->id, change->rows < 0 ? "lost" : "added",
		change->uncounted_added + change->uncounted_removed > 0 ? "at least " : "",
		pgf_counted(change->rows < 0 ? -change->rows : change->rows, "row"),
		commit->version, commit->version - 1);
}

/* Returns the job's error.  That the hold fails must not hide the loss. */
static const char *
raise_alarm(Commit *commit)
{
	const char *message = describe_change(commit);
	ErrorData *error = pgf_try(hold_version_before, commit);

	if (error != NULL)
		return psprintf("%s. That version could not be held: %s", message,
						error->message);
	message =
		psprintf("%s. That version is held until fabric.release_hold(" INT64_FORMAT ")",
				 message, commit->hold_id);
	pgf_store("SELECT fabric_private.record_changed_rows($1::bigint, $2)",
			  pgf_count_argument(commit->hold_id), message);
	return message;
}

void
pgf_verify_rows(const PgfJob *job, PgfTableLog *log, List *versions,
				PgfVerdict *verdict)
{
	int64 uncounted = 0;
	ListCell *cell;

	foreach (cell, versions)
	{
		Commit commit = {job, log, *(const int64 *) lfirst(cell)};

		pgf_table_log_run(log, count_step, &commit);
		if (pgf_rows_changed(&commit.change))
		{
			verdict->failure = raise_alarm(&commit);
			return;
		}
		uncounted += commit.change.uncounted_added + commit.change.uncounted_removed;
	}
	if (uncounted > 0)
		verdict->detail =
			psprintf("%s; the row counts could not be compared, for want of "
					 "statistics in %s",
					 verdict->detail, pgf_counted(uncounted, "file"));
}
