/*
 * partition_filter.h
 *	  The "partitions" option: matching partitions, and writing the filter as Spark SQL.
 *
 * The option is a JSON object, or an array of objects of which any may match.  Each
 * member names a partition column, and gives a value (or null), an array of values, or
 * bounds such as {">=": "2026-01-01", "<": "2026-02-01"}.
 *
 * Make a filter with pgf_filter_parse() or pgf_filter_of().  Then test partitions with
 * pgf_filter_passes(), or get the WHERE clause from pgf_filter_clause().  Results are
 * palloc'd, and every function can throw.
 */
#ifndef PGF_PARTITION_FILTER_H
#define PGF_PARTITION_FILTER_H

#include "base/json.h"
#include "delta/analysis/layout.h"
#include "table/table.h"

/* A filter must not outlive its layout.  A NULL filter passes every partition. */
typedef struct PgfPartitionFilter PgfPartitionFilter;

/* Parses the option, which may be NULL.  Needs only the layout's columns, not files. */
extern PgfPartitionFilter *pgf_filter_parse(const PgfTable *table,
											const PgfLayout *layout,
											const PgfJson *partitions);

/*
 * Returns a filter for a list of partition numbers.  Returns NULL if there are too many
 * to list, or if a partition's value cannot be written in Spark SQL.
 */
extern PgfPartitionFilter *pgf_filter_of(const PgfLayout *layout, const List *numbers);

extern bool pgf_filter_passes(const PgfPartitionFilter *filter, size_t partition);

/* " WHERE ..." in Spark SQL, or "". */
extern const char *pgf_filter_clause(const PgfPartitionFilter *filter);

#endif
