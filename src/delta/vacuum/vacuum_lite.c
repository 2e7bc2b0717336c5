/*
 * vacuum_lite.c
 *	  The files of VACUUM LITE: those that the commits up to the cutoff have removed.
 *
 * A marker in the log's folder names the last commit that a LITE vacuum dealt with, and
 * the next one starts after it.
 */
#include "delta/vacuum/vacuum_state.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/json_scan.h"
#include "delta/snapshot/retention.h"

#define MARKER_PATH PGF_LOG_FOLDER "/_last_vacuum_info"
#define MARKER_KEY "latestCommitVersionOutsideOfRetentionWindow"
#define MOST_MARKER_BYTES 4096

static int64_t
parse_marker(PgfSlice text)
{
	PgfArena arena = {0};
	PgfJsonScan scan = pgf_scan_start(text, &arena);
	int64_t version = PGF_UNKNOWN;
	PgfSlice key;

	pgf_scan_enter(&scan, '{');
	while (pgf_scan_member(&scan, &key))
	{
		if (pgf_slice_is(key, MARKER_KEY))
			version = pgf_scan_integer(&scan, PGF_UNKNOWN);
		else
			pgf_scan_skip(&scan);
	}
	pgf_arena_free(&arena);
	return pgf_scan_finish(&scan) ? version : PGF_UNKNOWN;
}

/* Like Spark, takes a damaged marker for none. */
static bool
read_marker(PgfStorage *storage, int64_t *version, PgfReadError *error)
{
	PgfArray text = {0};
	bool is_read =
		storage->read_whole(storage, MARKER_PATH, MOST_MARKER_BYTES, &text, error);

	*version = is_read && text.count > 0
				   ? parse_marker((PgfSlice){text.items, text.count})
				   : PGF_UNKNOWN;
	pgf_array_free(&text);
	return is_read || error->kind == PGF_READ_NOT_FOUND ||
		   error->kind == PGF_READ_LIMIT;
}

bool
pgf_vacuum_mark_lite_done(const PgfVacuumSurvey *survey, PgfReadError *error)
{
	char text[MOST_MARKER_BYTES];

	snprintf(text, sizeof(text), "{\"" MARKER_KEY "\":%" PRId64 "}\n",
			 survey->lite_version);
	return pgf_storage_overwrite(
		((const PgfSurveyState *) survey)->snapshot->log->storage, MARKER_PATH,
		pgf_slice(text), error);
}

/* Of several mentions of a file, the one with the latest time counts. */
static bool
consider_for_lite(PgfSurveyState *state, const PgfDeparture *departure,
				  PgfReadError *error)
{
	int64_t cutoff_ms = state->public.plan.cutoff_ms;
	bool is_removal = departure->action->kind == PGF_ACTION_REMOVE;
	int64_t time_ms = is_removal ? departure->action->file.time_ms : PGF_UNKNOWN;
	PgfKnownPath *known =
		pgf_path_add(state, pgf_path_key(state, departure->path), error);
	PgfVacuumFile *file = pgf_path_file(state, known);

	if (!known)
		return false;
	if (known->kept_until_ms >= cutoff_ms)
		return true;

	/* An exact survey deletes nothing hidden, such as the log or what ".." leads to. */
	if (state->public.plan.exact && pgf_path_is_hidden(state, departure->path))
		return true;
	if (!file && !(file = pgf_survey_add_file(state, known, departure->path, error)))
		return false;

	if (file->reason == PGF_VACUUM_UNREFERENCED)
		file->reason = is_removal ? PGF_VACUUM_REMOVED : PGF_VACUUM_CHANGE_DATA;
	if (time_ms >= file->modified_ms)
	{
		file->size = departure->size;
		file->modified_ms = time_ms;
		file->spared = time_ms >= cutoff_ms;
	}
	return true;
}

bool
pgf_survey_lite(PgfSurveyState *state, PgfReadError *error)
{
	const PgfDeltaLog *log = state->snapshot->log;
	int64_t latest = state->snapshot->version;
	int64_t last =
		pgf_delta_version_at(log, state->commit_times, state->public.plan.cutoff_ms);
	int64_t done;

	state->public.lite_impossible = state->public.plan.lacks_lite;
	if (state->public.lite_impossible || last == PGF_UNKNOWN)
		return true;
	if (!read_marker(log->storage, &done, error))
		return false;

	/* Commits that no LITE vacuum has seen may have been cleaned up. */
	if (log->commit_versions[0] != 0 && done < log->commit_versions[0])
	{
		state->public.lite_impossible = true;
		return true;
	}
	if (last > done)
		state->public.lite_version = last;
	return pgf_survey_departures(state, done < latest ? done + 1 : latest, last,
								 consider_for_lite, NULL, error);
}
