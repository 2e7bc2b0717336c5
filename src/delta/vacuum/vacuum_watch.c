/*
 * vacuum_watch.c
 *	  Holds the commits that came after a survey against its list of files.
 */
#include "delta/vacuum/vacuum_watch.h"

#include <inttypes.h>

#include "delta/log/listing.h"
#include "delta/snapshot/retention.h"
#include "delta/vacuum/vacuum_state.h"

typedef struct Reading
{
	PgfVacuumWatch *watch;
	int64_t version; /* of the action at hand */
	PgfArena scratch;
} Reading;

static void
revive(Reading *reading, PgfSlice path)
{
	PgfVacuumFile *file = pgf_vacuum_find(reading->watch->survey, path);

	if (!file || file->spared)
		return;
	file->spared = true;
	if (reading->watch->revived_by == PGF_UNKNOWN)
		reading->watch->revived_by = reading->version;
}

/* For a path that may be one of the table's under another name. */
static bool
revive_reference(void *arg, const char *path, PgfReadError *error)
{
	Reading *reading = arg;
	PgfSlice relative;

	if (pgf_vacuum_file_status(reading->watch->survey, path, &relative) ==
		PGF_FILE_AT_RISK)
		revive(reading, relative);
	return true;
}

static bool
read_file(Reading *reading, const PgfDeltaFile *file, PgfReadError *error)
{
	const char *location = reading->watch->survey->plan.location;
	PgfActionPaths paths;

	if (!pgf_file_references(file, location, &reading->scratch, revive_reference,
							 reading, error) ||
		!pgf_action_paths(location, file, &reading->scratch, &paths, error))
		return false;
	revive(reading, paths.data);
	revive(reading, paths.vector);
	return true;
}

static void
read_metadata(PgfVacuumWatch *watch, const PgfDeltaMetadata *new)
{
	const PgfDeltaMetadata *old =
		&((PgfSurveyState *) watch->survey)->snapshot->metadata;
	PgfReadError unclear;
	int64_t old_ms;
	int64_t new_ms;

	if (strcmp(old->id ? old->id : "", new->id ? new->id : "") != 0)
		watch->void_since = "the table was replaced";
	else if (!pgf_delta_file_retention(old, &old_ms, &unclear) ||
			 !pgf_delta_file_retention(new, &new_ms, &unclear))
		watch->void_since = "the retention became unclear";
	else if (new_ms > old_ms)
		pgf_vacuum_need_window(watch->survey, watch->survey->plan.now_ms - new_ms);
}

static bool
read_action(void *arg, const PgfDeltaAction *action, PgfReadError *error)
{
	Reading *reading = arg;
	PgfReadError unsupported;

	reading->version = action->version;
	if (action->kind == PGF_ACTION_METADATA)
		read_metadata(reading->watch, &action->metadata);
	else if (action->kind != PGF_ACTION_PROTOCOL)
		return read_file(reading, &action->file, error);
	else if (!pgf_check_vacuum_protocol(&action->protocol, &unsupported))
		reading->watch->void_since = "the table got a writer feature that is unknown";
	return true;
}

bool
pgf_vacuum_watch(PgfVacuumWatch *watch, PgfDeltaLog *log, PgfReadError *error)
{
	int64_t latest = log->latest_version;
	Reading reading = {watch};
	bool ok;

	if ((int64_t) pgf_log_commits(log, watch->version + 1, latest).count !=
		latest - watch->version)
		return pgf_read_fail(error, PGF_READ_NOT_FOUND,
							 "the log lacks some of the commits after version %" PRId64,
							 watch->version);
	ok = pgf_delta_commits_each(
		log, watch->version + 1, latest,
		PGF_ACTION_ADD | PGF_ACTION_CDC | PGF_ACTION_METADATA | PGF_ACTION_PROTOCOL,
		PGF_FIELD_PATH | PGF_FIELD_VECTOR, read_action, &reading, error);
	pgf_arena_free(&reading.scratch);
	if (ok)
		watch->version = latest;
	return ok;
}
