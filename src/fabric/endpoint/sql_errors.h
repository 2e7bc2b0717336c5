/*
 * sql_errors.h
 *	  Classifying and reporting the errors of a SQL analytics endpoint.
 *
 * A rejection is the endpoint's error for a batch, on a working connection.
 * pgf_sql_run() returns it, and the caller either handles it or passes it to
 * pgf_sql_raise().  Every other failure goes to pgf_sql_connection_failed().
 */
#ifndef PGF_SQL_ERRORS_H
#define PGF_SQL_ERRORS_H

#include "fabric/server/server.h"
#include "net/tds/tds.h"

#define PGF_SQL_LOGIN_FAILED 18456

/* Could the same query succeed in a moment, on a new connection? */
extern bool pgf_sql_is_transient(const PgfTdsError *error);

/* Raises the error for a failed connection.  A refused login also drops the token. */
pg_noreturn extern void pgf_sql_connection_failed(const PgfServer *server,
												  const PgfTds *tds, bool logged_in);

/* Does the rejection say that a permission was denied? */
extern bool pgf_sql_is_denial(const PgfTdsError *rejection);

/* Raises the error for a rejected batch.  "task" follows the words "could not". */
pg_noreturn extern void pgf_sql_raise(const PgfServer *server, const char *task,
									  const PgfTdsError *rejection);

/* Returns the error's text, with the endpoint's number if any, for errdetail(). */
extern const char *pgf_sql_detail(const PgfTdsError *error);

#endif
