/*
 * checkpoint_file.h
 *	  Streams a snapshot into a new checkpoint file, which stays invisible.
 *
 * Each worker of a scan fills a row group of its own, reads it back from memory, and
 * only then appends it. For use within delta/write/. Nothing throws.
 */
#ifndef PGF_DELTA_CHECKPOINT_FILE_H
#define PGF_DELTA_CHECKPOINT_FILE_H

#include "delta/log/file_action.h"
#include "delta/log/listing.h"
#include "delta/snapshot/snapshot.h"

typedef struct PgfCheckpointFile
{
	char path[PGF_LOG_PATH_SIZE];
	PgfNewFile *unfinished; /* for the caller to finish, and then set to NULL */
	int64_t size;
	int64_t rows;
	int64_t adds;

	/* The hash of each stretch that was appended. */
	PgfKeySeed seed;
	PgfArray pieces;
} PgfCheckpointFile;

/* Leaves out the tombstones of before "expiry_ms". Free it even after a failure. */
extern bool pgf_checkpoint_file_write(PgfCheckpointFile *file,
									  PgfDeltaSnapshot *snapshot, int64_t expiry_ms,
									  PgfReadError *error);

/* Reads a described file from storage. PGF_READ_CORRUPT if its bytes are not ours. */
extern bool pgf_checkpoint_file_compare(const PgfCheckpointFile *file,
										PgfStoredFile *stored, PgfReadError *error);
extern void pgf_checkpoint_file_free(PgfCheckpointFile *file);

#endif
