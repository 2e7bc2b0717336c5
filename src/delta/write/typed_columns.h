/*
 * typed_columns.h
 *	  A checkpoint's stats_parsed and partitionValues_parsed, for tables that ask for
 * them.
 *
 * They repeat an add's statistics and partition values in the table's own types. For
 * use within delta/write/. Nothing throws.
 */
#ifndef PGF_DELTA_TYPED_COLUMNS_H
#define PGF_DELTA_TYPED_COLUMNS_H

#include "delta/write/checkpoint_rows.h"
#include "delta/write/read_back.h"

#define PGF_STRUCT_STATS_KEY "delta.checkpoint.writeStatsAsStruct"

/* Both live in the arena that they were given. Threads may share the first. */
typedef struct PgfTypedColumns PgfTypedColumns;
typedef struct PgfTypedWriter PgfTypedWriter;

/*
 * Appends the two structs to a checkpoint's elements. This scans the snapshot, so that
 * only columns for which some file has statistics take room.
 */
extern PgfTypedColumns *pgf_typed_columns(PgfDeltaSnapshot *snapshot,
										  PgfArray *elements, PgfArena *arena,
										  PgfReadError *error);

extern PgfTypedWriter *pgf_typed_writer(const PgfTypedColumns *columns, PgfArena *arena,
										PgfReadError *error);

/* Fills them in for the add that is about to be put, and digests their values. */
extern bool pgf_typed_put(PgfTypedWriter *writer, const PgfDeltaFile *file,
						  PgfCheckpointRows *rows, PgfDigest *digest, PgfArena *scratch,
						  PgfReadError *error);

#endif
