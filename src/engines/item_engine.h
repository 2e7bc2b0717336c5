/*
 * item_engine.h
 *	  What the engines have in common that go through Fabric's job scheduler.
 *
 * They send no script, so each turns a job's action and options into a request of its
 * own.  Results are palloc'd, and everything can throw.
 */
#ifndef PGF_ITEM_ENGINE_H
#define PGF_ITEM_ENGINE_H

#include "fabric/rest/item_jobs.h"
#include "jobs/engine.h"

/* What these engines look at, of a request or of a job. */
typedef struct PgfWork
{
	const PgfTable *table;
	const char *action;
	const PgfJson *options;
} PgfWork;

extern PgfWork pgf_work_of_request(const PgfRequest *request);
extern PgfWork pgf_work_of_job(const PgfJob *job);

/*
 * A refusal unless the work's action, and each option that it sets, is among
 * "abilities": names such as "optimize" and "optimize.vorder", ending with NULL.
 */
extern const char *pgf_unsupported_work(const PgfWork *work,
										const char *const *abilities);

/* Is it ASCII letters, digits and underscores, with no digit first? */
extern bool pgf_is_plain_name(const char *name);

/*
 * A refusal if Spark's catalog, which ignores case, could take the table for another.
 */
extern const char *pgf_ambiguous_table(const PgfTable *table);

/* Fails a job that has been refused since it was queued.  "refusal" may be NULL. */
extern void pgf_fail_if_refused(const PgfJob *job, const char *refusal);

/* For PgfEngine.check_options: these engines cannot change Spark's settings. */
extern void pgf_refuse_spark_settings(const PgfServer *server);

/* PgfCommand.before, parsed.  An empty object if nothing is known. */
extern const PgfJson *pgf_checked(const PgfCommand *command);

/* The item that the job was last submitted to, or NULL. */
extern const PgfItem *pgf_item_of(const PgfJob *job);

/* These serve PgfEngine's functions.  A NULL job_type is any. */
extern const char *pgf_item_submit(const PgfJob *job, const char *item_id,
								   const char *route, const char *body);
extern PgfSearch pgf_item_search(const PgfJob *job, const char *job_type);
extern void pgf_item_poll(const PgfJob *job, PgfRun *run);
extern void pgf_item_cancel(const PgfJob *job);

#endif
