/*
 * steering.c
 *	  run_due, pause, resume and set_budget.  Only the last asks Fabric anything.
 */
#include "postgres.h"

#include <math.h>

#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/float.h"

#include "api/acting.h"
#include "api/rows.h"
#include "fabric/discovery.h"
#include "maintenance/listing.h"
#include "maintenance/worker.h"

PG_FUNCTION_INFO_V1(pgf_sql_run_due);
PG_FUNCTION_INFO_V1(pgf_sql_pause);
PG_FUNCTION_INFO_V1(pgf_sql_resume);
PG_FUNCTION_INFO_V1(pgf_sql_set_budget);
PG_FUNCTION_INFO_V1(pgf_sql_worker_pid);

Datum
pgf_sql_run_due(PG_FUNCTION_ARGS)
{
	bool everything = pgf_required_bool(fcinfo, 0, "everything");
	int64 due = 0;
	ListCell *cell;

	pgf_prevent_if_read_only(fcinfo);
	foreach (cell, pgf_usable_servers(GetUserId()))
		due += pgf_field_count(
			pgf_store_one("SELECT fabric_private.make_due($1, $2::boolean) AS due",
						  ((const ForeignServer *) lfirst(cell))->servername,
						  pgf_bool_argument(everything)),
			"due");
	pgf_wake_at_commit(PGF_SWEEPER);
	PG_RETURN_INT64(due);
}

/* NULL for all servers. */
static const char *
server_to_steer(FunctionCallInfo fcinfo)
{
	const char *text = pgf_optional_text(fcinfo, 0);

	pgf_prevent_if_read_only(fcinfo);
	pgf_wake_at_commit(PGF_RUNNER);
	pgf_wake_at_commit(PGF_SWEEPER);
	return text ? GetForeignServer(pgf_server_oid(text))->servername : NULL;
}

Datum
pgf_sql_pause(PG_FUNCTION_ARGS)
{
	pgf_store(
		"INSERT INTO fabric_private.pause VALUES ($1, $2, $3) ON CONFLICT (server_name)"
		" DO UPDATE SET reason = $2, role_name = $3",
		server_to_steer(fcinfo), pgf_optional_text(fcinfo, 1),
		GetUserNameFromId(GetUserId(), false));
	PG_RETURN_VOID();
}

Datum
pgf_sql_resume(PG_FUNCTION_ARGS)
{
	const char *server_name = server_to_steer(fcinfo);
	const char *reason;

	pgf_store("SELECT fabric_private.resume($1)", server_name);
	reason =
		pgf_field(pgf_store_one("SELECT fabric_private.pause_reason($1)", server_name),
				  "pause_reason");
	if (reason != NULL)
		ereport(WARNING, errmsg("all servers are still %s", reason),
				errhint("Call fabric.resume() without a server."));
	PG_RETURN_VOID();
}

static void
require(bool holds, const char *complaint)
{
	if (!holds)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s", complaint));
}

Datum
pgf_sql_set_budget(PG_FUNCTION_ARGS)
{
	double cu_hours = PG_ARGISNULL(1) ? 0 : PG_GETARG_FLOAT8(1);
	int max_sessions = PG_ARGISNULL(2) ? -1 : PG_GETARG_INT32(2);
	double session_cu = PG_ARGISNULL(3) ? 0 : PG_GETARG_FLOAT8(3);
	int parallel_jobs = PG_ARGISNULL(4) ? 0 : PG_GETARG_INT32(4);
	const PgfServer *server;
	const char *capacity_id;

	pgf_prevent_if_read_only(fcinfo);
	require(isfinite(cu_hours) && cu_hours >= 0,
			"cu_hours_per_day must be 0 or more, or null for no limit");
	require(max_sessions >= 0, "max_sessions must be 0 or more");
	require(session_cu >= 0.01 && session_cu <= 100000,
			"session_cu must be between 0.01 and 100000");
	require(parallel_jobs >= 1 && parallel_jobs <= 64,
			"parallel_jobs must be between 1 and 64");

	server = pgf_resolve_server(pgf_optional_text(fcinfo, 0));
	capacity_id = pgf_capacity_id(server);
	pgf_note_lakehouse(server, capacity_id);
	pgf_store("UPDATE fabric_private.capacity SET cu_hours_per_day = $2::float8,"
			  " max_sessions = $3::integer, session_cu = $4::float8,"
			  " parallel_jobs = $5::integer WHERE capacity_id = $1::uuid",
			  capacity_id, PG_ARGISNULL(1) ? NULL : float8out_internal(cu_hours),
			  pgf_count_argument(max_sessions), float8out_internal(session_cu),
			  pgf_count_argument(parallel_jobs));
	pgf_wake_at_commit(PGF_RUNNER);
	pgf_wake_at_commit(PGF_SWEEPER);
	PG_RETURN_VOID();
}

Datum
pgf_sql_worker_pid(PG_FUNCTION_ARGS)
{
	int pid = pgf_worker_pid(pgf_optional_text(fcinfo, 0));

	if (pid == 0)
		PG_RETURN_NULL();
	PG_RETURN_INT32(pid);
}
