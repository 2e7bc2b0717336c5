/*
 * own_session.h
 *	  A Spark session that a backend uses itself, and that is closed whatever happens.
 *
 * Jobs do not use this: it serves vacuum_dry_run(), whose caller waits for Spark.
 * These functions need a transaction, wait in a way that can be cancelled, and can
 * throw.
 */
#ifndef PGF_OWN_SESSION_H
#define PGF_OWN_SESSION_H

#include "engines/spark_plan.h"

typedef struct PgfOwnSession PgfOwnSession;

/* Starts one as the current user.  An error, a cancel or our exit also closes it. */
extern PgfOwnSession *pgf_own_session_open(const PgfServer *server);

/* Gives the call a marker, runs it, and returns its result. */
extern const PgfJson *pgf_own_session_run(PgfOwnSession *session, PgfSparkCall *call);
extern void pgf_own_session_close(PgfOwnSession *session);

#endif
