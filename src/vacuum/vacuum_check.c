/*
 * vacuum_check.c
 *	  What one vacuum would delete, and whether it may.
 *
 * A vacuum runs only if the log proves that Spark would delete no file that a version
 * in the retention window, a hold or a clone needs.
 */
#include "postgres.h"

#include "common/int.h"
#include "utils/timestamp.h"

#include "delta/snapshot/retention.h"
#include "fabric/rest/discovery.h"
#include "fabric/rest/rest.h"
#include "jobs/engine.h"
#include "pg/text.h"
#include "pg/try.h"
#include "pg/wait.h"
#include "planner/damage.h"
#include "planner/rewrite_plan.h"
#include "table/period.h"
#include "table/spark.h"
#include "vacuum/clones.h"
#include "vacuum/holds.h"
#include "vacuum/vacuum_check.h"

PgfVacuumOptions
pgf_vacuum_options(const PgfJob *job)
{
	const PgfJson *json = job->options;
	PgfVacuumOptions options = {.lite = pgf_json_member(json, "mode") != NULL,
								.inventory = pgf_json_member_string(json, "inventory"),
								.path_like = pgf_json_member_string(json, "path_like"),
								.force =
									pgf_json_is_true(pgf_json_member(json, "force"))};

	options.has_retain =
		pgf_json_int64(pgf_json_member(json, "retain_hours"), &options.retain_hours);
	return options;
}

PgfVacuum *
pgf_vacuum_open(PgfTableLog *log, const PgfVacuumOptions *options)
{
	PgfVacuum *vacuum = palloc(sizeof(PgfVacuum));
	int64 own_ms = pgf_file_retention(log);

	*vacuum = (PgfVacuum){
		.table = log->table,
		.log = log,
		.options = *options,
		.engine = pgf_preferred_engine(log->table, PGF_JOB_VACUUM, NULL),
		.location = pgf_table_location(log->table),
		.table_retention_ms = own_ms,
		.retention_ms =
			options->has_retain ? options->retain_hours * PGF_HOUR_MS : own_ms};
	if (vacuum->retention_ms > own_ms)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot retain %s of table \"%s\", which keeps only %s",
					   pgf_format_period(vacuum->retention_ms), log->table->label,
					   pgf_format_period(own_ms)),
				errdetail("Checkpoints forget the files that were removed before that, "
						  "so Spark would delete them whatever it was told to retain."),
				errhint("Raise the table's retention with fabric.set_retention(), or "
						"leave retain out."));
	return vacuum;
}

typedef struct Runtime
{
	const PgfServer *server;
	const char *version;
} Runtime;

static void
ask_for_runtime(void *arg)
{
	Runtime *runtime = arg;
	const PgfJson *settings =
		pgf_rest_get(runtime->server, "read a workspace's Spark settings",
					 psprintf("/v1/workspaces/%s/spark/settings",
							  pgf_lakehouse(runtime->server)->workspace_id));

	runtime->version = pgf_json_member_string(pgf_json_member(settings, "environment"),
											  "runtimeVersion");
}

/*
 * Runtime 1 has no LITE, and always spares a folder named "metadata".  If Fabric will
 * not say, we assume the newer runtime, which deletes more.
 */
static bool
has_old_runtime(const PgfTable *table)
{
	Runtime runtime = {table->server};

	return table->folder == NULL && pgf_try(ask_for_runtime, &runtime) == NULL &&
		   runtime.version != NULL && strncmp(runtime.version, "1.", 2) == 0;
}

static void
spare_metadata_folders(const PgfVacuum *vacuum)
{
	PgfVacuumFile *files = vacuum->survey->files.items;
	bool asked = false;

	for (size_t i = 0; i < vacuum->survey->files.count; i++)
	{
		if (!pgf_path_has_name(pgf_slice(files[i].path), "metadata"))
			continue;
		if (!asked && !has_old_runtime(vacuum->table))
			return;
		asked = files[i].spared = true;
	}
}

typedef struct Surveying
{
	PgfVacuumPlan plan;
	PgfVacuum *vacuum;
} Surveying;

static bool
survey_step(const PgfTableLog *log, void *arg, PgfReadError *error)
{
	Surveying *surveying = arg;

	surveying->vacuum->survey =
		pgf_vacuum_survey(log->snapshot, &surveying->plan, error);
	return surveying->vacuum->survey != NULL;
}

static void
release_survey(void *vacuum)
{
	pgf_vacuum_close(((PgfVacuum *) vacuum)->survey);
}

static void
survey(PgfVacuum *vacuum, bool proof, int64 last_start_ms)
{
	bool lacks_lite = vacuum->options.lite && has_old_runtime(vacuum->table);
	int64 now_ms = pgf_epoch_ms();
	Surveying surveying = {
		{.location = vacuum->location,
		 .now_ms = now_ms,
		 .cutoff_ms = now_ms - vacuum->retention_ms,
		 .lite = vacuum->options.lite,
		 .lacks_lite = lacks_lite,
		 .proof = proof,
		 .last_cutoff_ms = Max(now_ms, last_start_ms) - vacuum->retention_ms},
		vacuum};

	pgf_release_with_context(release_survey, vacuum);
	pgf_table_log_run(vacuum->log, survey_step, &surveying);
	spare_metadata_folders(vacuum);
}

