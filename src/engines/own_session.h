/*
 * own_session.h
 *	  A Spark session that a backend uses itself, and that is closed whatever happens.
 *
 * These need a transaction, wait in a way that can be cancelled, and can throw.
 */
#ifndef PGF_OWN_SESSION_H
#define PGF_OWN_SESSION_H

#include "base/json.h"
#include "fabric/server/server.h"

typedef struct PgfOwnSession PgfOwnSession;

/* Starts one as the current user.  An error, a cancel or our exit also closes it. */
extern PgfOwnSession *pgf_own_session_open(const PgfServer *server);

/* Runs PySpark, as PgfScript.code describes, and returns its result. */
extern const PgfJson *pgf_own_session_run(PgfOwnSession *session, const char *script);
extern void pgf_own_session_close(PgfOwnSession *session);

#endif
