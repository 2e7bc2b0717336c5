/*
 * pushdown.c
 *	  Deciding what the endpoint is certain to compute as PostgreSQL would.
 *
 * Only the forms listed here are sent.  The endpoint compares, sorts and aggregates
 * plain columns.  It does no arithmetic and calls no function, because T-SQL rounds,
 * overflows and handles text differently.  Decisions rest on the declared types alone,
 * and each scan checks those against the endpoint's (see cursor.c).
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_operator.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/pg_locale.h"
#include "utils/typcache.h"

#include "fdw/pushdown.h"

/* A remote sum is a decimal(38), so 12 spare digits allow for 10^12 rows. */
#define MAX_SUMMED_PRECISION (PGF_MAX_PRECISION - 12)

bool
pgf_is_scan_constant(Node *expression)
{
	return !contain_var_clause(expression) && !contain_volatile_functions(expression) &&
		   !contain_subplans(expression);
}

/* Looks through casts that keep every value and their order. */
static Expr *
without_casts(Expr *expression)
{
	FuncExpr *call = (FuncExpr *) expression;

	if (IsA(expression, RelabelType))
	{
		RelabelType *relabel = (RelabelType *) expression;

		if (pgf_family_of(relabel->resulttype) ==
			pgf_family_of(exprType((Node *) relabel->arg)))
			return without_casts(relabel->arg);
	}
	if (IsA(expression, FuncExpr) &&
		(call->funcid == F_NUMERIC_INT2 || call->funcid == F_NUMERIC_INT4 ||
		 call->funcid == F_NUMERIC_INT8 || call->funcid == F_FLOAT8_FLOAT4))
		return without_casts(linitial(call->args));
	return expression;
}

/* Returns the column if the expression is just a column that allows pushdown. */
static const PgfForeignColumn *
as_column(const PgfScope *scope, Expr *expression)
{
	Var *var = (Var *) expression;
	const PgfForeignColumn *column;

	if (!scope->table->pushdown || !IsA(var, Var) || var->varno != (int) scope->relid ||
		var->varlevelsup != 0 || var->varattno <= 0)
		return NULL;
	column = &scope->table->columns[var->varattno - 1];
	return column->pushdown ? column : NULL;
}

/*
 * Does the collation compare text as its UTF-8 bytes do, which is how the endpoint is
 * told to compare?  Any deterministic collation agrees on equality; order needs "C".
 */
static bool
collation_agrees(Oid collation, bool needs_order)
{
	if (!OidIsValid(collation) || !get_collation_isdeterministic(collation))
		return false;
	return !needs_order ||
		   (GetDatabaseEncoding() == PG_UTF8 && pgf_collation_is_c(collation));
}

static const PgfForeignColumn *
comparable_column(const PgfScope *scope, Expr *expression, Oid collation,
				  bool needs_order)
{
	const PgfForeignColumn *column = as_column(scope, without_casts(expression));

	if (column == NULL || column->family == PGF_FAMILY_NONE ||
		(column->family == PGF_FAMILY_TEXT &&
		 !collation_agrees(collation, needs_order)))
		return NULL;
	return column;
}

static Oid
default_operator_family(Expr *expression)
{
	return lookup_type_cache(exprType((Node *) expression), TYPECACHE_BTREE_OPFAMILY)
		->btree_opf;
}

/* Maps a built-in comparison operator to a PgfOperator.  Returns 0 for any other. */
static PgfOperator
read_operator(Oid opno, Expr *left)
{
	Oid family = default_operator_family(left);
	int strategy = get_op_opfamily_strategy(opno, family);

	if (opno >= FirstGenbkiObjectId)
		return 0;
	if (strategy == InvalidStrategy &&
		get_op_opfamily_strategy(get_negator(opno), family) == BTEqualStrategyNumber)
		return PGF_NOT_EQUAL;
	return strategy;
}

static PgfFilter *
new_filter(PgfFilter filter)
{
	return memcpy(palloc(sizeof(filter)), &filter, sizeof(filter));
}

static PgfFilter *
negated_if(bool is_negated, PgfFilter *filter)
{
	if (!is_negated)
		return filter;
	return new_filter((PgfFilter){PGF_FILTER_NOT, list_make1(filter)});
}

/* Values are rounded to a decimal column's scale, so the scale must be declared. */
static bool
has_known_scale(const PgfForeignColumn *column)
{
	return column->family != PGF_FAMILY_DECIMAL || column->precision > 0;
}

static PgfFilter *
value_filter(const PgfForeignColumn *column, PgfOperator op, Expr *value, Oid type)
{
	if (!has_known_scale(column) || !pgf_can_compare(column->family, type) ||
		!pgf_is_scan_constant((Node *) value))
		return NULL;
	return new_filter(
		(PgfFilter){PGF_FILTER_VALUE, .column = column, .op = op, .value = value});
}

