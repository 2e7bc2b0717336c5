/*
 * holds.h
 *	  Holds: promises that a version of a table will stay readable.
 *
 * A hold is a row of fabric_private.hold.  It covers its version, all later ones and
 * their change feeds or, with only_version, just the files of that version.  It names
 * the table by the id in its log too, and so follows a rename.
 *
 * add_hold() calls pgf_add_hold(), which refuses what is lost already.  Each vacuum
 * then calls pgf_hold_blockers(), and each job for Spark pgf_refuse_log_cleanup().
 * Everything can throw.
 */
#ifndef PGF_HOLDS_H
#define PGF_HOLDS_H

#include "vacuum/vacuum_check.h"

/* Give the version or the time, with -1 for the other; or neither for the latest. */
typedef struct PgfHold
{
	const char *needed_by;
	int64 version;
	int64 as_of_ms;
	bool only_version;
} PgfHold;

/* Adds a hold as the current user, in the current transaction, and returns its id. */
extern int64 pgf_add_hold(const PgfTable *table, const PgfHold *hold);

/*
 * Holds a version on behalf of the table's running job, and returns the hold's id.  It
 * refuses nothing, so that a damaged table keeps what it still has.  Repeating the call
 * gives the same hold.  Needs no transaction.
 */
extern int64 pgf_store_hold(PgfTableLog *log, Oid role, const char *needed_by,
							int64 version);

/*
 * Brings holds.log_expires_at up to date for this table, whose log retention may have
 * changed.  Needs no transaction.
 */
extern void pgf_refresh_holds(PgfTableLog *log);

/* Has a proved vacuum keep what holds need, and returns the PgfBlockers that remain. */
extern List *pgf_hold_blockers(PgfVacuum *vacuum);

/*
 * Adds to "missing" the files that storage lacks of the holds that the log still has.
 */
extern void pgf_hold_losses(PgfVacuum *vacuum, PgfKeySet *missing);

/* A number that changes whenever a hold is added, for any table. */
extern int64 pgf_holds_stamp(void);

/* The id in a log, or "".  It outlasts a rename, but not a drop and a new creation. */
extern const char *pgf_delta_id(PgfTableLog *log);

/* Whether there is a hold on this name.  Reads no log. */
extern bool pgf_is_held(const PgfTable *table);

/*
 * Spark cleans up a log after each checkpoint.  Raises an error if this job could cause
 * one that costs a held version.  Reads no log if the lakehouse has no hold.
 */
extern void pgf_refuse_log_cleanup(const PgfJob *job);

#endif
