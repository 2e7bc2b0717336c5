/*
 * column_path.h
 *	  Columns as Spark names them in properties, tags and history: a.b or `a b`.c
 *
 * Nothing here throws. As in Spark, letter case is free.
 */
#ifndef PGF_DELTA_COLUMN_PATH_H
#define PGF_DELTA_COLUMN_PATH_H

#include "delta/snapshot/schema.h"

/* The names on the way to a column, joined by dots and not quoted. In the arena. */
extern const char *pgf_column_dotted(const PgfDeltaSchema *schema, int column,
									 PgfArena *arena, PgfReadError *error);

/* Whether a JSON array of column names, such as ["a","`b c`"], is these dotted ones. */
extern bool pgf_column_list_is(PgfSlice json, PgfDeltaNames dotted, PgfArena *arena);

#define PGF_INDEXED_COLUMNS_PROPERTY "delta.dataSkippingNumIndexedCols"

/* How many leading columns have statistics, unless listed. Negative for all. */
extern long pgf_indexed_column_limit(const PgfDeltaMetadata *metadata);

/* Whether the table's properties have writers keep statistics in or on a column. */
extern bool pgf_column_is_indexed(const PgfDeltaMetadata *metadata,
								  const PgfDeltaSchema *schema, int column);

#endif
