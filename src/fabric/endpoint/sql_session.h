/*
 * sql_session.h
 *	  Running a query on a server's SQL analytics endpoint.
 *
 * For a small result, call pgf_sql_run() with a callback that reads the rows.  For a
 * large one, call pgf_sql_stream() and pgf_sql_stream_start(), read the rows, and
 * finish with pgf_sql_stream_check() and pgf_sql_stream_stop().
 *
 * A batch is T-SQL text in the database's encoding.  This module owns the connections,
 * and reuses them.  Every wait can be cancelled.
 */
#ifndef PGF_SQL_SESSION_H
#define PGF_SQL_SESSION_H

#include "fabric/endpoint/sql_errors.h"

/*
 * A callback that reads rows until pgf_tds_next_row() returns false.  It may throw.  A
 * retried query calls it again, so it must discard the rows of an earlier call.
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
 * A result that is read a row at a time, on a connection of its own.  Resetting the
 * stream's memory context closes the connection, which cancels a running query.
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
 * pgf_sql_send() tries only once, and returns NULL if it could not send the batch.
 * pgf_sql_receive() takes the same batch again, in case it must retry.
 */
extern PgfSqlStream *pgf_sql_send(const PgfServer *server, const char *batch);
extern bool pgf_sql_receive(PgfSqlStream *sent, const char *batch, PgfSqlReader read,
							void *argument, PgfTdsError *rejection);

#endif
