/*
 * rewrite_risk.c
 *	  fabric.allow_rewrites(): accepting the risk that stops a table's rewrites.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "api/common/acting.h"
#include "api/common/rows.h"
#include "planner/rewrite_risk.h"

PG_FUNCTION_INFO_V1(pgf_sql_allow_rewrites);

Datum
pgf_sql_allow_rewrites(PG_FUNCTION_ARGS)
{
	const PgfTable *table = pgf_table_to_act_on(fcinfo);
	bool allow = pgf_required_bool(fcinfo, 1, "allow");

	PG_RETURN_TEXT_P(cstring_to_text(pgf_allow_rewrites(table, allow)));
}
