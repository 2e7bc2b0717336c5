/*
 * drift.h
 *	  Finding the commits that make Fabric's extended statistics stale.
 *
 * Fabric's Spark updates those statistics as it writes, but they miss schema changes,
 * deletions, and writes by other engines.  pgf_delta_drift() finds the newest commit of
 * each kind since a given version.
 */
#ifndef PGF_DELTA_DRIFT_H
#define PGF_DELTA_DRIFT_H

#include "delta/snapshot/snapshot.h"

/* Each is the version of the newest such commit, or PGF_UNKNOWN if there is none. */
typedef struct PgfDeltaDrift
{
	int64_t schema_change;
	int64_t deletion; /* rows were deleted, updated or replaced */
	int64_t foreign_write;

	int64_t rewrite; /* Spark replaced all rows, so older commits are ignored */
} PgfDeltaDrift;

/*
 * Reads the commits after a version, or all of them if that is PGF_UNKNOWN, up to the
 * snapshot's.  The log must be able to replay that version.  Does not throw.
 */
extern bool pgf_delta_drift(const PgfDeltaSnapshot *snapshot, int64_t after,
							PgfDeltaDrift *drift, PgfReadError *error);

#endif
