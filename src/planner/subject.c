/*
 * subject.c
 *	  The checks that precede a command, both when it is asked for and when it is run.
 */
#include "postgres.h"

#include "health/health.h"
#include "pg/json_writer.h"
#include "pg/text.h"
#include "pg/try.h"
#include "planner/damage.h"
#include "planner/subject.h"
#include "table/eligibility.h"

typedef struct Reading
{
	PgfSubject subject;
	PgfDeltaNames zorder_by;
	PgfTableLog *log;
} Reading;

typedef struct Probe
{
	const PgfTable *table;
	const char *reason;
} Probe;

static void
probe_shortcut(void *arg)
{
	Probe *probe = arg;

	probe->reason = pgf_shortcut_reason(probe->table);
}

const char *
pgf_never_maintain_unread(const PgfTable *table)
{
	Probe probe = {table};

	/* Without OneLake, Fabric's list of shortcuts is all that there is to go by. */
	if (pgf_try(probe_shortcut, &probe) != NULL && pgf_shortcut_target(table) != NULL)
		return "it is a shortcut, and belongs to the owner of its target";
	return probe.reason;
}

static void
read_log(void *arg)
{
	Reading *reading = arg;

	reading->log = pgf_table_log_open(reading->subject.table);
	reading->subject.damage = pgf_find_damage(reading->log);
	reading->subject.layout = pgf_read_layout(reading->log, reading->zorder_by);
	reading->subject.checkpoint_version = reading->log->snapshot->checkpoint_version;
}

/* The first is enough: table_findings() lists them all. */
static void
refuse(const char *verb, const PgfTable *table, List *obstacles)
{
	pgf_refuse(verb, table, list_truncate(obstacles, 1));
}

static void
check_unread_is_allowed(const PgfSubject *subject)
{
	const PgfObstacle *obstacle = pgf_risk_obstacle(PGF_RISK_UNREAD_LOG);

	if (pgf_unaccepted_risk(subject->table, NULL, PGF_RISK_UNREAD_LOG) != PGF_RISK_NONE)
		ereport(ERROR, errcode(obstacle->sqlstate),
				errmsg("cannot maintain table \"%s\": %s", subject->table->label,
					   obstacle->cause),
				errdetail("The error was: %s.", subject->log_error->message),
				errhint("%s", obstacle->hint));
}

static void
check_identity(const PgfTableLog *log, const char *expected_id)
{
	const char *id = pgf_readable(log->snapshot->metadata.id);

	if (expected_id != NULL && id != NULL && strcmp(id, expected_id) != 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table \"%s\" was replaced after the job was queued",
					   log->table->label),
				errdetail("Its Delta id was %s, and is now %s.", expected_id, id),
				errhint("Ask again if the new table needs maintenance."));
}

PgfSubject
pgf_subject(const PgfTable *table, const PgfRemedyOptions *options, bool find_zordered)
{
	Reading reading = {.subject = {table}};
	PgfSubject *subject = &reading.subject;

	if (find_zordered)
		reading.zorder_by = pgf_zorder_names(options);
	subject->log_error = pgf_try(read_log, &reading);
	if (subject->log_error != NULL &&
		(options->table_id != NULL || subject->damage != NULL ||
		 !pgf_log_is_closed_to_us(subject->log_error)))
		ReThrowError(subject->log_error);
	if (subject->layout != NULL)
		check_identity(reading.log, options->table_id);

	pgf_refuse_maintenance(table, subject->layout ? pgf_never_maintain(reading.log)
												  : pgf_never_maintain_unread(table));
	pgf_options_check(table, subject->layout, options);
	if (subject->log_error != NULL)
		check_unread_is_allowed(subject);
	else
	{
		refuse("maintain", table, pgf_checkpoint_obstacles(subject->damage));
		subject->risk = pgf_find_risk(reading.log, subject->layout);
	}
	if (reading.log != NULL)
		pgf_table_log_close(reading.log);
	return *subject;
}

bool
pgf_check_rewrite(const PgfSubject *subject)
{
	PgfRewriteRisk risk;

	if (subject->layout == NULL)
		return false;
	refuse("rewrite", subject->table, pgf_damage_obstacles(subject->damage));
	risk = pgf_unaccepted_risk(subject->table, subject->layout, subject->risk);
	if (risk == PGF_RISK_INCREMENTAL)
		refuse("rewrite", subject->table, list_make1(pgf_risk_obstacle(risk)));
	return risk == PGF_RISK_DATAFLOW;
}

static PgfJsonWriter
figures(int64 version, int64 files, int64 bytes, int64 deleted_rows)
{
	PgfJsonWriter json = {0};

	pgf_write_count(&json, "version", version);
	pgf_write_count(&json, "files", files);
	pgf_write_count(&json, "bytes", bytes);
	pgf_write_count(&json, "deleted_rows", deleted_rows);
	return json;
}

const char *
pgf_subject_json(const PgfSubject *subject)
{
	const PgfLayout *layout = subject->layout;
	PgfJsonWriter json;

	if (layout == NULL)
		return NULL;
	json = figures(layout->version, layout->totals.files, layout->totals.bytes,
				   layout->totals.deleted_rows);
	pgf_write_count(&json, "checkpoint", subject->checkpoint_version);
	pgf_write_bool(&json, "vordered", layout->is_vordered);
	return pgf_written_object(&json);
}

PgfTableLog *
pgf_subject_after(const PgfJob *job, PgfVerdict *verdict)
{
	PgfTableLog *log = pgf_table_log_open(job->table);
	PgfDeltaHealth after = pgf_log_health(log, &pgf_default_thresholds).figures;
	PgfJsonWriter json = figures(after.snapshot_version, after.file_count,
								 after.file_size_bytes, after.deleted_row_count);

	check_identity(log, pgf_options_read(job->options).table_id);
	verdict->after = pgf_written_object(&json);
	return log;
}
