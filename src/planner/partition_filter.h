/*
 * partition_filter.h
 *	  The "partitions" option: which partitions it means, and how Spark is told.
 *
 * It is an object, or an array of objects of which any may match.  Each member names a
 * partition column, and gives a value (null too), an array of values, or bounds such as
 * {">=": "2026-01-01", "<": "2026-02-01"}.
 *
 * Results are palloc'd.  Everything can throw.
 */
#ifndef PGF_PARTITION_FILTER_H
#define PGF_PARTITION_FILTER_H

#include "base/json.h"
#include "delta/analysis/layout.h"
#include "table/table.h"

/* Refers to its layout.  NULL is the filter that every partition passes. */
typedef struct PgfPartitionFilter PgfPartitionFilter;

/* Checks the option, which may be NULL, against a described layout. */
extern PgfPartitionFilter *pgf_filter_parse(const PgfTable *table,
											const PgfLayout *layout,
											const PgfJson *partitions);

/*
 * The filter for a list of partition numbers.  NULL if they are too many to list, or
 * one has a value that cannot be written.
 */
extern PgfPartitionFilter *pgf_filter_of(const PgfLayout *layout, const List *numbers);

extern bool pgf_filter_passes(const PgfPartitionFilter *filter, size_t partition);

/* " WHERE ..." in Spark SQL, or "". */
extern const char *pgf_filter_clause(const PgfPartitionFilter *filter);

#endif
