/*
 * vacuum_watch.h
 *	  Keeps an exact survey true while other writers go on committing.
 *
 * A RESTORE can add files again that the survey has listed for deletion.  So whoever
 * deletes them shows each new commit to pgf_vacuum_watch(), which spares every listed
 * file that the commit names.  Nothing throws.
 */
#ifndef PGF_DELTA_VACUUM_WATCH_H
#define PGF_DELTA_VACUUM_WATCH_H

#include "delta/vacuum/vacuum.h"

typedef struct PgfVacuumWatch
{
	PgfVacuumSurvey *survey;
	int64_t version;	/* the newest that has been read; at first the survey's own */
	int64_t revived_by; /* the first that named a listed file; at first PGF_UNKNOWN */

	/* A clause that says why the survey no longer holds at all, or NULL. */
	const char *void_since;
} PgfVacuumWatch;

/* Reads the commits after watch->version, from a fresh listing of the same log. */
extern bool pgf_vacuum_watch(PgfVacuumWatch *watch, PgfDeltaLog *log,
							 PgfReadError *error);

#endif
