/*
 * row_change.c
 *	  What one commit did to the number of live rows.
 */
#include "delta/damage/row_change.h"

#include "delta/log/commits.h"
#include "delta/snapshot/scan.h"

typedef struct Count
{
	uint64_t rows; /* may wrap, but differences stay correct */
	int64_t uncounted_files;
} Count;

static bool
count_file(void *arg, const PgfDeltaFile *file, PgfReadError *error)
{
	Count *count = arg;

	(void) error;
	if (file->rows == PGF_UNKNOWN)
		count->uncounted_files++;
	else
		count->rows += (uint64_t) (file->rows - file->deleted_rows);
	return true;
}

static bool
count_add(void *count, const PgfDeltaAction *action, PgfReadError *error)
{
	return count_file(count, &action->file, error);
}

static bool
count_version(PgfDeltaLog *log, int64_t version, Count *count, PgfReadError *error)
{
	PgfDeltaSnapshot *snapshot = pgf_delta_snapshot_open(log, version, error);
	bool ok = snapshot &&
			  pgf_delta_scan_each(snapshot, PGF_FIELD_ROWS, count_file, count, error);

	pgf_delta_snapshot_close(snapshot);
	return ok;
}

bool
pgf_delta_row_change(PgfDeltaLog *log, int64_t version, PgfRowChange *change,
					 PgfReadError *error)
{
	Count before = {0};
	Count added = {0};
	Count after = {0};

	if (!count_version(log, version - 1, &before, error) ||
		!count_version(log, version, &after, error) ||
		!pgf_delta_commits_each(log, version, version, PGF_ACTION_ADD, PGF_FIELD_ROWS,
								count_add, &added, error))
		return false;
	*change = (PgfRowChange){.rows = (int64_t) (after.rows - before.rows),
							 .uncounted_added = added.uncounted_files,
							 .uncounted_removed = before.uncounted_files +
												  added.uncounted_files -
												  after.uncounted_files};
	return true;
}
