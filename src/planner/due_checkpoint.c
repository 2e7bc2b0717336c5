/*
 * due_checkpoint.c
 *	  The checkpoint that falls to us after a native commit.
 */
#include "postgres.h"

#include "delta/write/checkpointer.h"
#include "jobs/stoppable.h"
#include "pg/try.h"
#include "pg/wait.h"
#include "planner/damage.h"
#include "planner/due_checkpoint.h"

typedef struct Due
{
	const PgfJob *job;
	int64 version;
	int64 now_ms;
	bool was_stopped;
} Due;

static bool
write_version(const PgfTableLog *log, void *argument, PgfReadError *error)
{
	const Due *due = argument;
	PgfDeltaSnapshot *snapshot = pgf_delta_snapshot_open(log->log, due->version, error);
	PgfCheckpointResult result;
	bool succeeded =
		snapshot != NULL && pgf_write_checkpoint(snapshot, due->now_ms, &result, error);

	pgf_delta_snapshot_close(snapshot);
	return succeeded;
}

static void
check_and_write(void *argument)
{
	Due *due = argument;
	PgfTableLog *log = pgf_table_log_open_writable(due->job->table);

	pgf_refuse("checkpoint", log->table,
			   pgf_checkpoint_blockers(pgf_find_checkpoint_damage(log)));
	due->was_stopped =
		!pgf_run_stoppable(due->job, "writing a checkpoint", log, write_version, due);
	pgf_table_log_close(log);
}

const char *
pgf_write_due_checkpoint(const PgfJob *job, int64 version)
{
	Due due = {job, version, pgf_epoch_ms()};
	const ErrorData *error = pgf_try(check_and_write, &due);

	if (error == NULL && !due.was_stopped)
		return psprintf("wrote the checkpoint of version " INT64_FORMAT, version);
	return psprintf("the checkpoint of version " INT64_FORMAT " was not written: %s",
					version, error ? error->message : "the job was stopped");
}
