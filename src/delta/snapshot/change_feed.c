/*
 * change_feed.c
 *	  Whether a version of a table has a change feed.
 */
#include "delta/snapshot/change_feed.h"

#include "delta/snapshot/retention.h"

bool
pgf_feed_is_enabled(const PgfDeltaMetadata *metadata)
{
	return pgf_delta_property_is(metadata, "delta.enableChangeDataFeed", "true");
}

bool
pgf_feed_was_enabled(PgfDeltaLog *log, int64_t version, bool *is_enabled,
					 PgfReadError *error)
{
	PgfDeltaSnapshot *snapshot;

	*is_enabled = true;
	if (version < pgf_delta_log_oldest_version(log))
		return true;
	snapshot = pgf_delta_snapshot_open(log, version, error);
	if (!snapshot)
		return error->kind == PGF_READ_CORRUPT || error->kind == PGF_READ_UNSUPPORTED;
	*is_enabled = pgf_feed_is_enabled(&snapshot->metadata);
	pgf_delta_snapshot_close(snapshot);
	return true;
}
