/*
 * job.h
 *	  Jobs, and the queue that they wait in.  src/sql/schema/30_jobs.sql has the state
 *machine.
 *
 * Results are palloc'd, and everything can throw.
 */
#ifndef PGF_JOB_H
#define PGF_JOB_H

#include "base/json.h"
#include "pg/store.h"
#include "table/table.h"

typedef struct PgfAction PgfAction;
typedef struct PgfEngine PgfEngine;

/* What someone asks to be done. */
typedef struct PgfRequest
{
	const PgfTable *table;
	const PgfAction *action;
	const char *options; /* a JSON object, which the action defines; NULL for {} */
	const char *reason;
	Oid role; /* whom it will run as */

	/* Asked for only in case it helps, so the runner may find it needless. */
	bool conditional;
} PgfRequest;

typedef struct PgfTicket
{
	int64 job_id;
	bool is_new; /* else an equal job was waiting */
} PgfTicket;

/* What a job's batch peers have done in this turn, and it need not do again. */
typedef struct PgfBatchGroup
{
	int64 ready_job_id; /* one that has found the session ready; or 0 */
	bool has_refreshed; /* the SQL endpoint */
} PgfBatchGroup;

/* A job as the runner sees it, outside any transaction. */
typedef struct PgfJob
{
	int64 id;
	int64 table_id; /* in fabric_private.lake_table */
	const PgfTable *table;
	Oid role;
	const PgfAction *action;
	const PgfEngine *engine;
	const PgfJson *options; /* its strings are in the database's encoding */
	bool conditional;
	PgfBatchGroup *batch_group;

	int64 deadline_ms;	/* since 1970: it must not start any later */
	int64 submitted_ms; /* since 1970; -1 until the intent is committed */
	const char *marker; /* unique to this attempt; letters, digits and hyphens */
	const char *remote_id;
	const PgfJson *before; /* PgfCommand.before, once the intent is committed */
} PgfJob;

/*
 * For workers: the server of a record that has server_name and role_name, as that role.
 * This is enough for winding work up.
 */
extern PgfServer *pgf_stored_server(const PgfRecord *record, Oid *role);

/* For new work.  Throws if the role may no longer act there, or as below. */
extern void pgf_check_may_act(const PgfServer *server, const PgfRecord *record,
							  Oid role);

/* Throws unless the server leads to the record's workspace_id and lakehouse_id. */
extern void pgf_check_same_lakehouse(const PgfServer *server, const PgfRecord *record);

/*
 * Queues a job in the current transaction, whose commit wakes the runner.  Refuses a
 * request that the server's engine cannot carry out.
 */
extern PgfTicket pgf_enqueue(const PgfRequest *request);

/* The id of a compaction that its server's engine has queued or under way, or -1. */
extern int64 pgf_live_compaction(const PgfTable *table);

/*
 * The table's id, having locked it until the transaction ends.  No job of the table is
 * submitted meanwhile, and one that was being checked is checked again afterwards.
 */
extern int64 pgf_lock_table(const PgfTable *table);

/* For work that can be left to the lock's holder: false where waiting would deadlock.
 */
extern bool pgf_try_lock_table(const PgfTable *table);

/* The id without a lock or a write; -1 if nothing was ever stored about the table. */
extern int64 pgf_table_id(const PgfTable *table);

#endif
