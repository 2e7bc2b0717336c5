/*
 * raises.c
 *	  Raises of a table's retention that its log does not show yet.
 */
#include "postgres.h"

#include "delta/snapshot/retention.h"
#include "fabric/auth/request.h"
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

/* Not the highest id, since jobs do not commit in the order of their ids. */
int64
pgf_raises_stamp(void)
{
	return pgf_field_count(
		pgf_store_one("SELECT coalesce(sum(job_id), 0) AS stamp"
					  " FROM fabric_private.job WHERE action = 'set_properties'"),
		"stamp");
}
