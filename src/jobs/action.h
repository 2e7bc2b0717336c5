/*
 * action.h
 *	  What a job can do to a table: how each kind is checked, written and verified.
 *
 * The runner calls these outside any transaction, in a memory context of the moment.
 */
#ifndef PGF_ACTION_H
#define PGF_ACTION_H

#include "jobs/job.h"

typedef struct PgfCommand
{
	/* If set, nothing is submitted, and the job ends with this as its detail. */
	const char *needless;

	/* If positive, the job goes back to the queue for so long, with this detail. */
	int64 wait_ms;
	const char *waiting_for;

	/* PySpark, as PgfScript.code describes. */
	const char *script;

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
	const char *name; /* jobs.action */

	/*
	 * Rechecks the table and writes the command.  Called before compute is started, and
	 * again just before each submission.  An error fails the job, unless it is
	 * transient.
	 */
	void (*prepare)(const PgfJob *job, PgfCommand *command);

	/*
	 * Judges from the log what a command did.  "result" is the script's, with UTF-8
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

/* Each action is declared here and listed in action.c. */
extern const PgfAction pgf_optimize_action;
extern const PgfAction pgf_purge_action;
extern const PgfAction pgf_checkpoint_action;
extern const PgfAction pgf_analyze_action;
extern const PgfAction pgf_recompute_statistics_action;
extern const PgfAction pgf_vacuum_action;
extern const PgfAction pgf_set_properties_action;

extern const PgfAction *pgf_action(const char *name);

#endif
