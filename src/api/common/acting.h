/*
 * acting.h
 *	  The steps shared by SQL functions that queue a job.
 *
 * Such a function gets its table from pgf_table_to_act_on(), builds a PgfRequest, and
 * returns through pgf_return_queued(), or through pgf_return_decision() if it queues
 * nothing.  Results are palloc'd, and every function can throw.
 */
#ifndef PGF_ACTING_H
#define PGF_ACTING_H

#include "jobs/job.h"

extern void pgf_prevent_if_read_only(FunctionCallInfo fcinfo);

/* Resolves a name by OneLake's spelling if it can, and refuses a bare folder. */
extern PgfTable *pgf_resolve_lakehouse_table(const char *text);

/*
 * Resolves the first argument, table_name.  Refuses a read-only transaction before any
 * network traffic, and then a bare folder.
 */
extern PgfTable *pgf_table_to_act_on(FunctionCallInfo fcinfo);

/* The argument "engine", checked for the table's server; NULL if it is not given. */
extern const char *pgf_engine_argument(FunctionCallInfo fcinfo, const PgfTable *table);

/* Returns the row (decision, reason, job_id).  A negative id is null. */
extern Datum pgf_return_decision(FunctionCallInfo fcinfo, const char *decision,
								 const char *reason, int64 job_id);

/*
 * Queues the request as the current user, for the engine that the call names, if any.
 * Returns "queued" or "already_queued".
 */
extern Datum pgf_return_queued(FunctionCallInfo fcinfo, PgfRequest request);

/* Is the current user a member of fabric_maintainer, or of fabric_admin? */
extern bool pgf_has_role(const char *role_name);

#endif
