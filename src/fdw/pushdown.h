/*
 * pushdown.h
 *	  Deciding what the endpoint is certain to compute as PostgreSQL would.
 *
 * The planner passes each pgf_safe_*() function an expression over one foreign table.
 * The function returns a palloc'd description, from which pgf_deparse() writes T-SQL,
 * or NULL if the expression must be computed locally.  Nothing here uses the network.
 */
#ifndef PGF_PUSHDOWN_H
#define PGF_PUSHDOWN_H

#include "nodes/pathnodes.h"

#include "fdw/comparison.h"

typedef enum PgfFilterKind
{
	PGF_FILTER_AND, /* these three have parts */
	PGF_FILTER_OR,
	PGF_FILTER_NOT,
	PGF_FILTER_IS_NULL,
	PGF_FILTER_LIKE,   /* column LIKE pattern */
	PGF_FILTER_VALUE,  /* column op value */
	PGF_FILTER_COLUMNS /* column op other */
} PgfFilterKind;

typedef struct PgfFilter
{
	PgfFilterKind kind;
	List *parts;
	const PgfForeignColumn *column;
	PgfOperator op;
	Expr *value; /* does not change during a scan */
	const PgfForeignColumn *other;
	const char *pattern; /* as T-SQL */
	bool is_lossy;		 /* may pass extra rows, so PostgreSQL must check again */
} PgfFilter;

typedef enum PgfTermKind
{
	PGF_TERM_COLUMN,
	PGF_TERM_COUNT,
	PGF_TERM_COUNT_DISTINCT,
	PGF_TERM_SUM,
	PGF_TERM_MIN,
	PGF_TERM_MAX
} PgfTermKind;

/* Something to select, group by or sort by. */
typedef struct PgfTerm
{
	PgfTermKind kind;
	const PgfForeignColumn *column; /* NULL in count(*) */
} PgfTerm;

typedef struct PgfSortKey
{
	PgfTerm *term;
	bool descends;
	bool nulls_first;
} PgfSortKey;

/* The table that expressions refer to.  "relid" is its range table index. */
typedef struct PgfScope
{
	const PgfForeignTable *table;
	Index relid;
} PgfScope;

extern PgfFilter *pgf_safe_filter(const PgfScope *scope, Expr *clause);
extern PgfTerm *pgf_safe_aggregate(const PgfScope *scope, const Aggref *aggregate);
extern PgfTerm *pgf_safe_group(const PgfScope *scope, Expr *expression, Oid equality);
extern PgfSortKey *pgf_safe_sort_key(const PgfScope *scope, Expr *expression,
									 const PathKey *key);

/* The columns with these attribute numbers, as a list of terms to select. */
extern List *pgf_column_terms(const PgfForeignTable *table, List *numbers);

/* Can the expression be evaluated once, when a scan starts? */
extern bool pgf_is_scan_constant(Node *expression);

#endif
