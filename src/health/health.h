/*
 * health.h
 *	  A table's health, from the SQL endpoint or from its log.
 *
 * Whatever reads can throw, and needs no transaction.
 */
#ifndef PGF_HEALTH_H
#define PGF_HEALTH_H

#include "datatype/timestamp.h"

#include "delta/analysis/health.h"
#include "table/eligibility.h"

/* The codes of sys.sp_get_table_health_metrics.  The lowest that applies is given. */
typedef enum PgfAnomaly
{
	PGF_ANOMALY_NONE,
	PGF_ANOMALY_STATISTICS,
	PGF_ANOMALY_DELETED_ROWS,
	PGF_ANOMALY_SMALL_FILES,
	PGF_ANOMALY_CHECKPOINT
} PgfAnomaly;

/* Ours, since Microsoft publishes none.  docs/health.md explains them. */
typedef struct PgfThresholds
{
	double deleted_share; /* more than this share of the rows is many */

	/* A file is small if it is below both. */
	int64 small_file_bytes;
	int64 small_file_rows;
	int64 many_files; /* fewer files than this are never too many */

	/* A table below both is too tiny for its small files to matter. */
	int64 tiny_table_bytes;
	int64 tiny_table_rows;

	int64 checkpoint_commits; /* more commits than this need a checkpoint */
} PgfThresholds;

extern const PgfThresholds pgf_default_thresholds;

typedef struct PgfHealth
{
	PgfHealthSource source; /* who answered, which need not be who was asked */
	int anomaly_type;		/* a PgfAnomaly, unless the endpoint has a new code */
	const char *anomaly;
	TimestampTz checked_at;

	/* The endpoint knows no commits_since_checkpoint or files_without_statistics. */
	PgfDeltaHealth figures;
} PgfHealth;

/* Does this anomaly apply, be it the worst or not? */
extern bool pgf_has_anomaly(const PgfDeltaHealth *figures,
							const PgfThresholds *thresholds, PgfAnomaly anomaly);

/* The verdict on the log's figures. */
extern PgfHealth pgf_judge(const PgfDeltaHealth *figures,
						   const PgfThresholds *thresholds);

/* Scans the latest snapshot of an open log, and judges it. */
extern PgfHealth pgf_log_health(PgfTableLog *log, const PgfThresholds *thresholds);

/* A PgfTableReader whose state is a PgfDeltaHealth.  Does not throw. */
extern bool pgf_read_figures(PgfStorage *storage, void *figures, PgfReadError *error);

/*
 * Asks the source, or the server's health_source if that is NULL.  The log answers, by
 * the default thresholds, for a folder and where the endpoint lacks the procedure.
 */
extern PgfHealth pgf_table_health(const PgfTable *table, const PgfHealthSource *source);

/*
 * The health of every table of a server, or in a folder if that is NULL: a list of
 * PgfListedTable, each with a PgfHealth as its state or with an error.
 */
extern List *pgf_lakehouse_health(const PgfServer *server, const char *folder,
								  const PgfHealthSource *source);

#endif
