/*
 * vacuum.c
 *	  The survey: what a snapshot protects, and what else lies in the table's folder.
 *
 * Only the hash of a protected path is kept, and only a file that the log does not
 * protect is asked for its size and time.
 */
#include "delta/vacuum/vacuum_state.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "delta/log/listing.h"
#include "delta/snapshot/retention.h"
#include "delta/snapshot/scan.h"
#include "delta/vacuum/references.h"

#define NEWEST_WRITER_VERSION 7

/* Paths that a worker gathers before it takes the lock. */
#define BATCH_SIZE 1024

/* None of these keeps files where VACUUM would not know to leave them. */
static const char *const known_writer_features[] = {"allowColumnDefaults",
													"appendOnly",
													"changeDataFeed",
													"checkConstraints",
													"checkpointProtection",
													"clustering",
													"collations",
													"collations-preview",
													"columnMapping",
													"deletionVectors",
													"domainMetadata",
													"generatedColumns",
													"geospatial",
													"icebergCompatV1",
													"icebergCompatV2",
													"icebergCompatV3",
													"icebergWriterCompatV1",
													"identityColumns",
													"inCommitTimestamp",
													"inCommitTimestamp-preview",
													"invariants",
													"materializePartitionColumns",
													"rowTracking",
													"timestampNtz",
													"typeWidening",
													"typeWidening-preview",
													"v2Checkpoint",
													"vacuumProtocolCheck",
													"variantShredding",
													"variantShredding-preview",
													"variantType",
													"variantType-preview"};

typedef struct Batch
{
	PgfArena scratch;
	bool has_absolute_paths;
	size_t count;
	PgfKnownPath paths[BATCH_SIZE];
} Batch;

typedef struct Protecting
{
	PgfSurveyState *state;
	pthread_mutex_t lock;
	Batch *batches; /* one for each worker */
} Protecting;

typedef struct Listing
{
	PgfSurveyState *state;
	bool yields_files; /* else LITE has found them */
} Listing;

static bool
check_writer_protocol(const PgfDeltaProtocol *protocol, PgfReadError *error)
{
	PgfDeltaNames known = {known_writer_features, sizeof(known_writer_features) /
													  sizeof(known_writer_features[0])};

	if (protocol->writer_version > NEWEST_WRITER_VERSION)
		return pgf_read_fail(error, PGF_READ_UNSUPPORTED,
							 "VACUUM requires unsupported writer version %" PRId64,
							 protocol->writer_version);
	for (size_t i = 0; i < protocol->writer_features.count; i++)
		if (!pgf_delta_names_contain(known, protocol->writer_features.names[i]))
			return pgf_read_fail(error, PGF_READ_UNSUPPORTED,
								 "VACUUM requires unsupported writer feature \"%s\"",
								 protocol->writer_features.names[i]);
	return true;
}

static bool
merge_batch(PgfSurveyState *state, Batch *batch, PgfReadError *error)
{
	for (size_t i = 0; i < batch->count; i++)
	{
		const PgfKnownPath *found = &batch->paths[i];
		PgfKnownPath *known = pgf_path_add(state, found->key, error);

		if (!known)
			return false;
		if (known->kept_until_ms < found->kept_until_ms)
			known->kept_until_ms = found->kept_until_ms;
		known->in_snapshot = true;
		known->misspelled |= found->misspelled;
		known->stored = found->stored;
	}
	state->public.has_absolute_paths |= batch->has_absolute_paths;
	batch->count = 0;
	return true;
}

static void
gather(const PgfSurveyState *state, Batch *batch, const PgfDeltaFile *file,
	   PgfSlice path, PgfSlice logged)
{
	bool proof = state->public.plan.proof;

	if (path.data)
		batch->paths[batch->count++] = (PgfKnownPath){
			.key = pgf_path_key(state, path),
			.kept_until_ms = file->removed ? file->time_ms : PGF_FOR_EVER,
			.misspelled = proof && logged.data && pgf_path_is_misspelled(logged),
			.stored = proof && pgf_path_is_hidden(state, path)};
}

