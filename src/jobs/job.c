/*
 * job.c
 *	  Putting jobs in the queue, and getting from stored names back to live objects.
 */
#include "postgres.h"

#include "access/xact.h"
#include "foreign/foreign.h"
#include "miscadmin.h"

#include "fabric/rest/discovery.h"
#include "jobs/engine.h"
#include "jobs/worker.h"

#define WORKER_RETRY_MS 2000

int64
pgf_lock_table(const PgfTable *table)
{
	const PgfLakehouse *lakehouse = pgf_lakehouse(table->server);

	return pgf_field_count(
		pgf_store_one(
			"SELECT fabric_private.lock_table($1::uuid, $2::uuid, $3, $4) AS table_id",
			lakehouse->workspace_id, lakehouse->id, table->schema, table->name),
		"table_id");
}

bool
pgf_try_lock_table(const PgfTable *table)
{
	/* Detecting a deadlock takes a second, and the same one would recur at each table.
	 */
	static FullTransactionId deadlocked;
	const PgfLakehouse *lakehouse = pgf_lakehouse(table->server);
	bool may_wait = !FullTransactionIdEquals(deadlocked, GetTopFullTransactionId());
	const PgfRecord *lock =
		pgf_store_one("SELECT fabric_private.try_lock_table($1::uuid, $2::uuid, $3, "
					  "$4, $5::boolean) AS table_id",
					  lakehouse->workspace_id, lakehouse->id, table->schema,
					  table->name, pgf_bool_argument(may_wait));

	if (pgf_field(lock, "table_id") != NULL)
		return true;
	deadlocked = GetTopFullTransactionId();
	return false;
}

int64
pgf_table_id(const PgfTable *table)
{
	const PgfLakehouse *lakehouse = pgf_lakehouse(table->server);
	const PgfRecord *record = pgf_store_one(
		"SELECT table_id FROM fabric_private.lake_table"
		" WHERE (workspace_id, lakehouse_id, schema_name, relation_name)"
		" = ($1::uuid, $2::uuid, $3, $4)",
		lakehouse->workspace_id, lakehouse->id, table->schema, table->name);

	return record ? pgf_field_count(record, "table_id") : -1;
}

int64
pgf_live_compaction(const PgfTable *table)
{
	return pgf_field_count(
		pgf_store_one("SELECT min(job_id) AS job_id FROM fabric_private.job"
					  " WHERE table_id = $1::bigint AND finished_at IS NULL"
					  " AND action IN ('optimize', 'purge') AND NOT cancel_requested"
					  " AND engine = $2",
					  pgf_count_argument(pgf_table_id(table)), table->server->engine),
		"job_id");
}

PgfTicket
pgf_enqueue(const PgfRequest *request)
{
	const PgfTable *table = request->table;
	const PgfEngine *engine = pgf_engine_for(request);
	bool began = pgf_transaction_begin();
	const PgfRecord *ticket;

	ticket = pgf_store_one(
		"SELECT * FROM fabric_private.enqueue($1::bigint, $2, $3, $4,"
		" $5, $6, $7::jsonb, $8::boolean, $9, $10::bigint * interval '1 ms')",
		pgf_count_argument(pgf_lock_table(table)), table->label, table->server->name,
		GetUserNameFromId(request->role, false), engine->name, request->action->name,
		request->options ? request->options : "{}",
		pgf_bool_argument(request->conditional), request->reason,
		pgf_count_argument(table->server->job_timeout_ms));
	pgf_wake_at_commit(PGF_RUNNER);
	pgf_transaction_end(began);

	return (PgfTicket){pgf_field_count(ticket, "job_id"),
					   pgf_field_bool(ticket, "is_new")};
}

PgfServer *
pgf_stored_server(const PgfRecord *record, Oid *role)
{
	const char *server_name = pgf_field(record, "server_name");
	const char *role_name = pgf_field(record, "role_name");
	bool began = pgf_transaction_begin();
	Oid server_oid = get_foreign_server_oid(server_name, true);
	PgfServer *server;

	*role = get_role_oid(role_name, true);
	if (!OidIsValid(server_oid) || !OidIsValid(*role))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				OidIsValid(server_oid)
					? errmsg("role \"%s\" no longer exists", role_name)
					: errmsg("server \"%s\" no longer exists", server_name),
				errhint("Restore it under that name, or ask for the work again."));

	server = pgf_server_load(server_oid, *role);
	pgf_transaction_end(began);

	/* A worker has others to serve, and comes back later by itself. */
	server->route.retry_timeout_ms =
		Min(server->route.retry_timeout_ms, WORKER_RETRY_MS);
	return server;
}

void
pgf_check_may_act(const PgfServer *server, const PgfRecord *record, Oid role)
{
	bool began = pgf_transaction_begin();

	pgf_server_check_usage(server->oid, role);
	if (!has_privs_of_role(role, get_role_oid("fabric_maintainer", false)))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("role \"%s\" is no longer a fabric_maintainer",
					   pgf_field(record, "role_name")),
				errhint("Grant it again, or have another role ask for the work."));
	pgf_transaction_end(began);

	pgf_check_same_lakehouse(server, record);
}

void
pgf_check_same_lakehouse(const PgfServer *server, const PgfRecord *record)
{
	const PgfLakehouse *lakehouse = pgf_lakehouse(server);

	if (strcmp(lakehouse->id, pgf_field(record, "lakehouse_id")) != 0 ||
		strcmp(lakehouse->workspace_id, pgf_field(record, "workspace_id")) != 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("server \"%s\" now leads to another lakehouse", server->name),
				errhint("Ask for the work again if it is wanted there."));
}
