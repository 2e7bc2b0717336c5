/*
 * target.h
 *	  The table that an optimize, purge or checkpoint is about to be run on.
 *
 * Results last as long as the current memory context.  Everything can throw.
 */
#ifndef PGF_TARGET_H
#define PGF_TARGET_H

#include "delta/damage/damage.h"
#include "jobs/action.h"
#include "planner/rewrite_plan.h"
#include "planner/rewrite_risk.h"

typedef struct PgfTarget
{
	const PgfTable *table;

	/* Either the log was read, or this is why not and the rest is unset. */
	ErrorData *log_error;
	PgfLayout *layout;
	int64 checkpoint_version; /* or -1 */
	const PgfDamage *damage;
	PgfRewriteRisk risk; /* whether accepted or not */
} PgfTarget;

/*
 * Reads the log, and refuses a table that is never maintained, impossible options, a
 * table_id that is no longer the table's, or a wrong checkpoint.  A log that cannot be
 * read is an error, unless that risk was accepted and the options have no table_id,
 * which would show that it could be read before.
 */
extern PgfTarget pgf_target(const PgfTable *table, const PgfRemedyOptions *options,
							bool find_zordered);

/*
 * Refuses what only a rewrite must not meet.  Returns whether a dataflow writes the
 * table, in which case a user is to be warned, and a policy is to leave it alone.
 */
extern bool pgf_check_rewrite(const PgfTarget *target);

/* Like pgf_ineligible_reason(), where the log, or all of OneLake, is out of reach. */
extern const char *pgf_ineligible_reason_without_log(const PgfTable *table);

/* For PgfCommand.before: the usual figures, "checkpoint" and "vordered"; or NULL. */
extern const char *pgf_target_json(const PgfTarget *target);

/* Opens the log once a job has run, and sets the verdict's "after". */
extern PgfTableLog *pgf_target_after(const PgfJob *job, PgfVerdict *verdict);

#endif