static bool
protect_file(void *arg, int worker, const PgfDeltaFile *file, PgfReadError *error)
{
	Protecting *protecting = arg;
	Batch *batch = &protecting->batches[worker];
	PgfActionPaths paths;
	bool ok;

	if (!pgf_action_paths(protecting->state->public.plan.location, file,
						  &batch->scratch, &paths, error))
		return false;
	gather(protecting->state, batch, file, paths.data, file->logged_path);
	gather(protecting->state, batch, file, paths.vector, (PgfSlice){0});
	batch->has_absolute_paths |= pgf_file_refers_outside(file);
	if (batch->count + 2 <= BATCH_SIZE)
		return true;

	pgf_arena_reset(&batch->scratch);
	pthread_mutex_lock(&protecting->lock);
	ok = merge_batch(protecting->state, batch, error);
	pthread_mutex_unlock(&protecting->lock);
	return ok;
}

static bool
protect_snapshot(PgfSurveyState *state, PgfReadError *error)
{
	Protecting protecting = {state, PTHREAD_MUTEX_INITIALIZER,
							 calloc(PGF_MAX_CPU_WORKERS, sizeof(Batch))};
	bool ok;

	if (!protecting.batches)
		return pgf_read_no_memory(error);
	ok = pgf_delta_scan_parallel(state->snapshot,
								 PGF_FIELD_PATH | PGF_FIELD_TIME | PGF_FIELD_VECTOR |
									 PGF_FIELD_TOMBSTONES,
								 protect_file, &protecting, error);
	for (int i = 0; i < PGF_MAX_CPU_WORKERS; i++)
	{
		ok = ok && merge_batch(state, &protecting.batches[i], error);
		pgf_arena_free(&protecting.batches[i].scratch);
	}
	free(protecting.batches);
	return ok;
}

static PgfVacuumReason
reason_for(const PgfKnownPath *known, const char *path)
{
	const char *slash = strrchr(path, '/');

	if (pgf_slice_starts(pgf_slice(path), "_change_data/"))
		return PGF_VACUUM_CHANGE_DATA;
	if (pgf_slice_starts(pgf_slice(slash ? slash + 1 : path), "deletion_vector_"))
		return PGF_VACUUM_DELETION_VECTOR;
	return known->in_snapshot ? PGF_VACUUM_REMOVED : PGF_VACUUM_UNREFERENCED;
}

PgfVacuumFile *
pgf_survey_add_file(PgfSurveyState *state, PgfKnownPath *known, PgfSlice path,
					PgfReadError *error)
{
	PgfArray *files = &state->public.files;
	const char *copy = pgf_arena_copy(&state->names, path, error);
	PgfVacuumFile *file =
		copy ? pgf_array_extend(files, 1, sizeof(PgfVacuumFile), error) : NULL;

	if (file)
	{
		*file =
			(PgfVacuumFile){copy, PGF_UNKNOWN, PGF_UNKNOWN, reason_for(known, copy)};
		known->file = (uint32_t) files->count;
	}
	return file;
}

static void
add_to_total(PgfStoredTotal *total, const PgfStorageEntry *entry)
{
	total->files++;
	total->bytes += entry->size;
	if (total->newest_ms < entry->modified_ms)
		total->newest_ms = entry->modified_ms;
}

void
pgf_path_falls_due(PgfSurveyState *state, PgfKnownPath *known, int64_t due_ms)
{
	PgfPathPast *past = pgf_path_past(state, known);

	if (known->kept_until_ms == PGF_FOR_EVER)
		return;
	if (due_ms <= known->kept_until_ms)
		due_ms = known->kept_until_ms + 1;
	if (past)
		past->due_ms = due_ms;
	known->at_risk = due_ms <= state->public.plan.last_cutoff_ms;
	state->public.takes_files |= known->at_risk;
}

