/*
 * engine.h
 *	  The ways to have Fabric carry out a command.
 *
 * The runner calls these outside any transaction, for one job or batch of a server and
 * role at a time.  None may wait for Spark.  After a transient error the call is
 * repeated later.
 */
#ifndef PGF_ENGINE_H
#define PGF_ENGINE_H

#include "jobs/action.h"

typedef enum PgfRunState
{
	PGF_RUN_ACTIVE,
	PGF_RUN_SUCCEEDED,
	PGF_RUN_FAILED,
	PGF_RUN_CANCELLED,
	PGF_RUN_SKIPPED, /* nothing ran, and it may be submitted again */
	PGF_RUN_LOST	 /* it is over, and only the log can tell how it ended */
} PgfRunState;

typedef struct PgfRun
{
	PgfRunState state;
	const char *message;   /* progress while active; the cause if failed; or NULL */
	const PgfJson *result; /* what the script left, if the engine can tell */
	int64 poll_after_ms;   /* as Fabric asked; or 0 */
} PgfRun;

typedef enum PgfSearch
{
	PGF_SEARCH_FOUND,
	PGF_SEARCH_ABSENT,		/* it has not arrived */
	PGF_SEARCH_OVER,		/* it may have run, but cannot be running now */
	PGF_SEARCH_INCONCLUSIVE /* it may be running */
} PgfSearch;

struct PgfEngine
{
	const char *name; /* the server option "engine" */

	/* How long past a job's deadline its command may still begin. */
	int64 late_start_ms;

	/* Why it cannot carry out the request, or NULL.  May ask Fabric, or be NULL. */
	const char *(*refusal)(const PgfRequest *request);

	/* Gets compute ready.  Returns what it still waits for, or NULL.  May be NULL. */
	const char *(*warm_up)(const PgfJob *job);

	/* The remote_id if a failover has lost the record of a submission.  May be NULL. */
	const char *(*recall)(const PgfJob *job);

	/* Returns the job's remote_id.  PGF_ERRCODE_ANSWER_LOST makes the job "unknown". */
	const char *(*submit)(const PgfJob *job, const PgfCommand *command);

	/* The same for the PgfJobs of a batch and their PgfCommands.  May be NULL. */
	const char *(*submit_together)(const List *jobs, const List *commands);

	/* Looks for a submission whose answer was lost. */
	PgfSearch (*search)(const PgfJob *job, const char **remote_id);

	void (*poll)(const PgfJob *job, PgfRun *run);
	void (*cancel)(const PgfJob *job);
};

/* Each engine is declared here and listed in engine.c. */
extern const PgfEngine pgf_livy_engine;
extern const PgfEngine pgf_maintenance_job_engine;
extern const PgfEngine pgf_notebook_engine;

extern const PgfEngine *pgf_engine(const char *name);

/* The engine of the request's server.  Throws if that cannot carry it out. */
extern const PgfEngine *pgf_engine_for(const PgfRequest *request);

#endif
