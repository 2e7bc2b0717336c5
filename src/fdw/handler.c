/*
 * handler.c
 *	  fabric_fdw's handler: a read-only wrapper over the SQL analytics endpoint.
 */
#include "postgres.h"

#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "fdw/fdw.h"

PG_FUNCTION_INFO_V1(pgf_fdw_handler);

/* Refuses INSERT, UPDATE and DELETE.  PostgreSQL's own error would not say why. */
static List *
refuse_write(PlannerInfo *root, ModifyTable *plan, Index relid, int subplan_index)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("foreign table \"%s\" is read-only",
				   get_rel_name(planner_rt_fetch(relid, root)->relid)),
			errdetail("A lakehouse's SQL analytics endpoint takes no writes."),
			errhint("Change the table with Spark or a pipeline in Fabric."));
}

Datum
pgf_fdw_handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	pgf_add_plan_callbacks(routine);
	pgf_add_scan_callbacks(routine);
	routine->PlanForeignModify = refuse_write;
	routine->AnalyzeForeignTable = pgf_analyze_foreign_table;
	routine->ImportForeignSchema = pgf_import_foreign_schema;
	PG_RETURN_POINTER(routine);
}
