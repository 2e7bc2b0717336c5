/*
 * changes.h
 *	  What the JSON files of a snapshot say. For use within delta/.
 *
 * They are parsed once, on all spare cores, keeping for each file action only its
 * key and its figures. A scan that wants more parses them again.
 */
#ifndef PGF_DELTA_CHANGES_H
#define PGF_DELTA_CHANGES_H

#include "delta/log/commit_batch.h"
#include "delta/log/file_action.h"
#include "delta/snapshot/table_state.h"

#define PGF_PATH_FILTER_BITS 65536

/* An add or a remove, in 40 bytes. */
typedef struct PgfChange
{
	PgfFileKey key;
	unsigned commit : 29; /* counted from the first file */
	unsigned removed : 1;
	unsigned has_vector : 1;
	unsigned newest : 1; /* no later action has its key */
	int64_t size;
	int64_t rows;
	int64_t deleted_rows;
} PgfChange;

/* The changes of one batch, in the order of its lines. */
typedef struct PgfChangeList
{
	PgfChange *changes;
	size_t count;
} PgfChangeList;

/* Start it zeroed. Once read, it may be shared between threads. */
typedef struct PgfChanges
{
	PgfArray batches;	  /* of PgfCommitBatch */
	PgfChangeList *lists; /* one for each batch */
	PgfKeySeed seed;
	PgfChange **slots; /* a hash table of the newest changes, or NULL */
	size_t slot_count;

	/* Rules out most of a checkpoint's files for much less than their keys cost. */
	atomic_uchar path_filter[PGF_PATH_FILTER_BITS / 8];
} PgfChanges;

/*
 * Reads described files of consecutive versions, oldest first, and puts their
 * newest table-wide actions in the state. The first may be a checkpoint.
 */
extern bool pgf_changes_read(PgfChanges *changes, PgfLogFiles files,
							 PgfTableState *state, PgfReadError *error);

/* Whether one of the changes overrides a checkpoint's action for this file. */
extern bool pgf_changes_override(const PgfChanges *changes, const PgfDeltaFile *file);
extern void pgf_changes_free(PgfChanges *changes);

#endif
