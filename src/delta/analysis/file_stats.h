/*
 * file_stats.h
 *	  Reading each column's values from the JSON statistics of one file.
 *
 * Create a reader for each thread with pgf_stats_reader(), and call pgf_stats_read()
 * for each file.  No JSON tree is built, and the time is proportional to the text,
 * however wide the table.  Nothing throws.
 */
#ifndef PGF_DELTA_FILE_STATS_H
#define PGF_DELTA_FILE_STATS_H

#include "delta/analysis/bound.h"
#include "delta/snapshot/schema.h"

typedef enum PgfTightness
{
	PGF_TIGHTNESS_UNSTATED,
	PGF_TIGHT, /* the statistics leave out deleted rows */
	PGF_WIDE
} PgfTightness;

/* Values are without quotes and escapes, or absent. */
typedef struct PgfFileColumn
{
	int column; /* in the schema */
	PgfSlice extremes[PGF_SIDES];
	int64_t nulls; /* or PGF_UNKNOWN */
} PgfFileColumn;

typedef struct PgfFileStats
{
	int64_t rows; /* PGF_UNKNOWN, with no columns, if they are missing or invalid */
	PgfTightness tightness;
	const PgfFileColumn *columns; /* no structs and no partition columns */
	int column_count;
} PgfFileStats;

/* A reader serves one thread.  It lives in the arena, and borrows the schema. */
typedef struct PgfStatsReader PgfStatsReader;

extern PgfStatsReader *pgf_stats_reader(PgfDeltaSchema schema, PgfArena *arena,
										PgfReadError *error);

/* The result points into the text and "scratch", and is valid until the next call. */
extern bool pgf_stats_read(PgfStatsReader *reader, PgfSlice json, PgfArena *scratch,
						   PgfFileStats *stats, PgfReadError *error);

#endif