/* Notes from which cutoff on a stored file could go, in any mode of the plan. */
static bool
assess_risk(PgfSurveyState *state, PgfKnownPath *known, const PgfStorageEntry *entry,
			PgfReadError *error)
{
	PgfVacuumSurvey *survey = &state->public;
	PgfPathPast *past = pgf_path_past(state, known);
	int64_t due_ms = entry->modified_ms + 1;

	if (known->misspelled && known->kept_until_ms >= survey->plan.cutoff_ms &&
		due_ms <= survey->plan.last_cutoff_ms && !survey->misspelled)
	{
		survey->misspelled =
			pgf_arena_copy(&state->names, pgf_slice(entry->path), error);
		return survey->misspelled != NULL;
	}

	/* LITE goes by the time of the commit, however young the file is. */
	if (survey->plan.lite && past && due_ms > state->commit_times[past->first_commit])
		due_ms = state->commit_times[past->first_commit];
	pgf_path_falls_due(state, known, due_ms);
	return true;
}

static bool
judge_file(const Listing *listing, PgfStorageEntry *entry, PgfSlice path,
		   PgfReadError *error)
{
	PgfSurveyState *state = listing->state;
	const PgfVacuumPlan *plan = &state->public.plan;
	PgfKnownPath *known = pgf_path_add(state, pgf_path_key(state, path), error);
	int64_t safe_from_ms = plan->proof ? PGF_FOR_EVER : plan->cutoff_ms;
	PgfVacuumFile *file;

	if (!known)
		return false;
	if (entry->size != PGF_UNKNOWN && entry->modified_ms < plan->last_cutoff_ms)
		add_to_total(&state->public.stored, entry);
	known->stored = true;
	if (known->kept_until_ms >= safe_from_ms && !known->misspelled)
		return true;

	if (!pgf_storage_describe(state->snapshot->log->storage, entry, error))
	{
		known->stored = false;
		return error->kind == PGF_READ_NOT_FOUND;
	}
	if (plan->proof && !assess_risk(state, known, entry, error))
		return false;
	if (!listing->yields_files || known->kept_until_ms >= plan->cutoff_ms ||
		entry->modified_ms >= plan->cutoff_ms)
		return true;

	file = pgf_survey_add_file(state, known, path, error);
	if (!file)
		return false;
	file->size = entry->size;
	file->modified_ms = entry->modified_ms;
	return true;
}

static bool
note_nested_log(PgfSurveyState *state, const char *path, PgfReadError *error)
{
	const char *slash = strrchr(path, '/');

	if (state->public.nested_log || !slash || strcmp(slash + 1, PGF_LOG_FOLDER) != 0 ||
		pgf_path_is_hidden(state, (PgfSlice){path, (size_t) (slash - path)}))
		return true;
	state->public.nested_log = pgf_arena_copy(&state->names, pgf_slice(path), error);
	return state->public.nested_log != NULL;
}

static PgfListStep
visit_entry(void *arg, PgfStorageEntry *entry, PgfReadError *error)
{
	const Listing *listing = arg;
	PgfSlice path = pgf_slice(entry->path);

	if (pgf_path_is_hidden(listing->state, path))
		return note_nested_log(listing->state, entry->path, error)
				   ? PGF_LIST_SKIP_FOLDER
				   : PGF_LIST_FAIL;
	return entry->is_folder || judge_file(listing, entry, path, error)
			   ? PGF_LIST_CONTINUE
			   : PGF_LIST_FAIL;
}

static bool
read_commit_times(PgfSurveyState *state, PgfReadError *error)
{
	size_t count = state->snapshot->log->commit_count + 1;

	state->commit_times = calloc(count, sizeof(int64_t));
	state->feeds = calloc(count, sizeof(PgfCommitFeed));
	if (!state->commit_times || !state->feeds)
		return pgf_read_no_memory(error);
	return pgf_delta_commit_times(state->snapshot, state->commit_times, error);
}

