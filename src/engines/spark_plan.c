/*
 * spark_plan.c
 *	  Writing plans as the JSON that maintenance.py reads.
 */
#include "postgres.h"

#include "delta/snapshot/retention.h"
#include "engines/spark_plan.h"
#include "fabric/rest/discovery.h"
#include "pg/json_writer.h"
#include "pg/quote.h"
#include "pg/text.h"
#include "table/spark.h"

static char *
array_of_strings(const List *strings)
{
	PgfJsonWriter array = {0};
	ListCell *cell;

	foreach (cell, strings)
		pgf_write_element(&array, pgf_json_literal(lfirst(cell)));
	return pgf_written_array(&array);
}

static char *
array_of_two(const char *first, const char *second)
{
	return psprintf("[%s,%s]", pgf_json_literal(first), pgf_json_literal(second));
}

static char *
array_of_pairs(const List *named_values)
{
	PgfJsonWriter array = {0};
	ListCell *cell;

	foreach (cell, named_values)
	{
		const PgfNamedValue *pair = lfirst(cell);

		pgf_write_element(&array, array_of_two(pair->name, pair->value));
	}
	return pgf_written_array(&array);
}

static void
write_rewrite(PgfJsonWriter *json, const PgfJob *job, const PgfRewriteWork *rewrite)
{
	PgfJsonWriter columns = {0};
	ListCell *cell;

	foreach (cell, rewrite->zorder_by)
		pgf_write_element(&columns, array_of_strings(lfirst(cell)));

	pgf_write_text(json, "tag", pgf_commit_tag(job));
	pgf_write_bool(json, "purge", job->action->kind == PGF_JOB_PURGE);
	pgf_write_bool(json, "full", rewrite->full);
	pgf_write_json(json, "zorder_by", pgf_written_array(&columns));
	pgf_write_bool(json, "vorder", rewrite->asked_vorder == PGF_VORDER_ON);
	if (rewrite->vorder != PGF_VORDER_KEEP)
		pgf_write_json(json, "settings",
					   psprintf("{\"spark.sql.parquet.vorder.default\": \"%s\"}",
								rewrite->vorder == PGF_VORDER_ON ? "true" : "false"));
}

static void
write_statistics(PgfJsonWriter *json, const PgfTable *table,
				 const PgfStatisticsWork *statistics)
{
	const PgfLakehouse *lakehouse = pgf_lakehouse(table->server);

	/* In Spark's catalog, a lakehouse without schemas takes the schema's place. */
	pgf_write_json(
		json, "catalog_name",
		array_of_two(lakehouse->has_schemas ? table->schema : lakehouse->name,
					 table->name));
	pgf_write_text(json, "table_id", statistics->delta_id);
	pgf_write_bool(json, "reset", statistics->reset);
	pgf_write_json(json, "physical_names", array_of_pairs(statistics->physical_names));
}

/* Which files a vacuum, or its preview, is about. */
static void
write_vacuum(PgfJsonWriter *json, const PgfVacuum *vacuum, bool names_retention)
{
	const PgfVacuumOptions *options = &vacuum->options;

	pgf_write_count(json, "retention_ms", vacuum->retention_ms);
	pgf_write_bool(json, "names_retention", names_retention || options->has_retain);
	pgf_write_bool(json, "is_shortened",
				   vacuum->retention_ms < vacuum->table_retention_ms);
	pgf_write_text(json, "inventory", options->inventory);
	pgf_write_text(json, "path_like", options->path_like);
	pgf_write_bool(json, "lite", options->lite);
	if (options->lite)
	{
		pgf_write_text(json, "no_lite", PGF_NO_LITE);
		pgf_write_text(json, "lite_too_late", PGF_LITE_TOO_LATE);
	}
}

