/*
 * rewrite_plan.h
 *	  One OPTIMIZE or REORG: which partitions it covers, and what it would do to them.
 *
 * Results are palloc'd.  Everything can throw, and needs no transaction.
 */
#ifndef PGF_REWRITE_PLAN_H
#define PGF_REWRITE_PLAN_H

#include "delta/analysis/prediction.h"
#include "planner/remedy_options.h"
#include "table/table_log.h"

/* What a thrifty plan would rewrite to save one file, unless its options say more. */
#define PGF_BYTES_PER_FILE (INT64CONST(64) << 20)

/* Saving this many files is worth a Spark session, however large the table. */
#define PGF_MANY_FILES_SAVED 50

typedef struct PgfRewritePlan
{
	PgfRewriteMode mode;
	const PgfPartitionFilter *filter; /* for the command */
	PgfFileTotals scope;			  /* the files that the options cover */
	PgfRewrite rewrite;
} PgfRewritePlan;

/* An empty layout that is freed with the current memory context. */
extern PgfLayout *pgf_new_layout(void);

/* Scans the latest snapshot, and finds what is Z-ordered by these columns, if any. */
extern PgfLayout *pgf_read_layout(PgfTableLog *log, PgfDeltaNames zorder_by);

/* The kind of OPTIMIZE that the options ask for. */
extern PgfRewriteMode pgf_optimize_mode(const PgfRemedyOptions *options);

/* The command as asked for. */
extern PgfRewritePlan pgf_plan(const PgfTable *table, const PgfLayout *layout,
							   const PgfRemedyOptions *options, PgfRewriteMode mode);

/* The same, without the partitions in which it would gain too little for its cost. */
extern PgfRewritePlan pgf_thrifty_plan(const PgfTable *table, const PgfLayout *layout,
									   const PgfRemedyOptions *options,
									   PgfRewriteMode mode);

/* The bytes that a rewrite costs, less what the files that it saves are worth. */
extern double pgf_net_cost(const PgfRewrite *rewrite, const PgfRemedyOptions *options);

/* Does it save enough files to be worth a Spark session? */
extern bool pgf_plan_compacts(const PgfRewritePlan *plan);

#endif
