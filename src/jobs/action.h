/*
 * action.h
 *	  The interface of actions: the kinds of work that a job can do to a table.
 *
 * An action checks a table and plans the work, an engine carries the plan out, and the
 * action then verifies the result.  Each action in src/actions fills in a PgfAction,
 * and _PG_init() registers it.  Lower layers name an action by its PgfJobKind.
 *
 * Workers call these functions outside any transaction, in a short-lived memory
 * context.
 */
#ifndef PGF_ACTION_H
#define PGF_ACTION_H

#include "jobs/job.h"

/* What an engine is to do.  actions/plan.h defines it. */
typedef struct PgfPlan PgfPlan;

/* The result of checking a table for a job. */
typedef struct PgfCommand
{
	/* If set, nothing is submitted, and the job ends with this as its detail. */
	const char *needless;

	/* If positive, the job goes back to the queue for so long, with this detail. */
	int64 wait_ms;
	const char *waiting_for;

	/* Otherwise, the work. */
	const PgfPlan *plan;

	/*
	 * A JSON object, stored with the job and handed to verify().  The jobs view shows
	 * its "version", "files", "bytes" and "deleted_rows".  NULL if nothing is known.
	 */
	const char *before;
} PgfCommand;

typedef enum PgfOutcome
{
	PGF_OUTCOME_UNVERIFIED,
	PGF_OUTCOME_IMPROVED,
	PGF_OUTCOME_NO_EFFECT
} PgfOutcome;

/* The result of verifying a job. */
typedef struct PgfVerdict
{
	PgfOutcome outcome;
	const char *detail; /* one line for people */
	const char *after;	/* like PgfCommand.before */

	/* If set, the job has failed for this reason, whatever the engine says. */
	const char *failure;

	/* Work that is left undone.  That is a failure if the engine reports success. */
	const char *unfinished;

	/* For a command that can stop halfway: it is known not to have. */
	bool is_complete;

	/* Jobs to queue when this one is recorded as succeeded: a list of PgfRequest. */
	List *next;
} PgfVerdict;

struct PgfAction
{
	PgfJobKind kind;
	const char *name; /* jobs.action */

	/*
	 * Rechecks the table and plans the work.  Called before compute is started, and
	 * again just before each submission.  An error fails the job, unless it is
	 * transient.
	 */
	void (*prepare)(const PgfJob *job, PgfCommand *command);

	/*
	 * Judges from the log what a command did.  "result" is the engine's, with UTF-8
	 * strings, or NULL.  An error leaves the job unverified.
	 */
	void (*verify)(const PgfJob *job, const PgfJson *result, PgfVerdict *verdict);

	/* Asked at each poll of an active command: is it to be cancelled?  May be NULL. */
	bool (*must_stop)(const PgfJob *job);

	/*
	 * Asked in the transaction that commits the intent: does prepare()'s check still
	 * hold?  If not, the job is checked again.  Must not ask Fabric.  May be NULL.
	 */
	bool (*is_still_safe)(const PgfCommand *command);
};

extern void pgf_register_action(const PgfAction *action);

extern const PgfAction *pgf_action_of(PgfJobKind kind);

/* The action that a job's row names.  Throws if there is none. */
extern const PgfAction *pgf_action(const char *name);

#endif
