/*
 * read_back.h
 *	  Proves that the bytes of a checkpoint say what was put into them.
 *
 * The writer adds each action to a digest. The encoded bytes then go through the log's
 * own reader, and must give the same digest. For use within delta/write/.
 */
#ifndef PGF_DELTA_READ_BACK_H
#define PGF_DELTA_READ_BACK_H

#include "delta/snapshot/checkpoint.h"

/* Every field that a checkpoint keeps of a file. */
#define PGF_CHECKPOINT_FIELDS                                                          \
	(PGF_FIELD_PATH | PGF_FIELD_TIME | PGF_FIELD_VECTOR | PGF_FIELD_PARTITION |        \
	 PGF_FIELD_STATS | PGF_FIELD_TAGS | PGF_FIELD_REST)

/* A sum of hashes, so order does not matter. Start it zeroed but for the seed. */
typedef struct PgfDigest
{
	const PgfKeySeed *seed;
	uint64_t sum;
	int64_t actions;
} PgfDigest;

extern void pgf_digest_file(PgfDigest *digest, const PgfDeltaFile *file);
extern void pgf_digest_action(PgfDigest *digest, const PgfDeltaAction *action);

/* For the columns that the log's reader passes over: a value that is not null. */
extern void pgf_digest_value(PgfDigest *digest, int column, int64_t row,
							 const PgfParquetValue *value);

/* For one thread. Start it zeroed but for the first two members. */
typedef struct PgfReadBack
{
	bool has_json_stats;
	int first_typed_column; /* those from here on go to pgf_digest_value() */

	PgfSliceReader files;
	PgfParquetReader values;
	PgfArena arena;
} PgfReadBack;

/* Reads a file of one row group, and fails unless it has this digest. */
extern bool pgf_read_back(PgfReadBack *reader, PgfStoredFile *stored,
						  const PgfDigest *expected, PgfReadError *error);
extern void pgf_read_back_free(PgfReadBack *reader);

/* Checks that a footer, in the file's tail, accounts for all the rows and bytes. */
extern bool pgf_read_back_footer(PgfStoredFile *stored, int64_t rows,
								 PgfReadError *error);

#endif
