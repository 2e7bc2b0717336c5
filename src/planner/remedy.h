/*
 * remedy.h
 *	  Choosing the cheapest command that cures a table's anomalies.
 *
 * Fill in a PgfDiagnosis from a scanned layout, and call pgf_choose_remedy().  The
 * remedy has an action to queue, or else only advice.  The other functions let findings
 * use the same rules and wording.
 *
 * Nothing here reads storage.  Results are palloc'd, and every function can throw.
 */
#ifndef PGF_REMEDY_H
#define PGF_REMEDY_H

#include "health/health.h"
#include "jobs/job.h"
#include "planner/rewrite_plan.h"

/* All that is known of a table. */
typedef struct PgfDiagnosis
{
	const PgfTable *table;
	const PgfThresholds *thresholds;
	PgfDeltaHealth figures; /* the log's */
	int verdict;			/* the worst anomaly, by the log or endpoint */
	PgfLayout *layout;		/* scanned */
	const char *no_rewrite; /* why no file may be rewritten, or NULL */
} PgfDiagnosis;

typedef struct PgfRemedy
{
	const PgfAction *action; /* NULL if nothing would help */
	PgfRemedyOptions options;
	PgfRewritePlan plan; /* zeroes unless it rewrites files */
	const char *reason;	 /* with advice, if there is no action */
} PgfRemedy;

extern PgfRemedy pgf_choose_remedy(const PgfDiagnosis *diagnosis,
								   const PgfRemedyOptions *options);

/*
 * Chooses OPTIMIZE or REORG to purge deleted rows.  The action is NULL if neither can.
 */
extern PgfRemedy pgf_deleted_rows_remedy(const PgfDiagnosis *diagnosis,
										 const PgfRemedyOptions *options);

/* Would the table's files be too small even with only one in each partition? */
extern bool pgf_is_over_partitioned(const PgfDiagnosis *diagnosis);

extern int64 pgf_count_small_files(const PgfFileGroup *partition,
								   const PgfThresholds *thresholds);

/* Lowercase clauses, for reasons and findings. */
extern const char *pgf_describe_compaction(const PgfDiagnosis *diagnosis,
										   const PgfRewritePlan *plan);
extern const char *pgf_describe_deleted_rows(const PgfFileTotals *totals);
extern const char *pgf_describe_partitioning(const PgfLayout *layout);

/* Explains why small files are left alone.  "plan" is that of a plain OPTIMIZE. */
extern const char *pgf_small_files_advice(const PgfDiagnosis *diagnosis,
										  const PgfRewritePlan *plan);

#endif
