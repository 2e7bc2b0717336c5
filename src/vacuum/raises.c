/*
 * raises.c
 *	  Reads pending raises of a retention from the job queue.
 */
#include "postgres.h"

#include "delta/snapshot/retention.h"
#include "fabric/auth/request.h"
#include "fabric/rest/discovery.h"
#include "table/period.h"
#include "vacuum/raises.h"

List *
pgf_pending_raises(const char *lakehouse_id, const PgfJob *vacuum)
{
	List *jobs = pgf_store(
		"SELECT job_id, state, options, table_id, schema_name, relation_name"
		" FROM fabric_private.job JOIN fabric_private.lake_table USING (table_id)"
		" WHERE lakehouse_id = $1::uuid AND action = 'set_properties'"
		" AND (finished_at IS NULL OR state = 'failed' AND finished_at >"
		" (SELECT queued_at FROM fabric_private.job WHERE job_id = $2::bigint))",
		lakehouse_id, pgf_count_argument(vacuum ? vacuum->id : -1));
	List *raises = NIL;
	ListCell *cell;

	foreach (cell, jobs)
	{
		const char *options = pgf_field(lfirst(cell), "options");
		PgfRaise *raise = palloc(sizeof(PgfRaise));

		raise->job = lfirst(cell);
		raise->retention_ms =
			pgf_period_to_set(pgf_parse_json(options, strlen(options), "options"),
							  PGF_FILE_RETENTION_KEY);
		if (raise->retention_ms >= 0)
			raises = lappend(raises, raise);
	}
	return raises;
}

const PgfRaise *
pgf_longest_raise(const PgfTable *table, const PgfJob *vacuum, int64 retention_ms)
{
	int64 table_id = pgf_table_id(table);
	const PgfRaise *longest = NULL;
	ListCell *cell;

	foreach (cell, pgf_pending_raises(pgf_lakehouse(table->server)->id, vacuum))
	{
		const PgfRaise *raise = lfirst(cell);

		if (pgf_field_count(raise->job, "table_id") == table_id &&
			raise->retention_ms > (longest ? longest->retention_ms : retention_ms))
			longest = raise;
	}
	return longest;
}

/* Not the highest id, since jobs do not commit in the order of their ids. */
int64
pgf_raises_stamp(void)
{
	return pgf_field_count(
		pgf_store_one("SELECT coalesce(sum(job_id), 0) AS stamp"
					  " FROM fabric_private.job WHERE action = 'set_properties'"),
		"stamp");
}
