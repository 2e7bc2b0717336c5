/*
 * damage_checkpoint.c
 *	  Holds a snapshot's checkpoint against the commits that it stands for.
 *
 * Log cleanup leaves an unbroken run of the newest commits.  For each file that the run
 * mentions, its last action says whether the file is live, whatever came before.  If
 * the run starts at version 0, no other file is live.
 */
#include "delta/damage/damage.h"

#include "delta/damage/file_index.h"
#include "delta/log/commits.h"
#include "delta/snapshot/scan.h"

#define FIELDS (PGF_FIELD_PATH | PGF_FIELD_VECTOR)

/* What the last commit to mention a file did to it.  Doing both settles nothing. */
typedef struct Mention
{
	int64_t version;
	bool added;
	bool removed;
	bool in_snapshot;
} Mention;

typedef struct Comparison
{
	PgfDeltaSnapshot *snapshot;
	int64_t first;	 /* of the run */
	int64_t reached; /* the last commit that has yielded an action */
	PgfFileIndex mentions;
	PgfDamage *damage;
} Comparison;

static int64_t
start_of_run(const PgfDeltaLog *log, int64_t last)
{
	int64_t first = last + 1;

	for (size_t i = log->commit_count; i > 0; i--)
		if (log->commit_versions[i - 1] == first - 1)
			first--;
	return first;
}

static bool
note_mention(void *arg, const PgfDeltaAction *action, PgfReadError *error)
{
	Comparison *comparison = arg;
	Mention fresh = {.version = action->version};
	Mention *mention = pgf_file_index_enter(&comparison->mentions, &action->file,
											&fresh, sizeof(Mention), error);

	if (!mention)
		return false;
	if (mention->version != action->version)
		*mention = fresh;
	mention->added |= action->kind == PGF_ACTION_ADD;
	mention->removed |= action->kind == PGF_ACTION_REMOVE;
	comparison->reached = action->version;
	return true;
}

/*
 * No reader needs the commits before a checkpoint, so one of them that is garbled, or
 * that log cleanup has just taken, only shortens the run.  False for any other error.
 */
static bool
shorten_run(Comparison *comparison, PgfReadError *error)
{
	int64_t first = comparison->reached + 1;

	if (error->kind == PGF_READ_NOT_FOUND)
	{
		PgfDeltaLog *log =
			pgf_delta_log_open(comparison->snapshot->log->storage, error);
		int64_t survivor;

		if (!log)
			return false;
		survivor = start_of_run(log, comparison->snapshot->version);
		pgf_delta_log_close(log);
		first = survivor > first ? survivor : first;
	}
	else if (error->kind != PGF_READ_CORRUPT)
		return false;
	comparison->first = first;
	pgf_file_index_free(&comparison->mentions);
	return true;
}

static bool
has_run(const Comparison *comparison)
{
	return comparison->first <= comparison->snapshot->checkpoint_version;
}

/* It goes on past the checkpoint, since a later commit may have mended the fault. */
static bool
read_run(Comparison *comparison, PgfReadError *error)
{
	while (has_run(comparison))
	{
		comparison->reached = comparison->first;
		if (pgf_delta_commits_each(comparison->snapshot->log, comparison->first,
								   comparison->snapshot->version,
								   PGF_ACTION_ADD | PGF_ACTION_REMOVE, FIELDS,
								   note_mention, comparison, error))
			break;
		if (!shorten_run(comparison, error))
			return false;
	}
	return true;
}

static bool
compare_live_file(void *arg, const PgfDeltaFile *file, PgfReadError *error)
{
	Comparison *comparison = arg;
	Mention *mention =
		pgf_file_index_find(&comparison->mentions, file, sizeof(Mention));

	(void) error;
	if (mention)
		mention->in_snapshot = true;
	if (mention ? !mention->added : comparison->first == 0)
		pgf_count_damaged(&comparison->damage->kinds[PGF_DAMAGE_REVIVED], file->path);
	return true;
}

static bool
is_dropped(const Mention *mention)
{
	return mention->added && !mention->removed && !mention->in_snapshot;
}

static bool
count_if_dropped(void *arg, const PgfDeltaAction *action, PgfReadError *error)
{
	Comparison *comparison = arg;
	const Mention *mention =
		pgf_file_index_find(&comparison->mentions, &action->file, sizeof(Mention));

	(void) error;
	if (mention && is_dropped(mention) && mention->version == action->version)
		pgf_count_damaged(&comparison->damage->kinds[PGF_DAMAGE_DROPPED],
						  action->file.path);
	return true;
}

/* The index keeps no paths, so the commits are read again if any is wanted. */
static bool
count_dropped(Comparison *comparison, PgfReadError *error)
{
	const Mention *mentions = comparison->mentions.records.items;
	bool has_any = false;

	for (size_t i = 0; i < comparison->mentions.records.count; i++)
		has_any |= is_dropped(&mentions[i]);
	return !has_any || pgf_delta_commits_each(
						   comparison->snapshot->log, comparison->first,
						   comparison->snapshot->checkpoint_version, PGF_ACTION_ADD,
						   FIELDS, count_if_dropped, comparison, error);
}

bool
pgf_compare_checkpoint(PgfDeltaSnapshot *snapshot, int64_t sound_checkpoint,
					   PgfDamage *damage, PgfReadError *error)
{
	Comparison comparison = {.snapshot = snapshot,
							 .first = start_of_run(snapshot->log, snapshot->version),
							 .damage = damage};
	bool ok;

	/* A sound checkpoint that is newer than this one belonged to an earlier table. */
	if (sound_checkpoint >= comparison.first &&
		sound_checkpoint <= snapshot->checkpoint_version)
		comparison.first = sound_checkpoint + 1;

	ok = read_run(&comparison, error) &&
		 (!has_run(&comparison) ||
		  (pgf_delta_scan_each(snapshot, FIELDS, compare_live_file, &comparison,
							   error) &&
		   count_dropped(&comparison, error)));
	pgf_file_index_free(&comparison.mentions);
	return ok;
}
