/*
 * table_log.h
 *	  How code that sees PostgreSQL reads a table's log, in a folder or in OneLake.
 *
 * The functions of delta/ that touch storage may be called only inside a callback given
 * to this module.  A callback may run on another thread, so it must not call PostgreSQL
 * (not even palloc).  If it fails because OneLake refused the token, it is run again
 * with a new one: so it starts from scratch, and on failure closes what it opened.
 *
 * Everything here can be cancelled, can throw, and needs no transaction.  A failure to
 * read becomes an error that names the table and the file, and that pgf_try() takes.
 */
#ifndef PGF_TABLE_LOG_H
#define PGF_TABLE_LOG_H

#include "delta/commits.h"
#include "delta/schema.h"
#include "fabric/table.h"

/* Read-only.  What it points to may be looked at anywhere, until it is closed. */
typedef struct PgfTableLog
{
	const PgfTable *table;
	PgfStorage *storage; /* rooted at the table */
	PgfDeltaLog *log;
	PgfDeltaSnapshot *snapshot; /* NULL until pgf_table_log_snapshot() */
} PgfTableLog;

/*
 * Lists the log.  It is closed with the current memory context, or sooner by
 * pgf_table_log_close(), which a loop over tables should call.  A table that does not
 * exist or has no commit is ERRCODE_UNDEFINED_TABLE.
 */
extern PgfTableLog *pgf_table_log_open(const PgfTable *table);
extern void pgf_table_log_close(PgfTableLog *log);

/* The same for a name as the user typed it, which OneLake's listing resolves. */
extern PgfTableLog *pgf_table_log_named(const char *text);

/* The latest snapshot, opened at the first call and owned by the log. */
extern PgfDeltaSnapshot *pgf_table_log_snapshot(PgfTableLog *log);

/* Its columns, which last as long as the current memory context. */
extern PgfDeltaSchema pgf_table_log_schema(PgfTableLog *log);

/*
 * Runs one step of reading, and raises its error.  Give malloc'd results that outlast
 * it to pgf_release_with_context() beforehand.
 */
typedef bool (*PgfLogStep)(const PgfTableLog *log, void *arg, PgfReadError *error);

extern void pgf_table_log_run(PgfTableLog *log, PgfLogStep step, void *arg);

/* Raises the error of something in delta/ that touches no storage, such as a schema. */
pg_noreturn extern void pgf_table_log_failed(const PgfTable *table,
											 const PgfReadError *error);

/*
 * Streams.  Unlike the callbacks above, "consume" runs on the backend's thread, and may
 * call PostgreSQL and throw.  What it is given is valid during the call only.  "fields"
 * and "kinds" are as in delta/scan.h and delta/commits.h.
 */
typedef void (*PgfFileConsumer)(void *arg, const PgfDeltaFile *file);
typedef void (*PgfActionConsumer)(void *arg, const PgfDeltaAction *action);

/* The files of the latest snapshot. */
extern void pgf_table_log_files(PgfTableLog *log, unsigned fields,
								PgfFileConsumer consume, void *arg);

/* The actions of the listed commits from "first" to "last", inclusive. */
extern void pgf_table_log_actions(PgfTableLog *log, int64 first, int64 last,
								  unsigned kinds, unsigned fields,
								  PgfActionConsumer consume, void *arg);

/* One of many tables to read.  The caller sets the first two members. */
typedef struct PgfTableRead
{
	const PgfTable *table;
	void *state; /* for the callback: what it needs, and room for its result */

	ErrorData *error; /* palloc'd, or NULL if the callback succeeded */
	bool is_missing;  /* the error says that there is no table here */
} PgfTableRead;

typedef bool (*PgfTableReader)(PgfStorage *storage, void *state, PgfReadError *error);

/*
 * Runs the callback on each table's storage, concurrently, with few tables open at a
 * time.  The tables are all folders, or all of one server.  Only a cancel or a failure
 * to find or sign in to that server is thrown.
 */
extern void pgf_read_tables(PgfTableRead *reads, size_t count, PgfTableReader read);

#endif
