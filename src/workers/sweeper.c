/*
 * sweeper.c
 *	  The worker that lists lakehouses, checks the tables that are due, refreshes the
 *	  alerts and prunes the history.
 *
 * A sweep scope is a server and a role.  Each turn checks some tables of one scope, and
 * the scopes take turns, so that a large lakehouse does not starve the others.
 */
#include "postgres.h"

#include "jobs/job.h"
#include "jobs/worker.h"
#include "pg/errors.h"
#include "pg/wait.h"
#include "table/listing.h"
#include "vacuum/lost_files.h"
#include "workers/main_loop.h"
#include "workers/sweep.h"

#define TABLES_A_TURN "512"

/*
 * The time-out for a scope that has not failed lately, so that a silent host delays the
 * others little.  If that is too short, the second try has the server's own time-outs.
 */
#define FIRST_TRY_MS 5000

#define ALERTS_EVERY_MS 2000
#define PRUNE_EVERY_MS (3600 * 1000L)

static void
sweep_scope(void *scope)
{
	const char *scope_id = pgf_field(scope, "scope_id");
	bool is_first_try = !pgf_field_bool(scope, "is_retry");
	Oid role;
	PgfServer *server;
	List *due;

	pgf_store("SELECT fabric_private.note_server_options($1::bigint)", scope_id);
	server = pgf_stored_server(scope, &role);
	pgf_check_may_act(server, scope, role);
	if (is_first_try)
	{
		server->route.connect_timeout_ms =
			Min(server->route.connect_timeout_ms, FIRST_TRY_MS);
		server->route.request_timeout_ms =
			Min(server->route.request_timeout_ms, FIRST_TRY_MS);
		server->query_timeout_ms = Min(server->query_timeout_ms, FIRST_TRY_MS);
	}

	if (pgf_field_bool(scope, "list_first"))
	{
		PgfListing listing = pgf_list_lakehouse(server);

		pgf_record_listing(scope_id, &listing);
	}

	due = pgf_store(
		"SELECT * FROM fabric_private.due_checks($1::bigint, $2::boolean, $3::integer)",
		scope_id, pgf_field(scope, "is_retry"), TABLES_A_TURN);
	if (due != NIL)
		pgf_sweep(server, role, due, is_first_try);
}

static void
sweep_and_record(PgfRecord *scope)
{
	ErrorData *error = pgf_worker_try(sweep_scope, scope);
	bool is_final =
		error != NULL && (pgf_field_bool(scope, "is_retry") ||
						  (pgf_error_is_ours(error) && !pgf_error_is_transient(error)));
	bool began = pgf_transaction_begin();

	pgf_store("SELECT fabric_private.record_sweep($1::bigint, $2::boolean, $3)",
			  pgf_field(scope, "scope_id"), pgf_bool_argument(error != NULL),
			  is_final ? pgf_error_text(error) : NULL);
	pgf_wake_at_commit(PGF_RUNNER);
	pgf_transaction_end(began);
}

static void
refresh_alerts_and_prune(bool is_idle)
{
	static int64 alerts_at;
	static int64 prune_at;

	if (is_idle || pgf_clock_ms() >= alerts_at)
	{
		alerts_at = pgf_clock_ms() + ALERTS_EVERY_MS;
		pgf_store("SELECT fabric_private.refresh_alerts()");
	}

	if (pgf_clock_ms() >= prune_at &&
		!pgf_field_bool(
			pgf_store_one("SELECT fabric_private.prune("
						  "now() - $1::integer * interval '1 minute') AS more",
						  pgf_count_argument(pgf_history_retention_minutes)),
			"more"))
		prune_at = pgf_clock_ms() + PRUNE_EVERY_MS;
}

int64
pgf_sweeper_turn(void)
{
	/* A scope that a user's open transaction has locked must not stall the others. */
	PgfRecord *next = pgf_store_one(
		"SELECT *, fabric_private.ms_until(due_at) AS wait_ms"
		" FROM fabric_private.pending_sweep WHERE scope_id IN ("
		" SELECT scope_id FROM fabric_private.sweep_scope"
		" JOIN fabric_private.lakehouse USING (lakehouse_id) FOR SHARE SKIP LOCKED)"
		" ORDER BY due_at, is_retry, swept_at NULLS FIRST LIMIT 1");
	int64 wait_ms = next ? pgf_field_count(next, "wait_ms") : -1;

	if (wait_ms == 0)
		sweep_and_record(next);
	wait_ms = pgf_sooner(wait_ms, pgf_repeat_file_check());
	refresh_alerts_and_prune(wait_ms != 0);
	return wait_ms;
}
