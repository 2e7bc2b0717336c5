/*
 * deparse.h
 *	  Writing a remote query: a template while planning, and T-SQL when a scan starts.
 *
 * The planner describes a query in a PgfSelect, and stores the result of pgf_deparse()
 * in the plan.  The scan evaluates the template's values, and passes them to
 * pgf_fill_template().  Results are palloc'd, and the functions can throw.
 */
#ifndef PGF_DEPARSE_H
#define PGF_DEPARSE_H

#include "fdw/pushdown.h"

typedef struct PgfSelect
{
	List *terms;	 /* PgfTerms */
	List *filters;	 /* PgfFilters, which must all hold */
	List *groups;	 /* PgfTerms */
	List *sort_keys; /* PgfSortKeys */

	/* LIMIT's count and offset, or NULL.  PostgreSQL skips the offset itself. */
	Expr *count;
	Expr *offset;
} PgfSelect;

/* A query with placeholders.  The lists hold only nodes, so a plan can store them. */
typedef struct PgfTemplate
{
	List *parts;	/* text, and placeholders for the values */
	List *values;	/* an expression for each value, in order */
	List *compared; /* numbers of the columns whose types the scan must check */
} PgfTemplate;

extern PgfTemplate pgf_deparse(const PgfForeignTable *table, const PgfSelect *select);

/*
 * Returns the final T-SQL.  If "values" is NULL, as for EXPLAIN, each placeholder is
 * shown as a question mark.
 */
extern char *pgf_fill_template(const PgfForeignTable *table, List *parts,
							   const NullableDatum *values);

/* A query for at most "count" rows of the columns with these attribute numbers. */
extern char *pgf_select_top(const PgfForeignTable *table, List *columns, int count);

#endif
