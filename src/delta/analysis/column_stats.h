/*
 * column_stats.h
 *	  The statistics of a table's columns, merged from those of its live files.
 *
 * All of it is about rows that are not deleted.  A figure is unknown if any file that
 * may hold such rows lacks it.  Nothing here throws.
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
	const PgfColumnStats *columns; /* one for each of the schema's; a struct has none */
	int64_t file_count;
	int64_t row_count; /* or PGF_UNKNOWN */
} PgfTableStats;

/* Scans the snapshot on all spare cores.  The result lives in the caller's arena. */
extern bool pgf_delta_column_stats(PgfDeltaSnapshot *snapshot, PgfArena *arena,
								   PgfTableStats *stats, PgfReadError *error);

#endif
