/*
 * comparison.h
 *	  T-SQL that compares a column with a value exactly as PostgreSQL would.
 *
 * The planner first asks pgf_can_compare() or pgf_like_pattern() whether a comparison
 * can be sent.  pgf_compare_with_value() writes it once the value is known, which may
 * be only when a scan starts.  Results are palloc'd.  The functions throw on text that
 * has no UTF-8 form.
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

/*
 * Returns T-SQL for the column that compares and sorts as it does in PostgreSQL, under
 * collation "C" in the case of text.
 */
extern const char *pgf_comparable(const PgfForeignColumn *column);

/* Can a column of this family be compared with any value of that type? */
extern bool pgf_can_compare(PgfTypeFamily family, Oid value_type);

/*
 * Does the comparison depend on TimeZone?  Then it must be written anew for each scan,
 * because a cached plan survives a change of that setting.
 */
extern bool pgf_depends_on_time_zone(PgfTypeFamily family, Oid value_type);

/*
 * Returns a condition that is true, false and NULL for the same rows as in PostgreSQL.
 * The exception is an array of over PGF_MAX_LIST_LENGTH elements, for which the
 * condition is always true.
 */
extern char *pgf_compare_with_value(const PgfForeignColumn *column, PgfOperator op,
									Oid type, NullableDatum value);

/* Joins two T-SQL expressions with an operator. */
extern char *pgf_compare_sql(const char *left, PgfOperator op, const char *right);

/* Translates a LIKE pattern to T-SQL.  Returns NULL if it might match other rows. */
extern char *pgf_like_pattern(const char *pattern);

#endif
