/*
 * vacuum_check.h
 *	  What one vacuum would delete, and whether it may.
 *
 * Everything lasts as long as the current memory context, can throw, and needs no
 * transaction.
 */
#ifndef PGF_VACUUM_CHECK_H
#define PGF_VACUUM_CHECK_H

#include "delta/vacuum.h"
#include "fabric/table_log.h"
#include "maintenance/vacuum.h"
#include "maintenance/vacuum_timing.h"

typedef struct PgfVacuum
{
	const PgfTable *table;
	PgfTableLog *log;
	PgfVacuumOptions options;
	const char *location; /* in UTF-8 */
	int64 table_retention_ms;
	int64 retention_ms;

	PgfVacuumSurvey *survey; /* NULL until pgf_vacuum_look() */

	/* With a proof. */
	const PgfJob *job; /* that is about to be submitted; NULL for a forecast */
	PgfVacuumTiming timing;
	bool is_held; /* by a hold or a clone; set with the obstacles */
} PgfVacuum;

/* Refuses a retention longer than the table's, which no engine can keep. */
extern PgfVacuum *pgf_vacuum_open(PgfTableLog *log, const PgfVacuumOptions *options);

/* Finds the files. */
extern void pgf_vacuum_look(PgfVacuum *vacuum);

/* The same, with a proof for this job; if NULL, for one that started now. */
extern void pgf_vacuum_prove(PgfVacuum *vacuum, const PgfJob *job);

/* Counts the files that are not spared.  The bytes are -1 if any size is unknown. */
extern int64 pgf_vacuum_total(const PgfVacuum *vacuum, int64 *bytes);

/* Something that force does not lift. */
typedef struct PgfObstacle
{
	int sqlstate;
	const char *cause; /* a lowercase clause */
	const char *hint;
} PgfObstacle;

extern List *pgf_add_obstacle(List *obstacles, int sqlstate, const char *cause,
							  const char *hint);

/* The PgfObstacle of a table that is not ours to maintain, in a list; or NIL. */
extern List *pgf_ownership_obstacles(PgfTableLog *log);

/* All other PgfObstacles, as this role finds them.  Needs a proof. */
extern List *pgf_vacuum_obstacles(PgfVacuum *vacuum, Oid role);

/* Those that holds and shallow clones put up, for the function above. */
extern List *pgf_hold_obstacles(PgfVacuum *vacuum);
extern List *pgf_clone_obstacles(PgfVacuum *vacuum, Oid role);

/* Raises the first, if there is any, as "cannot VERB table". */
extern void pgf_refuse(const char *verb, const PgfTable *table, List *obstacles);

/* Raises an error unless force is given, and the role may give it. */
extern void pgf_require_force(const char *verb, const PgfTable *table, Oid role,
							  bool force, const char *cause);

/* The table's periods, in milliseconds. */
extern int64 pgf_file_retention(PgfTableLog *log);
extern int64 pgf_log_retention(PgfTableLog *log);

/* "7 days", "36 hours", "90 seconds": as a message says it, and as Spark reads it. */
extern char *pgf_format_period(int64 milliseconds);

#endif
