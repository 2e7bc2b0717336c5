/*
 * item_engine.h
 *	  What the engines "maintenance_job" and "notebook" have in common.
 *
 * Both submit a job to an item, a lakehouse or a notebook, through Fabric's job
 * scheduler.  Each can do only part of what Livy can, and builds its refusal() from the
 * checks here.  A refusal is a reason for people, or NULL.  Results are palloc'd, and
 * everything can throw.
 */
#ifndef PGF_ITEM_ENGINE_H
#define PGF_ITEM_ENGINE_H

#include "fabric/rest/item_jobs.h"
#include "jobs/engine.h"

/*
 * A refusal unless the request's action, and each option that it sets, is among
 * "abilities": names such as "optimize" and "optimize.vorder", ending with NULL.
 */
extern const char *pgf_unsupported_request(const PgfRequest *request,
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

/* The item that the job was last submitted to, or NULL. */
extern const PgfItem *pgf_item_of(const PgfJob *job);

/* These serve PgfEngine's functions.  A NULL job_type is any. */
extern const char *pgf_item_submit(const PgfJob *job, const char *item_id,
								   const char *route, const char *body);
extern PgfSearch pgf_item_search(const PgfJob *job, const char *job_type);
extern void pgf_item_poll(const PgfJob *job, PgfRun *run);
extern void pgf_item_cancel(const PgfJob *job);

#endif
