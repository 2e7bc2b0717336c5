/*
 * damage_checkpoint.c
 *	  Compares a snapshot's checkpoint with the commits that it summarizes.
 *
 * Log cleanup leaves an unbroken run of the newest commits.  For each file that the run
 * mentions, the file's last action says whether it is live, whatever came before.  If
 * the run starts at version 0, no other file is live.
 */
#include "delta/damage/damage.h"

#include "delta/damage/file_index.h"
#include "delta/log/commits.h"
#include "delta/snapshot/scan.h"

#define FIELDS (PGF_FIELD_PATH | PGF_FIELD_VECTOR)

/*
 * A file's last commit.  If that both added and removed it, either state is accepted.
 */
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

/* Returns the first version of the unbroken run of commits that ends at "last". */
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
 * Restarts the run after a commit that is corrupt or has just been cleaned up, since no
 * reader needs the commits before a checkpoint.  Returns false for any other error.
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

/*
 * Reads the run, past the checkpoint too, as a later commit may have repaired a fault.
 */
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

/* Counts the files that the checkpoint lacks, rereading the commits for their paths. */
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

	/* Skip verified commits, unless their version shows that the table was replaced. */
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
