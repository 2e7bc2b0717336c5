/*
 * comparison.h
 *	  T-SQL that compares a column with a value exactly as PostgreSQL would.
 *
 * Results are palloc'd.
 */
#ifndef PGF_COMPARISON_H
#define PGF_COMPARISON_H

#include "access/stratnum.h"

#include "fdw/foreign_table.h"

#define PGF_BINARY_COLLATION "Latin1_General_100_BIN2_UTF8"

/* The endpoint runs out of resources while it plans lists of many thousands. */
#define PGF_MAX_LIST_LENGTH 2000

typedef enum PgfOperator
{
	PGF_LESS = BTLessStrategyNumber,
	PGF_LESS_OR_EQUAL = BTLessEqualStrategyNumber,
	PGF_EQUAL = BTEqualStrategyNumber,
	PGF_GREATER_OR_EQUAL = BTGreaterEqualStrategyNumber,
	PGF_GREATER = BTGreaterStrategyNumber,
	PGF_NOT_EQUAL,
	PGF_IN, /* these two take an array */
	PGF_NOT_IN
} PgfOperator;

/* An expression whose order and equality are those of the column, under collation C. */
extern const char *pgf_comparable(const PgfForeignColumn *column);

/* Can a column of this family be compared with any value of that type? */
extern bool pgf_can_compare(PgfFamily family, Oid value_type);

/* If so, the comparison must be written for each scan: a plan outlives SET TimeZone. */
extern bool pgf_depends_on_time_zone(PgfFamily family, Oid value_type);

/*
 * A condition that is true, false and NULL for the same rows as in PostgreSQL; but for
 * an array of over PGF_MAX_LIST_LENGTH elements, one that is always true.
 */
extern char *pgf_compare_with_value(const PgfForeignColumn *column, PgfOperator op,
									Oid type, NullableDatum value);

/* The same where the other side is already T-SQL. */
extern char *pgf_compare_sql(const char *left, PgfOperator op, const char *right);

/* The T-SQL for a pattern of LIKE, or NULL if it might match differently there. */
extern char *pgf_like_pattern(const char *pattern);

#endif
