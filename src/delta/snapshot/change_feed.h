/*
 * change_feed.h
 *	  Whether a version of a table has a change data feed.
 *
 * The table property as it stands after a commit decides for that commit, even if the
 * property changes later.  A commit's feed is read from its change files or, if it has
 * none, from the files that it added and removed with dataChange, and their deletion
 * vectors.  Vacuum asks here to learn whether a version needs those.  Nothing throws.
 */
#ifndef PGF_DELTA_CHANGE_FEED_H
#define PGF_DELTA_CHANGE_FEED_H

#include "delta/snapshot/snapshot.h"

extern bool pgf_feed_is_enabled(const PgfDeltaMetadata *metadata);

/*
 * Replays the version to read the property.  If the log can no longer replay it,
 * assumes a feed, which errs toward keeping files.
 */
extern bool pgf_feed_was_enabled(PgfDeltaLog *log, int64_t version, bool *is_enabled,
								 PgfReadError *error);

#endif
