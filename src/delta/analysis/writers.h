/*
 * writers.h
 *	  Who writes to a table, how, and when, as its recent commits show.
 *
 * A compaction's commit fails any running write that has read the table, such as a
 * MERGE, UPDATE, DELETE or overwrite.  Only blind appends survive it.  Read the writers
 * here, and ask write_gap.h when a compaction can run between their writes.
 *
 * Times are those of the commit files, in milliseconds.  Nothing throws.
 */
#ifndef PGF_DELTA_WRITERS_H
#define PGF_DELTA_WRITERS_H

#include "delta/log/log.h"

#define PGF_MAX_WRITERS 8
#define PGF_MAX_WRITES 24
#define PGF_MAX_PAUSES 24

typedef struct PgfWrite
{
	int64_t committed_ms;
	int64_t duration_ms; /* or PGF_UNKNOWN */
} PgfWrite;

/* A log names no writer, so these two stand in.  Both are ASCII, and may be empty. */
typedef struct PgfWriterName
{
	char operation[40];
	char engine[16]; /* without its version */
} PgfWriterName;

typedef struct PgfWriter
{
	PgfWriterName name;
	int64_t first_ms; /* its oldest commit among those read */

	PgfWrite writes[PGF_MAX_WRITES]; /* the latest, newest first */
	int write_count;
} PgfWriter;

/* The newest blind appends, whoever made them, back to the last long pause. */
typedef struct PgfAppends
{
	int64_t count;
	int64_t first_ms;
	int64_t last_ms;
	int64_t longest_pause_ms;
	int64_t resumed_ms; /* when that pause ended */
	int64_t second_longest_pause_ms;
} PgfAppends;

/* Holds no pointers, so it can be copied.  Maintenance commits are left out. */
typedef struct PgfWriters
{
	PgfAppends appends;

	/* Writers that read the table.  Any beyond the limit share the last slot. */
	PgfWriter writers[PGF_MAX_WRITERS];
	int writer_count;

	/* The latest long pauses between writes of any kind, up to PGF_MAX_PAUSES. */
	int pause_count;
	int64_t longest_pause_ms;
} PgfWriters;

/*
 * Reads a bounded number of the newest commits.  "long_pause_ms" is the time without an
 * append that ends a series of them.
 */
extern bool pgf_writers_read(PgfDeltaLog *log, int64_t now_ms, int64_t long_pause_ms,
							 PgfWriters *writers, PgfReadError *error);

#endif