/* Describes a comparison of the column "left" with a value or another column. */
static PgfFilter *
comparison_filter(const PgfScope *scope, Oid opno, Oid collation, Expr *left,
				  Expr *right)
{
	PgfOperator op = read_operator(opno, left);
	bool needs_order = op != PGF_EQUAL && op != PGF_NOT_EQUAL;
	const PgfForeignColumn *column =
		comparable_column(scope, left, collation, needs_order);
	const PgfForeignColumn *other =
		comparable_column(scope, right, collation, needs_order);

	if (op == 0 || column == NULL)
		return NULL;
	if (other == NULL)
		return value_filter(column, op, right, exprType((Node *) right));
	if (column->family != other->family || column->scale != other->scale ||
		!has_known_scale(column) || !has_known_scale(other))
		return NULL;
	return new_filter(
		(PgfFilter){PGF_FILTER_COLUMNS, .column = column, .op = op, .other = other});
}

static PgfFilter *
like_filter(const PgfScope *scope, const OpExpr *like)
{
	const PgfForeignColumn *column =
		comparable_column(scope, linitial(like->args), like->inputcollid, false);
	Const *constant = lsecond(like->args);
	const char *pattern;

	if (column == NULL || !IsA(constant, Const) || constant->constisnull)
		return NULL;
	pattern = pgf_like_pattern(TextDatumGetCString(constant->constvalue));
	if (pattern == NULL)
		return NULL;
	return negated_if(
		like->opno != OID_TEXT_LIKE_OP,
		new_filter((PgfFilter){PGF_FILTER_LIKE, .column = column, .pattern = pattern}));
}

static PgfFilter *
operator_filter(const PgfScope *scope, const OpExpr *clause)
{
	if (list_length(clause->args) != 2)
		return NULL;
	if (clause->opno == OID_TEXT_LIKE_OP ||
		clause->opno == get_negator(OID_TEXT_LIKE_OP))
		return like_filter(scope, clause);
	if (contain_var_clause(linitial(clause->args)))
		return comparison_filter(scope, clause->opno, clause->inputcollid,
								 linitial(clause->args), lsecond(clause->args));
	return comparison_filter(scope, get_commutator(clause->opno), clause->inputcollid,
							 lsecond(clause->args), linitial(clause->args));
}

/* Returns an IN list's length, or -1 if it is not known until the scan starts. */
static int
planned_length(Expr *list)
{
	ArrayType *array;

	if (IsA(list, ArrayCoerceExpr))
		return planned_length(((ArrayCoerceExpr *) list)->arg);
	if (IsA(list, RelabelType))
		return planned_length(((RelabelType *) list)->arg);
	if (IsA(list, ArrayExpr) && !((ArrayExpr *) list)->multidims)
		return list_length(((ArrayExpr *) list)->elements);
	if (!IsA(list, Const))
		return -1;
	if (((Const *) list)->constisnull)
		return 0;
	array = DatumGetArrayTypeP(((Const *) list)->constvalue);
	return ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
}

/*
 * Describes "= ANY" or "<> ALL".  A list of unknown length may prove too long to send,
 * so its filter is lossy.
 */
static PgfFilter *
list_filter(const PgfScope *scope, const ScalarArrayOpExpr *clause)
{
	Expr *left = linitial(clause->args);
	Expr *list = lsecond(clause->args);
	int length = planned_length(list);
	const PgfForeignColumn *column =
		comparable_column(scope, left, clause->inputcollid, false);
	PgfFilter *filter;

	if (column == NULL || length > PGF_MAX_LIST_LENGTH ||
		read_operator(clause->opno, left) !=
			(clause->useOr ? PGF_EQUAL : PGF_NOT_EQUAL))
		return NULL;
	filter = value_filter(column, clause->useOr ? PGF_IN : PGF_NOT_IN, list,
						  get_element_type(exprType((Node *) list)));
	if (filter != NULL)
		filter->is_lossy = length < 0;
	return filter;
}

static PgfFilter *
boolean_filter(const PgfScope *scope, const BoolExpr *clause)
{
	PgfFilter filter = {clause->boolop == AND_EXPR	? PGF_FILTER_AND
						: clause->boolop == OR_EXPR ? PGF_FILTER_OR
													: PGF_FILTER_NOT};
	ListCell *cell;

	foreach (cell, clause->args)
	{
		PgfFilter *part = pgf_safe_filter(scope, lfirst(cell));

		/* A lossy filter passes too many rows, so its negation would pass too few. */
		if (part == NULL || (part->is_lossy && filter.kind == PGF_FILTER_NOT))
			return NULL;
		filter.is_lossy |= part->is_lossy;
		filter.parts = lappend(filter.parts, part);
	}
	return new_filter(filter);
}

