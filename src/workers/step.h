/*
 * step.h
 *	  One step of a live job through the states of src/sql/schema/30_jobs.sql.
 *
 * A step is short, and leaves all that matters in the job's row.  No transaction is
 * open while it talks to Fabric.  Everything here is for the runner, and can throw.
 */
#ifndef PGF_STEP_H
#define PGF_STEP_H

#include "jobs/action.h"
#include "pg/errors.h"
#include "pg/wait.h"

#define PGF_SHORTEST_POLL_MS 250

/* How far a step had come, which decides what an error in it means. */
typedef enum PgfPhase
{
	PGF_CHECKING,
	PGF_WARMING_UP,
	PGF_SENDING,
	PGF_FOLLOWING
} PgfPhase;

typedef enum PgfSequel
{
	PGF_STEP_DONE,
	PGF_STEP_READY, /* its command is for pgf_send() */
	PGF_STEP_WAITS	/* for something that holds up its batch peers too */
} PgfSequel;

typedef struct PgfStep
{
	const PgfRecord *row; /* of fabric_private.due_job */
	const char *id;
	PgfPhase phase;
	PgfSequel sequel;
	PgfJob job;
	PgfCommand command;
	const PgfJson *result;
	PgfVerdict verdict;
} PgfStep;

static inline bool
pgf_is_overdue(const PgfStep *step)
{
	return pgf_epoch_ms() > step->job.deadline_ms;
}

/* In sending.c */

/* Checks the table and gets compute for it. */
extern void pgf_get_ready(PgfStep *step);

/* Sends the commands of batch peers that are ready, and records any failure. */
extern void pgf_send(List *steps);

/* In following.c */

/* Looks for a submission whose answer was lost. */
extern void pgf_reconcile(PgfStep *step);

/* Polls the command, and ends the job if that has ended. */
extern void pgf_follow(PgfStep *step);

/* In step.c */

extern int64 pgf_poll_delay(const PgfStep *step, int64 since_ms);
extern int64 pgf_backoff_delay(int64 attempts);

/* Schedules the next step.  A NULL state or detail stays as it is. */
extern void pgf_postpone(PgfStep *step, int64 delay_ms, const char *state,
						 const char *detail, const char *error);

/* Has the job's batch peers wait as long as it does, and for the same reason. */
extern void pgf_postpone_batch_peers(const PgfStep *step);

extern void pgf_record_submission(const PgfStep *step, const char *remote_id);

/* For a command that is known not to have arrived, or not to have run. */
extern void pgf_withdraw_intent(const PgfStep *step);

/* Also queues the verdict's followers, and has the sweeper check the table again. */
extern void pgf_end_job(const PgfStep *step, const char *state, PgfVerdict *verdict,
						const char *error);

/* Postpones or fails the job, as an error in the step's phase calls for. */
extern void pgf_recover(PgfStep *step, const ErrorData *error);

#endif
