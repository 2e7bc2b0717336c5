/*
 * write_gap.h
 *	  Forecasting whether a compaction started now would end before the next write.
 *
 * Read the table's writers with pgf_writers_read(), and pass them to
 * pgf_notice_stream() and then pgf_find_gap().  A log shows only finished writes, so
 * the answer is a forecast.
 *
 * Normally the table must have been quiet for a while.  That rule is relaxed for
 * writers that never pause so long: a stream of blind appends is not waited for, and a
 * frequent, periodic writer is waited for only until its commit.  In every case, no
 * writer may be due before the job ends.
 *
 * Times are in milliseconds.  Nothing here allocates or throws.
 */
#ifndef PGF_DELTA_WRITE_GAP_H
#define PGF_DELTA_WRITE_GAP_H

#include "delta/analysis/writers.h"

typedef struct PgfGapRequest
{
	int64_t now_ms;
	int64_t quiet_ms; /* positive */
	int64_t job_ms;	  /* from now until the compaction's commit, at most */
} PgfGapRequest;

typedef enum PgfGapState
{
	PGF_GAP_OPEN,
	PGF_GAP_NOT_QUIET,	/* the last write is too recent */
	PGF_GAP_NEW_STREAM, /* appends have yet to be seen to go on */
	PGF_GAP_LOADING,	/* appends resemble a past load, on which a write followed */
	PGF_GAP_WRITER_DUE, /* a write may be under way, or begin before the job ends */
	PGF_GAP_TOO_SHORT	/* a periodic writer never leaves enough time */
} PgfGapState;

typedef struct PgfGap
{
	PgfGapState state;

	/*
	 * When to ask again: the deadline for starting if the gap is open, or else the time
	 * at which the wait may end.  PGF_UNKNOWN if the gap is open and no write is
	 * expected.
	 */
	int64_t until_ms;

	/* The writer waited for, unless that is an append, and its period or 0. */
	const PgfWriter *writer;
	int64_t period_ms;
} PgfGap;

/* Returns long_pause_ms for pgf_writers_read(): a pause worth waiting for. */
extern int64_t pgf_long_pause(int64_t quiet_ms);

/* Notes in the history when appends first look like a stream. */
extern void pgf_notice_stream(PgfWriters *writers, int64_t quiet_ms);

extern PgfGap pgf_find_gap(const PgfWriters *writers, PgfGapRequest request);

#endif
