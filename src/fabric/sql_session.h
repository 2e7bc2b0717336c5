/*
 * sql_session.h
 *	  Running a query on a server's SQL analytics endpoint.
 */
#ifndef PGF_SQL_SESSION_H
#define PGF_SQL_SESSION_H

#include "fabric/sql_errors.h"

/*
 * Reads rows until pgf_tds_next_row() returns false.  It may throw.  When a query is
 * retried it is called again, and must start afresh.
 */
typedef void (*PgfSqlReader)(PgfTds *tds, void *argument);

/*
 * Runs a batch that is safe to repeat, on a connection that the backend keeps.  If the
 * endpoint rejects the batch, returns false with its error in "rejection", for the
 * caller to interpret or hand to pgf_sql_raise().  Throws on any other failure.
 */
extern bool pgf_sql_run(const PgfServer *server, const char *batch, PgfSqlReader read,
						void *argument, PgfTdsError *rejection);

/*
 * A result that is read a row at a time, on a connection of its own.  That is closed
 * with the current memory context, which cancels a query that is under way.
 */
typedef struct PgfSqlStream PgfSqlStream;

extern PgfSqlStream *pgf_sql_stream(const PgfServer *server);

/*
 * Like pgf_sql_run(), but "begin" may leave rows unread, and keep the connection to
 * read them until the stream is stopped.  Nothing is retried once this has returned.
 */
extern bool pgf_sql_stream_start(PgfSqlStream *stream, const char *batch,
								 PgfSqlReader begin, void *argument,
								 PgfTdsError *rejection);

/* After the last row: was the result complete?  Fails as pgf_sql_run() does. */
extern bool pgf_sql_stream_check(const PgfSqlStream *stream, PgfTdsError *rejection);

/* Gives up the connection, if there is one.  The stream can then start again. */
extern void pgf_sql_stream_stop(PgfSqlStream *stream, bool may_reuse);

/*
 * pgf_sql_run() in two steps, so that the endpoint can work on several batches at once.
 * The first tries only once, and returns NULL if it could not send the batch.  The
 * second takes the same batch again, in case it must be repeated.
 */
extern PgfSqlStream *pgf_sql_send(const PgfServer *server, const char *batch);
extern bool pgf_sql_receive(PgfSqlStream *sent, const char *batch, PgfSqlReader read,
							void *argument, PgfTdsError *rejection);

#endif
