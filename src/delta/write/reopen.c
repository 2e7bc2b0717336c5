/*
 * reopen.c
 *	  Tells a table from one that has taken its place.
 */
#include "delta/write/reopen.h"

static void
report_replaced(PgfReadError *error)
{
	pgf_read_error_set(error, PGF_READ_NOT_A_TABLE,
					   "the table was replaced by another after it was read");
}

PgfDeltaLog *
pgf_reopen_log(const PgfDeltaSnapshot *earlier, PgfReadError *error)
{
	PgfDeltaLog *log = pgf_delta_log_open(earlier->log->storage, error);

	if (!log && error->kind == PGF_READ_NOT_A_TABLE)
		pgf_read_error_set(error, PGF_READ_NOT_A_TABLE,
						   "the table was dropped after it was read");
	if (!log || log->latest_version >= earlier->version)
		return log;
	pgf_delta_log_close(log);
	report_replaced(error);
	return NULL;
}

static bool
is_same_id(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

PgfDeltaSnapshot *
pgf_reopen_snapshot(const PgfDeltaSnapshot *earlier, PgfDeltaLog *log,
					PgfReadError *error)
{
	PgfDeltaSnapshot *latest = pgf_delta_snapshot_open(log, PGF_LATEST_VERSION, error);

	if (!latest || is_same_id(latest->metadata.id, earlier->metadata.id))
		return latest;
	pgf_delta_snapshot_close(latest);
	report_replaced(error);
	return NULL;
}
