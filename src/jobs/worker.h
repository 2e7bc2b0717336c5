/*
 * worker.h
 *	  A database's two background workers.  There are two because FreeTDS blocks.
 */
#ifndef PGF_WORKER_H
#define PGF_WORKER_H

#include "pg/compat.h"

typedef enum PgfWorker
{
	PGF_SWEEPER, /* checks tables and proposes work */
	PGF_RUNNER	 /* submits and follows jobs; never uses TDS */
} PgfWorker;

/* In the postmaster: registers both for each database of a comma-separated list. */
extern void pgf_register_workers(const char *databases);

/*
 * When the current transaction commits, wakes this worker and starts any that is
 * missing.  A database's workers do nothing before its first such call.  Can throw.
 */
extern void pgf_wake_at_commit(PgfWorker worker);

/* The process of this database's "sweeper" or "runner", or 0. */
extern int pgf_worker_pid(const char *name);

/* Starts those that are missing, now. */
extern void pgf_start_workers(void);

/*
 * In a worker, outside any transaction: calls step(argument), and returns NULL or any
 * error that it raised, having rolled back what it left open.
 */
extern ErrorData *pgf_worker_try(void (*step)(void *), void *argument);

/* Writes such an error, if there is one, to the server's log. */
extern void pgf_worker_log(ErrorData *error);

/*
 * One turn of each worker, with no transaction open.  Returns the milliseconds until it
 * has more to do, or -1 if it knows of nothing.  Can throw.
 */
extern int64 pgf_sweeper_turn(void);
extern int64 pgf_runner_turn(void);

extern int pgf_history_retention_minutes; /* the setting fabric.history_retention */

#endif
