/*
 * maintenance_job_engine.c
 *	  The engine that uses Fabric's table maintenance API.
 */
#include "postgres.h"

#include "datatype/timestamp.h"

#include "delta/snapshot/retention.h"
#include "engines/engines.h"
#include "engines/item_engine.h"
#include "fabric/rest/discovery.h"
#include "fabric/rest/rest.h"
#include "pg/json_writer.h"

#define LONGEST_TABLE_NAME 256
#define LONGEST_SCHEMA_NAME 128

static const char *const abilities[] = {"optimize",
										"optimize.vorder",
										"optimize.zorder_by",
										"optimize.then_vacuum",
										"purge",
										"purge.then_vacuum",
										"vacuum",
										"vacuum.force",
										NULL};

/* The API's pattern lets digits come first, if something else follows. */
static bool
fits_api(const char *name, size_t longest)
{
	return strlen(name) <= longest &&
		   pgf_is_plain_name(name + strspn(name, "0123456789"));
}

static const char *
refuse_names(const PgfWork *work)
{
	const PgfJson *columns = pgf_json_member(work->options, "zorder_by");

	if (!fits_api(work->table->name, LONGEST_TABLE_NAME) ||
		!fits_api(work->table->schema, LONGEST_SCHEMA_NAME))
		return "it takes only names of ASCII letters, digits and underscores, not all "
			   "digits";

	/* Nothing says whether Fabric quotes them. */
	for (size_t i = 0; i < pgf_json_length(columns); i++)
	{
		const char *column = pgf_json_string(pgf_json_element(columns, i));

		if (column == NULL || !pgf_is_plain_name(column))
			return "it orders only by top-level columns with names of ASCII letters, "
				   "digits and underscores";
	}
	return pgf_ambiguous_table(work->table);
}

static const char *
refuse_work(PgfWork work)
{
	const char *refusal = pgf_unsupported_work(&work, abilities);

	return refusal ? refusal : refuse_names(&work);
}

static const char *
maintenance_refusal(const PgfRequest *request)
{
	return refuse_work(pgf_work_of_request(request));
}

/* Unless asked, V-Order is kept where the table has it, and else not mentioned. */
static const char *
optimize_settings(const PgfJson *options, const PgfJson *checked)
{
	const PgfJson *columns = pgf_json_member(options, "zorder_by");
	const PgfJson *vorder = pgf_json_member(options, "vorder");
	const PgfJson *vordered = pgf_json_member(checked, "vordered");
	PgfJsonWriter settings = {0};

	if (vorder == NULL && pgf_json_is_true(vordered))
		vorder = vordered;
	if (vorder != NULL)
		pgf_write_bool(&settings, "vOrder", pgf_json_is_true(vorder));
	if (columns != NULL)
		pgf_write_json(&settings, "zOrderBy", pgf_json_text(columns));
	return pgf_written_object(&settings);
}

/*
 * Fabric's default may be shorter than the table's retention, and a workspace can turn
 * off the check that would catch that.  So we always name the window that was proved.
 */
static const char *
vacuum_settings(const PgfJson *proved)
{
	int64 retention_ms;
	int64 hours;

	if (!pgf_json_int64(pgf_json_member(proved, "retention_ms"), &retention_ms))
		elog(ERROR, "a vacuum's proof names no retention");
	hours = (retention_ms + PGF_HOUR_MS - 1) / PGF_HOUR_MS;
	return psprintf("{\"retentionPeriod\":\"" INT64_FORMAT ":%02d:00:00\"}",
					hours / HOURS_PER_DAY, (int) (hours % HOURS_PER_DAY));
}

static const char *
execution_data(const PgfJob *job, const PgfJson *checked)
{
	PgfJsonWriter data = {0};

	pgf_write_text(&data, "tableName", job->table->name);
	if (pgf_lakehouse(job->table->server)->has_schemas)
		pgf_write_text(&data, "schemaName", job->table->schema);

	if (job->action->kind == PGF_JOB_OPTIMIZE)
		pgf_write_json(&data, "optimizeSettings",
					   optimize_settings(job->options, checked));
	else if (job->action->kind == PGF_JOB_VACUUM)
		pgf_write_json(&data, "vacuumSettings", vacuum_settings(checked));
	else
		pgf_write_bool(&data, "purgeDeletionVectors", true);
	return pgf_written_object(&data);
}

static const char *
maintenance_submit(const PgfJob *job, const PgfCommand *command)
{
	const char *lakehouse_id = pgf_lakehouse(job->table->server)->id;

	pgf_fail_if_refused(job, refuse_work(pgf_work_of_job(job)));
	return pgf_item_submit(
		job, lakehouse_id,
		psprintf("lakehouses/%s/jobs/tableMaintenance/instances", lakehouse_id),
		psprintf("{\"executionData\":%s}", execution_data(job, pgf_checked(command))));
}

static PgfSearch
maintenance_search(const PgfJob *job, const char **remote_id)
{
	return pgf_item_search(job, "TableMaintenance");
}

/*
 * Fabric may skip a maintenance job while another runs on the same lakehouse.  It knows
 * of no deadline, and the worker that would cancel an overdue job may be down.
 */
const PgfEngine pgf_maintenance_job_engine = {
	.name = "maintenance_job",
	.billing = PGF_BILLED_BY_JOB,
	.queue_scope = PGF_QUEUE_PER_LAKEHOUSE,
	.vacuum = {.late_start_ms = PGF_FABRIC_LIMITS_MS},
	.check_options = pgf_refuse_spark_settings,
	.refusal = maintenance_refusal,
	.submit = maintenance_submit,
	.search = maintenance_search,
	.poll = pgf_item_poll,
	.cancel = pgf_item_cancel,
};