/* What must still be true when Spark begins to delete. */
static void
write_proof(PgfJsonWriter *json, const PgfJob *job, const PgfVacuum *vacuum)
{
	const PgfDeltaSnapshot *snapshot = vacuum->log->snapshot;
	const PgfVacuumSurvey *survey = vacuum->survey;

	pgf_write_text(json, "table_id", pgf_from_utf8(snapshot->metadata.id));
	pgf_write_text(
		json, "property",
		pgf_from_utf8(pgf_delta_property(&snapshot->metadata, PGF_FILE_RETENTION_KEY)));

	/* With so short a retention, even what a new commit removes could go at once. */
	if (vacuum->is_held && survey->plan.last_cutoff_ms >= survey->plan.now_ms)
		pgf_write_count(json, "version", snapshot->version);
	pgf_write_count(json, "deadline_ms", job->deadline_ms);
	pgf_write_count(json, "allowance_ms", PGF_START_ALLOWANCE_MS);
	pgf_write_count(json, "longest_wait_ms", PGF_LONGEST_WAIT_MS);
	pgf_write_json(json, "unsafe_periods", pgf_unsafe_periods_json(survey, false));
	if (vacuum->options.lite)
		pgf_write_json(json, "lite_unsafe_periods",
					   pgf_unsafe_periods_json(survey, true));
}

static PgfSparkCall *
call_on(const PgfTable *table, const char *function, List *sections,
		PgfJsonWriter *json)
{
	PgfSparkCall *call = palloc(sizeof(PgfSparkCall));

	pgf_write_text(json, "location", pgf_spark_location(table));
	*call = (PgfSparkCall){NULL, function, sections, pgf_spark_table(table),
						   pgf_written_object(json)};
	return call;
}

static PgfSparkCall *
call_of_plan(const PgfJob *job, const PgfPlan *plan, bool is_for_notebook)
{
	PgfJsonWriter json = {0};
	const char *function = job->action->name;
	List *sections = NIL;
	PgfSparkCall *call;

	switch (plan->kind)
	{
		case PGF_JOB_OPTIMIZE:
		case PGF_JOB_PURGE:
			function = "rewrite";
			sections = list_make1("rewrite");
			write_rewrite(&json, job, &plan->rewrite);
			if (!is_for_notebook)
				pgf_write_text(&json, "where", pgf_filter_clause(plan->rewrite.filter));
			break;
		case PGF_JOB_CHECKPOINT:
			sections = list_make1("checkpoint");
			break;
		case PGF_JOB_ANALYZE:
		case PGF_JOB_RECOMPUTE_STATISTICS:
			sections = list_make1("statistics");
			write_statistics(&json, job->table, &plan->statistics);
			break;
		case PGF_JOB_SET_PROPERTIES:
			sections = list_make1("properties");
			pgf_write_json(&json, "properties",
						   array_of_pairs(plan->properties.changes));
			break;
		case PGF_JOB_VACUUM:
			sections = list_make2("vacuum", "deletion");
			if (plan->vacuum->options.inventory != NULL)
				sections = lappend(sections, "inventory");

			/* With RETAIN, Spark's own check also fails a notebook after a raise. */
			write_vacuum(&json, plan->vacuum, is_for_notebook);
			write_proof(&json, job, plan->vacuum);
			break;
	}
	call = call_on(job->table, function, sections, &json);
	call->marker = job->marker;
	return call;
}

PgfSparkCall *
pgf_statement_call(const PgfJob *job, const PgfPlan *plan)
{
	return call_of_plan(job, plan, false);
}

PgfSparkCall *
pgf_notebook_call(const PgfJob *job, const PgfPlan *plan)
{
	return call_of_plan(job, plan, true);
}

PgfSparkCall *
pgf_preview_call(const PgfVacuum *vacuum)
{
	PgfJsonWriter json = {0};

	write_vacuum(&json, vacuum, false);
	return call_on(vacuum->table, "preview",
				   list_make3("vacuum", "inventory", "preview"), &json);
}

PgfSparkCall *
pgf_preview_page_call(int64 first, int64 count)
{
	PgfSparkCall *call = palloc(sizeof(PgfSparkCall));
	PgfJsonWriter json = {0};

	pgf_write_count(&json, "first", first);
	pgf_write_count(&json, "end", first + count);
	*call = (PgfSparkCall){.function = "preview_page",
						   .sections = list_make1("preview page"),
						   .plan = pgf_written_object(&json)};
	return call;
}
