/*
 * column_path.h
 *	  Columns as Spark names them in properties, tags and history: a.b or `a b`.c
 *
 * These functions compare such names with a parsed schema, for example to learn which
 * columns have statistics.  As in Spark, letter case is ignored.  Nothing here throws.
 */
#ifndef PGF_DELTA_COLUMN_PATH_H
#define PGF_DELTA_COLUMN_PATH_H

#include "delta/snapshot/schema.h"

/* Returns a column's full name, such as a.b, unquoted and allocated in the arena. */
extern const char *pgf_column_dotted(const PgfDeltaSchema *schema, int column,
									 PgfArena *arena, PgfReadError *error);

/* Does a JSON array of names, such as ["a","`b c`"], list just the "dotted" columns? */
extern bool pgf_column_list_is(PgfSlice json, PgfDeltaNames dotted, PgfArena *arena);

#define PGF_INDEXED_COLUMNS_PROPERTY "delta.dataSkippingNumIndexedCols"

/*
 * Returns how many leading columns get statistics, or a negative number for all.
 * delta.dataSkippingStatsColumns overrides this limit.
 */
extern long pgf_indexed_column_limit(const PgfDeltaMetadata *metadata);

/* Do the table's properties ask for statistics on this column, or on a field of it? */
extern bool pgf_column_is_indexed(const PgfDeltaMetadata *metadata,
								  const PgfDeltaSchema *schema, int column);

#endif
