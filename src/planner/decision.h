/*
 * decision.h
 *	  Whether a table is worth Spark's time, and for which command.
 *
 * Nothing here writes or needs a transaction.  Results are palloc'd, and all but
 * pgf_check_read() can throw.
 */
#ifndef PGF_DECISION_H
#define PGF_DECISION_H

#include "health/prefetch.h"
#include "jobs/job.h"

typedef enum PgfDecisionKind
{
	PGF_DECISION_ACT,
	PGF_DECISION_HEALTHY,
	PGF_DECISION_SKIPPED,
	PGF_DECISION_DAMAGED /* this can end without any change to the log */
} PgfDecisionKind;

typedef struct PgfDecision
{
	PgfDecisionKind kind;

	/* Always has the reason.  To act, set its role and pass it to pgf_enqueue(). */
	PgfRequest request;

	PgfHealth health; /* the verdict that counted */

	/* The request's predicted effect on the table; -1 if the log could not be read. */
	int64 files_before;
	int64 files_after;
	int64 bytes_to_rewrite;
	int64 rows_to_purge;
} PgfDecision;

/*
 * The one decision behind maybe_optimize() and the sweeper, here for a user who asks.
 *  "options" are the first
 * three of remedy_options.h, or NULL.  With thresholds, the log is judged by them; with
 * NULL, the server's health_source gives the verdict.  A table that cannot be checked
 * is an error, and so are options that its log shows to be impossible.
 */
extern PgfDecision pgf_decide(const PgfTable *table, const char *options,
							  const PgfThresholds *thresholds);

/* The same for a policy, in three steps.  The second can run for many tables at once.
 */
typedef struct PgfCheck PgfCheck;

/* Reads nothing.  The check lasts as long as the current memory context. */
extern PgfCheck *pgf_check_begin(const PgfTable *table, const char *options,
								 const PgfThresholds *thresholds);

/* Spares it the commits up to a checkpoint in which an earlier check found no damage.
 */
extern void pgf_check_trust_checkpoint(PgfCheck *check, int64 version);

/* Is the endpoint its judge, so that its table belongs in a prefetch? */
extern bool pgf_check_asks_endpoint(const PgfCheck *check);

/*
 * Takes all that the decision needs from the latest snapshot, which may then be closed.
 * Calls nothing in PostgreSQL, so it suits a callback of pgf_read_tables().
 */
extern bool pgf_check_read(PgfCheck *check, PgfDeltaSnapshot *snapshot,
						   PgfReadError *error);

/* Did that find an anomaly, so that a remedy may follow?  Does not call PostgreSQL. */
extern bool pgf_check_found_anomaly(const PgfCheck *check);

/*
 * Asks the endpoint if it is the judge, and decides.  "log_error" is why the log could
 * not be read, or NULL.  Goes back to storage only for a table that is to be acted on,
 * or in which the endpoint alone finds fault.  The prefetch may be NULL.
 */
extern PgfDecision pgf_check_conclude(PgfCheck *check, ErrorData *log_error,
									  PgfHealthPrefetch *prefetch);

#endif
