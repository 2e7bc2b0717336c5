/*
 * item_jobs.h
 *	  Fabric's job scheduler, which runs a lakehouse's table maintenance and notebooks.
 *
 * Fabric calls a lakehouse or a notebook an item, and one run of a job on it an
 * instance.  Start a run with pgf_instance_submit(), and poll pgf_instance_status()
 * until the run ends.  If the answer to the submission is lost, look for the run with
 * pgf_instances().
 *
 * No call waits for a job.  Results are palloc'd, and every function can throw.
 */
#ifndef PGF_ITEM_JOBS_H
#define PGF_ITEM_JOBS_H

#include "fabric/server/server.h"

/* Fabric's list of an item's instances keeps at least this many finished ones. */
#define PGF_INSTANCES_REMEMBERED 90

/* Fabric queues a job for up to a day, and then runs it for up to a day. */
#define PGF_FABRIC_LIMITS_MS (48 * INT64CONST(3600000))

/* An item, by its own ids, since the server's options can change while a job runs. */
typedef struct PgfItem
{
	const PgfServer *server;
	const char *workspace_id;
	const char *id;
} PgfItem;

typedef enum PgfInstanceState
{
	PGF_INSTANCE_ACTIVE,
	PGF_INSTANCE_COMPLETED,
	PGF_INSTANCE_FAILED,
	PGF_INSTANCE_CANCELLED,
	PGF_INSTANCE_SKIPPED, /* nothing ran, because Fabric was busy */
	PGF_INSTANCE_MISSING  /* 404, which is normal just after submission */
} PgfInstanceState;

/* One run of a job.  Fabric reports neither the run's parameters nor its submitter. */
typedef struct PgfInstance
{
	const char *id;
	PgfInstanceState state;
	const char *message;  /* the state or the failure, for people */
	const char *job_type; /* or NULL */
	bool is_scheduled;	  /* else someone submitted it */
	int64 started_ms;	  /* since 1970, by Fabric's clock; -1 if not given */
	int64 poll_after_ms;
} PgfInstance;

/*
 * Submits a job at most once.  "route" is the URL path after the workspace.  If this
 * throws PGF_ERRCODE_ANSWER_LOST, the job may be running all the same.
 */
extern PgfInstance pgf_instance_submit(const PgfItem *item, const char *route,
									   const char *body);

extern PgfInstance pgf_instance_status(const PgfItem *item, const char *id);
extern void pgf_instance_cancel(const PgfItem *item, const char *id);

/* All active PgfInstances of an item, and the latest finished ones. */
extern List *pgf_instances(const PgfItem *item);

/* What a completed notebook gave to notebook.exit(), in UTF-8; or NULL. */
extern const char *pgf_notebook_exit_value(const PgfItem *notebook, const char *id);

#endif
