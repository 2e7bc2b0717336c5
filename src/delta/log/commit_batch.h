/*
 * commit_batch.h
 *	  Reads JSON log files in batches of bounded size.  For use within delta/.
 *
 * A batch is several whole files, or a byte range of a long one.  It is the unit of
 * reading, and of sharing work between threads.  A line belongs to the range in which
 * it starts.
 *
 * Divide the files with pgf_plan_batches().  Read each batch with pgf_batch_start() and
 * pgf_batch_next(), and finally call pgf_batch_reader_free().  Nothing throws.
 */
#ifndef PGF_DELTA_COMMIT_BATCH_H
#define PGF_DELTA_COMMIT_BATCH_H

#include "delta/log/action_json.h"
#include "delta/log/listing.h"

typedef struct PgfCommitBatch
{
	PgfLogFiles files;
	int64_t start; /* the byte range to read of each file */
	int64_t end;
} PgfCommitBatch;

/*
 * Appends to an array of PgfCommitBatch.  Call pgf_log_stat_files() on the files first.
 */
extern bool pgf_plan_batches(PgfLogFiles files, PgfArray *batches, PgfReadError *error);

/* Start it zeroed but for the first two members. Its buffers serve many batches. */
typedef struct PgfBatchReader
{
	unsigned kinds;
	unsigned fields;

	PgfCommitBatch batch;
	PgfArray ranges; /* a PgfFileRange for each file */
	PgfArray text;
	size_t files_started;
	PgfLogFile *file;	 /* of the current line */
	PgfFileRange *range; /* likewise */
	int64_t position;	 /* in the file, of the next line */
	int64_t stop;		 /* lines from here on are another batch's */
	bool file_has_line;

	PgfArray long_line; /* one that runs past what was read */
	int64_t line_offset;
	bool in_line;
	PgfJsonScan scan;
	PgfArena arena;
	PgfDeltaAction action;
} PgfBatchReader;

extern bool pgf_batch_start(PgfBatchReader *reader, const PgfCommitBatch *batch,
							PgfReadError *error);

/* Sets *action, valid until the next call, or to NULL at the end of the batch. */
extern bool pgf_batch_next(PgfBatchReader *reader, const PgfDeltaAction **action,
						   PgfReadError *error);
extern void pgf_batch_reader_free(PgfBatchReader *reader);

#endif