static PgfFilter *
null_filter(const PgfScope *scope, const NullTest *test)
{
	const PgfForeignColumn *column = as_column(scope, test->arg);

	if (column == NULL || test->argisrow)
		return NULL;
	return negated_if(test->nulltesttype == IS_NOT_NULL,
					  new_filter((PgfFilter){PGF_FILTER_IS_NULL, .column = column}));
}

PgfFilter *
pgf_safe_filter(const PgfScope *scope, Expr *clause)
{
	check_stack_depth();
	switch (nodeTag(clause))
	{
		case T_Var:
			return comparison_filter(scope, BooleanEqualOperator, InvalidOid, clause,
									 (Expr *) makeBoolConst(true, false));
		case T_OpExpr:
			return operator_filter(scope, (OpExpr *) clause);
		case T_ScalarArrayOpExpr:
			return list_filter(scope, (ScalarArrayOpExpr *) clause);
		case T_BoolExpr:
			return boolean_filter(scope, (BoolExpr *) clause);
		case T_NullTest:
			return null_filter(scope, (NullTest *) clause);
		default:
			return NULL;
	}
}

static PgfTerm *
new_term(PgfTermKind kind, const PgfForeignColumn *column)
{
	PgfTerm *term = palloc(sizeof(PgfTerm));

	*term = (PgfTerm){kind, column};
	return term;
}

List *
pgf_column_terms(const PgfForeignTable *table, List *numbers)
{
	List *terms = NIL;
	ListCell *cell;

	foreach (cell, numbers)
		terms = lappend(
			terms, new_term(PGF_TERM_COLUMN, &table->columns[lfirst_int(cell) - 1]));
	return terms;
}

/* Floats are not summed remotely, as their sum depends on the order of the rows. */
static bool
can_sum(const PgfForeignColumn *column)
{
	return column->family == PGF_FAMILY_INTEGER ||
		   (column->family == PGF_FAMILY_DECIMAL && column->precision > 0 &&
			column->precision <= MAX_SUMMED_PRECISION);
}

PgfTerm *
pgf_safe_aggregate(const PgfScope *scope, const Aggref *aggregate)
{
	const char *name = get_func_name(aggregate->aggfnoid);
	bool is_extreme = strcmp(name, "min") == 0 || strcmp(name, "max") == 0;
	bool is_distinct = aggregate->aggdistinct != NIL;
	const PgfForeignColumn *column;
	Expr *argument;

	if (!scope->table->pushdown || aggregate->aggfnoid >= FirstGenbkiObjectId ||
		aggregate->aggorder != NIL || aggregate->aggfilter != NULL ||
		aggregate->aggsplit != AGGSPLIT_SIMPLE)
		return NULL;
	if (aggregate->aggfnoid == F_COUNT_)
		return new_term(PGF_TERM_COUNT, NULL);
	if (list_length(aggregate->args) != 1)
		return NULL;

	argument = linitial_node(TargetEntry, aggregate->args)->expr;
	if (aggregate->aggfnoid == F_COUNT_ANY && !is_distinct)
	{
		column = as_column(scope, argument);
		return column ? new_term(PGF_TERM_COUNT, column) : NULL;
	}

	column = comparable_column(scope, argument, aggregate->inputcollid, is_extreme);
	if (column == NULL)
		return NULL;
	if (aggregate->aggfnoid == F_COUNT_ANY)
		return new_term(PGF_TERM_COUNT_DISTINCT, column);
	if (is_extreme)
		return new_term(strcmp(name, "min") == 0 ? PGF_TERM_MIN : PGF_TERM_MAX, column);
	if (strcmp(name, "sum") == 0 && !is_distinct && can_sum(column))
		return new_term(PGF_TERM_SUM, column);
	return NULL;
}

PgfTerm *
pgf_safe_group(const PgfScope *scope, Expr *expression, Oid equality)
{
	const PgfForeignColumn *column =
		comparable_column(scope, expression, exprCollation((Node *) expression), false);

	if (column == NULL || read_operator(equality, expression) != PGF_EQUAL)
		return NULL;
	return new_term(PGF_TERM_COLUMN, column);
}

static PgfTerm *
sortable_term(const PgfScope *scope, Expr *expression, Oid collation)
{
	const PgfForeignColumn *column;

	if (IsA(expression, Aggref))
		return pgf_safe_aggregate(scope, (Aggref *) expression);
	column = comparable_column(scope, expression, collation, true);
	return column ? new_term(PGF_TERM_COLUMN, column) : NULL;
}

PgfSortKey *
pgf_safe_sort_key(const PgfScope *scope, Expr *expression, const PathKey *key)
{
	PgfTerm *term = sortable_term(scope, expression, key->pk_eclass->ec_collation);
	PgfSortKey *sort;

	if (term == NULL || key->pk_opfamily != default_operator_family(expression))
		return NULL;
	sort = palloc(sizeof(PgfSortKey));
	*sort = (PgfSortKey){term, pgf_pathkey_descends(key), key->pk_nulls_first};
	return sort;
}
