/*
 * change_feed.h
 *	  Whether a version of a table has a change feed.
 *
 * The setting that a commit leaves decides for that commit, whatever came later.  Its
 * feed is read from its change files or, if it has none, from the files that it added
 * and removed with dataChange, and from their vectors.  Nothing throws.
 */
#ifndef PGF_DELTA_CHANGE_FEED_H
#define PGF_DELTA_CHANGE_FEED_H

#include "delta/snapshot/snapshot.h"

extern bool pgf_feed_is_enabled(const PgfDeltaMetadata *metadata);

/* Replays that version.  If the log no longer can, assumes a feed, which keeps more. */
extern bool pgf_feed_was_enabled(PgfDeltaLog *log, int64_t version, bool *is_enabled,
								 PgfReadError *error);

#endif