void
pgf_vacuum_look(PgfVacuum *vacuum)
{
	survey(vacuum, false, 0);
}

static PgfVacuumSchedule
schedule_of(const PgfVacuum *vacuum, const PgfJob *job)
{
	const PgfServer *server = vacuum->table->server;
	const PgfVacuumGuarantees *guarantees = &vacuum->engine->vacuum;
	int64 now_ms = pgf_epoch_ms();
	int64 deadline_ms;

	if (job == NULL && vacuum->table->folder != NULL)
		return (PgfVacuumSchedule){now_ms, now_ms, .checks_at_start = true};
	deadline_ms = job ? job->deadline_ms : now_ms + server->job_timeout_ms;
	return (PgfVacuumSchedule){deadline_ms - server->job_timeout_ms, deadline_ms,
							   guarantees->checks_at_start, guarantees->late_start_ms};
}

void
pgf_vacuum_prove(PgfVacuum *vacuum, const PgfJob *job)
{
	PgfVacuumSchedule schedule = schedule_of(vacuum, job);

	survey(vacuum, true, pgf_last_start(&schedule));
	vacuum->job = job;
	vacuum->timing = pgf_vacuum_timing(vacuum->survey, &schedule);
}

int64
pgf_vacuum_total(const PgfVacuum *vacuum, int64 *bytes)
{
	const PgfVacuumFile *files = vacuum->survey->files.items;
	int64 count = 0;

	*bytes = 0;
	for (size_t i = 0; i < vacuum->survey->files.count; i++)
	{
		if (files[i].spared)
			continue;
		count++;
		if (*bytes < 0 || files[i].size < 0 ||
			pg_add_s64_overflow(*bytes, files[i].size, bytes))
			*bytes = -1;
	}
	return count;
}

List *
pgf_vacuum_damage(PgfVacuum *vacuum)
{
	const PgfDamage *damage = pgf_find_damage(vacuum->log);
	PgfVacuumFile *files = vacuum->survey->files.items;

	if (damage->kinds[PGF_DAMAGE_DROPPED].count > 0 ||
		damage->kinds[PGF_DAMAGE_MISSING].count > 0)
		for (size_t i = 0; i < vacuum->survey->files.count; i++)
			files[i].spared = true;
	return pgf_damage_blockers(damage);
}

static List *
window_blockers(const PgfVacuum *vacuum)
{
	const PgfVacuumTiming *timing = &vacuum->timing;

	if (timing->files_in_the_way == 0)
		return NIL;
	return pgf_add_blocker(
		NIL, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
		psprintf(
			"Spark would delete %s needed inside the retention of %s, so a vacuum "
			"is not allowed until %s",
			pgf_counted(timing->files_in_the_way, "file"),
			pgf_format_period(vacuum->retention_ms),
			timestamptz_to_str(time_t_to_timestamptz(timing->start_ms / 1000 + 1))),
		"Vacuum after that time. This happens when the retention is raised after a "
		"checkpoint has forgotten removed files, or when a writer dates a removal long "
		"before its commit.");
}

static List *
path_blockers(const PgfVacuumSurvey *survey)
{
	List *blockers = NIL;

	if (survey->misspelled != NULL)
		blockers = pgf_add_blocker(
			blockers, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
			psprintf("the log escapes the path \"%s\" differently than Spark does, so "
					 "Spark would delete a file that is in use",
					 pgf_readable(survey->misspelled)),
			"Rewrite such files with Spark, and vacuum once the retention has passed.");
	if (survey->escaping != NULL)
		blockers = pgf_add_blocker(
			blockers, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
			psprintf("a commit removes \"%s\", which LITE would delete although it is "
					 "not among the table's data",
					 pgf_readable(survey->escaping)),
			"Use mode 'full'.");
	if (survey->nested_log != NULL)
		blockers = pgf_add_blocker(
			blockers, ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST,
			psprintf("its folder holds another table, with the log \"%s\", whose data "
					 "Spark would take for leftovers",
					 pgf_readable(survey->nested_log)),
			"Move that table elsewhere, or delete it.");
	return blockers;
}

List *
pgf_vacuum_blockers(PgfVacuum *vacuum, Oid role)
{
	List *blockers = pgf_vacuum_damage(vacuum);

	blockers = list_concat(blockers, pgf_hold_blockers(vacuum));
	blockers = list_concat(blockers, window_blockers(vacuum));
	blockers = list_concat(blockers, path_blockers(vacuum->survey));
	return list_concat(blockers, pgf_clone_blockers(vacuum, role));
}