static bool
carry_out(PgfSurveyState *state, PgfReadError *error)
{
	const PgfVacuumPlan *plan = &state->public.plan;
	PgfStorage *storage = state->snapshot->log->storage;
	Listing listing = {state};

	if (!check_writer_protocol(&state->snapshot->protocol, error) ||
		!pgf_key_seed_init(&state->seed, error) || !protect_snapshot(state, error))
		return false;
	if ((plan->proof || plan->lite) && !read_commit_times(state, error))
		return false;
	if (plan->proof && !pgf_survey_trace(state, error))
		return false;
	if (plan->lite && plan->lacks_lite)
		state->public.lite_impossible = true;
	else if (plan->lite && !pgf_survey_lite(state, error))
		return false;

	listing.yields_files = !plan->lite || state->public.lite_impossible;
	if ((listing.yields_files || plan->proof) &&
		!storage->list(storage, "", true, visit_entry, &listing, error))
		return false;
	return pgf_survey_unsafe_periods(state, error);
}

static PgfSurveyState
empty_state(PgfDeltaSnapshot *snapshot)
{
	return (PgfSurveyState){.snapshot = snapshot,
							.hides_metadata =
								pgf_metadata_is_hidden(&snapshot->metadata)};
}

PgfVacuumSurvey *
pgf_vacuum_survey(PgfDeltaSnapshot *snapshot, const PgfVacuumPlan *plan,
				  PgfReadError *error)
{
	PgfSurveyState *state = malloc(sizeof(PgfSurveyState));

	if (!state)
	{
		pgf_read_no_memory(error);
		return NULL;
	}
	*state = empty_state(snapshot);
	state->public.plan = *plan;
	if (carry_out(state, error))
		return &state->public;
	pgf_vacuum_close(state);
	return NULL;
}

void
pgf_vacuum_close(void *survey)
{
	PgfSurveyState *state = survey;

	if (!state)
		return;
	pgf_array_free(&state->public.files);
	pgf_array_free(&state->public.unsafe_periods);
	pgf_array_free(&state->paths);
	pgf_array_free(&state->pasts);
	pgf_arena_free(&state->names);
	free(state->slots);
	free(state->commit_times);
	free(state->feeds);
	free(state);
}

PgfVacuumFile *
pgf_vacuum_find(PgfVacuumSurvey *survey, PgfSlice path)
{
	const PgfSurveyState *state = (PgfSurveyState *) survey;

	return pgf_path_file(state, pgf_path_find(state, pgf_path_key(state, path)));
}

PgfVacuumFile *
pgf_vacuum_include(PgfVacuumSurvey *survey, PgfSlice path, PgfReadError *error)
{
	PgfSurveyState *state = (PgfSurveyState *) survey;
	PgfKnownPath *known = pgf_path_add(state, pgf_path_key(state, path), error);

	return known && !known->file ? pgf_survey_add_file(state, known, path, error)
								 : pgf_path_file(state, known);
}

/* The plan's last cutoff is the newest time to count. */
static PgfListStep
count_entry(void *arg, PgfStorageEntry *entry, PgfReadError *error)
{
	PgfSurveyState *state = arg;

	if (pgf_path_is_hidden(state, pgf_slice(entry->path)))
		return PGF_LIST_SKIP_FOLDER;
	if (!pgf_storage_describe(state->snapshot->log->storage, entry, error))
		return PGF_LIST_FAIL;
	if (!entry->is_folder && entry->modified_ms <= state->public.plan.last_cutoff_ms)
		add_to_total(&state->public.stored, entry);
	return PGF_LIST_CONTINUE;
}

bool
pgf_vacuum_recount(PgfDeltaSnapshot *snapshot, PgfStoredTotal *total,
				   PgfReadError *error)
{
	PgfStorage *storage = snapshot->log->storage;
	PgfSurveyState state = empty_state(snapshot);

	state.public.plan.last_cutoff_ms = total->newest_ms;
	if (!storage->list(storage, "", true, count_entry, &state, error))
		return false;
	*total = state.public.stored;
	return true;
}
