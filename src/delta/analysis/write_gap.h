/*
 * write_gap.h
 *	  Whether a compaction that starts now would end before a table's next write.
 *
 * A log shows only writes that have ended, so this is a forecast.  A table must have
 * been quiet for a while, unless its writers have shown that they will never leave it
 *so: a stream of blind appends is not waited for, and a frequent writer that keeps to a
 * period only until its commit.  Besides, no writer may be due.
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
	PGF_GAP_WRITER_DUE, /* a write may be under way, or begin before the job ends */
	PGF_GAP_TOO_SHORT	/* a periodic writer never leaves enough time */
} PgfGapState;

typedef struct PgfGap
{
	PgfGapState state;

	/*
	 * When to ask again: the end of the last moment to start, or the time at which the
	 * wait may be over.  PGF_UNKNOWN if the gap is open, and no write is expected.
	 */
	int64_t until_ms;

	/* Who is waited for, if anyone but an append, and its period or 0. */
	const PgfWriter *writer;
	int64_t period_ms;
} PgfGap;

/* For pgf_writers_read(): a pause that is long enough to wait for. */
extern int64_t pgf_long_pause(int64_t quiet_ms);

extern PgfGap pgf_find_gap(const PgfWriters *writers, PgfGapRequest request);

#endif
