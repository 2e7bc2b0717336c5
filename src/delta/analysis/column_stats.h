/*
 * column_stats.h
 *	  The statistics of a table's columns, merged from those of its live files.
 *
 * Call pgf_delta_column_stats() on an open snapshot.  Every figure describes the rows
 * that are not deleted, and is unknown if any file that may hold such rows lacks it.
 * Nothing here throws.
 */
#ifndef PGF_DELTA_COLUMN_STATS_H
#define PGF_DELTA_COLUMN_STATS_H

#include "delta/analysis/bound.h"
#include "delta/snapshot/schema.h"

typedef enum PgfExtremeState
{
	PGF_EXTREME_UNKNOWN,
	PGF_EXTREME_NONE, /* the column holds no value but null */
	PGF_EXTREME_BOUNDED
} PgfExtremeState;

typedef struct PgfColumnStats
{
	PgfBoundType type;

	/* The true count lies between these.  Both may be PGF_UNKNOWN. */
	int64_t least_nulls;
	int64_t most_nulls;

	/* The minimum and the maximum, by PgfSide. */
	PgfExtremeState states[PGF_SIDES];
	PgfBound bounds[PGF_SIDES];

	int64_t files_with_nulls_counted;
	int64_t files_with_bounds;
} PgfColumnStats;

typedef struct PgfTableStats
{
	PgfDeltaSchema schema;
	const PgfColumnStats *columns; /* by schema index; unused for a struct */
	int64_t file_count;
	int64_t row_count; /* or PGF_UNKNOWN */
} PgfTableStats;

/* Scans the snapshot on all spare cores.  The result lives in the caller's arena. */
extern bool pgf_delta_column_stats(PgfDeltaSnapshot *snapshot, PgfArena *arena,
								   PgfTableStats *stats, PgfReadError *error);

#endif
