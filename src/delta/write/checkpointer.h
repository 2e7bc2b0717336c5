/*
 * checkpointer.h
 *	  Writes a classic checkpoint of a snapshot, and names it in _last_checkpoint.
 *
 * The file becomes visible only after it has been read back and found to hold what the
 * log does. No other checkpoint is replaced, and no commit is cleaned up. A process
 * that dies at any point leaves either no checkpoint or a whole one. Nothing throws.
 */
#ifndef PGF_DELTA_CHECKPOINTER_H
#define PGF_DELTA_CHECKPOINTER_H

#include "delta/snapshot/snapshot.h"

typedef struct PgfCheckpointResult
{
	bool written; /* false, with zeroes below, if the version had one already */
	int64_t rows;
	int64_t files; /* that are live */
	int64_t bytes;
} PgfCheckpointResult;

/*
 * The snapshot's storage must be writable. Tombstones are kept if they are within the
 * table's retention at "now_ms". PGF_READ_UNSUPPORTED means that this table needs
 * Spark, and PGF_READ_CONFLICT that a later snapshot would do.
 */
extern bool pgf_write_checkpoint(PgfDeltaSnapshot *snapshot, int64_t now_ms,
								 PgfCheckpointResult *result, PgfReadError *error);

#endif
