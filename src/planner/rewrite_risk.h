/*
 * rewrite_risk.h
 *	  Why a table with no known damage may still be unsafe to rewrite.
 *
 * Its owner can accept a risk with allow_rewrites().  That covers the risk that the
 * table showed then, so one that arises later stops rewrites again.  Results are
 * palloc'd.  All but pgf_read_risk() can throw, and nothing needs a transaction.
 */
#ifndef PGF_REWRITE_RISK_H
#define PGF_REWRITE_RISK_H

#include "delta/analysis/layout.h"
#include "table/blocker.h"
#include "table/table_log.h"

typedef enum PgfRewriteRisk
{
	PGF_RISK_NONE,
	PGF_RISK_DATAFLOW,	  /* Dataflow Gen2 writes it: policies advise, and calls warn */
	PGF_RISK_INCREMENTAL, /* and refreshes it incrementally: nothing rewrites it */
	PGF_RISK_UNREAD_LOG	  /* it can be checked neither before nor after: likewise */
} PgfRewriteRisk;

/* What a log shows, given its scanned layout.  Calls nothing in PostgreSQL. */
extern bool pgf_read_risk(PgfDeltaLog *log, const PgfLayout *layout,
						  PgfRewriteRisk *risk, PgfReadError *error);

/* The same as a step of its own. */
extern PgfRewriteRisk pgf_find_risk(PgfTableLog *log, const PgfLayout *layout);

/* Does this error in reading a log mean PGF_RISK_UNREAD_LOG?  No other can be accepted.
 */
extern bool pgf_log_is_closed_to_us(const ErrorData *error);

/* The risk, or PGF_RISK_NONE if it was accepted.  The layout is NULL without a log. */
extern PgfRewriteRisk pgf_unaccepted_risk(const PgfTable *table,
										  const PgfLayout *layout, PgfRewriteRisk risk);

/* Any risk but PGF_RISK_NONE, as the kind of a finding and in words. */
extern const char *pgf_risk_name(PgfRewriteRisk risk);
extern PgfBlocker *pgf_risk_blocker(PgfRewriteRisk risk);

/* Tells a user who asks for a rewrite of PGF_RISK_DATAFLOW. */
extern void pgf_warn_of_dataflow(const PgfTable *table);

/* Accepts the table's present risk, or withdraws that.  Returns what follows. */
extern const char *pgf_allow_rewrites(const PgfTable *table, bool allow);

#endif
