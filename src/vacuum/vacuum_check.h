/*
 * vacuum_check.h
 *	  What one vacuum would delete, and whether it may.
 *
 * Everything lasts as long as the current memory context, can throw, and needs no
 * transaction.
 */
#ifndef PGF_VACUUM_CHECK_H
#define PGF_VACUUM_CHECK_H

#include "delta/vacuum/vacuum.h"
#include "jobs/job.h"
#include "table/blocker.h"
#include "table/table_log.h"
#include "vacuum/vacuum_timing.h"

/* All zeros is a full vacuum at the table's own retention. */
typedef struct PgfVacuumOptions
{
	bool has_retain;
	int64 retain_hours;
	bool lite;
	const char *inventory;
	const char *path_like;
	bool force;
} PgfVacuumOptions;

typedef struct PgfVacuum
{
	const PgfTable *table;
	PgfTableLog *log;
	PgfVacuumOptions options;
	const PgfEngine *engine; /* that would run it; the preferred one unless changed */
	const char *location;	 /* in UTF-8 */
	int64 table_retention_ms;
	int64 retention_ms;

	PgfVacuumSurvey *survey; /* NULL until pgf_vacuum_look() */

	/* With a proof. */
	const PgfJob *job; /* that is about to be submitted; NULL for a forecast */
	PgfVacuumTiming timing;

	/* Set with the blockers. */
	bool is_held; /* by a hold or a clone */
	bool has_clones;
} PgfVacuum;

/* Reads the options that actions/vacuum.h describes. */
extern PgfVacuumOptions pgf_vacuum_options(const PgfJob *job);

/* Refuses a retention longer than the table's, which no engine can keep. */
extern PgfVacuum *pgf_vacuum_open(PgfTableLog *log, const PgfVacuumOptions *options);

/* Finds the files. */
extern void pgf_vacuum_look(PgfVacuum *vacuum);

/* The same, with a proof for this job; if NULL, for one that started now. */
extern void pgf_vacuum_prove(PgfVacuum *vacuum, const PgfJob *job);

/* Counts the files that are not spared.  The bytes are -1 if any size is unknown. */
extern int64 pgf_vacuum_total(const PgfVacuum *vacuum, int64 *bytes);

/*
 * Finds the damage that stops a vacuum.  If a file that the snapshot does not name
 * could be the only copy of live rows, none of the files is listed for deletion.
 */
extern List *pgf_vacuum_damage(PgfVacuum *vacuum);

/* The PgfBlockers to it, as this role finds them.  Needs a proof. */
extern List *pgf_vacuum_blockers(PgfVacuum *vacuum, Oid role);

#endif
