/*
 * sql_errors.h
 *	  What the failures of a SQL analytics endpoint mean, and what to do about them.
 */
#ifndef PGF_SQL_ERRORS_H
#define PGF_SQL_ERRORS_H

#include "fabric/server.h"
#include "net/tds.h"

#define PGF_SQL_LOGIN_FAILED 18456

/* Could the same query succeed in a moment, on a new connection? */
extern bool pgf_sql_is_transient(const PgfTdsError *error);

/* Raises a connection's error, where that is not the rejection of a batch. */
pg_noreturn extern void pgf_sql_connection_failed(const PgfServer *server,
												  const PgfTds *tds, bool logged_in);

/* Does the rejection say that a permission was denied? */
extern bool pgf_sql_is_denial(const PgfTdsError *rejection);

/* "task" completes the words "could not". */
pg_noreturn extern void pgf_sql_raise(const PgfServer *server, const char *task,
									  const PgfTdsError *rejection);

/* The endpoint's own words and number, as a palloc'd detail. */
extern const char *pgf_sql_detail(const PgfTdsError *error);

#endif
