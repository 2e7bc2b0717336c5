/*
 * deparse.c
 *	  Writing a remote query: a template while planning, and T-SQL when a scan starts.
 *
 * Values go into the text as literals, not as parameters.  FreeTDS's DB-Library would
 * turn an empty string parameter into NULL, and a value can change the form of its
 * comparison (see comparison.c).
 */
#include "postgres.h"

#include "common/int.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "fdw/deparse.h"

/*
 * Each part of a template is either a String of T-SQL or a placeholder, to be filled
 * when the scan starts.  A placeholder is a list of these integers.
 */
enum
{
	PLACEHOLDER_COLUMN, /* InvalidAttrNumber for TOP, which takes two values */
	PLACEHOLDER_OPERATOR,
	PLACEHOLDER_TYPE
};

static void
add(PgfTemplate *template, const char *text)
{
	template->parts = lappend(template->parts, makeString(pstrdup(text)));
}

/* Notes that the query relies on the column's declared type, for the scan to check. */
static void
require_type_check(PgfTemplate *template, const PgfForeignColumn *column)
{
	template->compared = list_append_unique_int(template->compared, column->number);
}

static NullableDatum
constant_value(const Expr *expression)
{
	const Const *constant = (const Const *) expression;

	return (NullableDatum){constant->constvalue, constant->constisnull};
}

/* Writes a comparison with a constant now, and a placeholder for any other value. */
static void
add_value_filter(PgfTemplate *template, const PgfFilter *filter)
{
	Oid type = exprType((Node *) filter->value);
	Oid scalar_type = type_is_array(type) ? get_element_type(type) : type;

	if (IsA(filter->value, Const) &&
		!pgf_depends_on_time_zone(filter->column->family, scalar_type))
	{
		add(template, pgf_compare_with_value(filter->column, filter->op, type,
											 constant_value(filter->value)));
		return;
	}
	template->parts = lappend(template->parts, list_make3_int(filter->column->number,
															  filter->op, (int) type));
	template->values = lappend(template->values, filter->value);
}

static void add_filters(PgfTemplate *template, List *filters, const char *separator);

static void
add_filter(PgfTemplate *template, const PgfFilter *filter)
{
	const PgfForeignColumn *column = filter->column;

	check_stack_depth();
	switch (filter->kind)
	{
		case PGF_FILTER_AND:
		case PGF_FILTER_OR:
		case PGF_FILTER_NOT:
			add(template, filter->kind == PGF_FILTER_NOT ? "NOT (" : "(");
			add_filters(template, filter->parts,
						filter->kind == PGF_FILTER_OR ? " OR " : " AND ");
			add(template, ")");
			return;
		case PGF_FILTER_IS_NULL:
			add(template, psprintf("%s IS NULL", column->sql));
			return;
		case PGF_FILTER_LIKE:
			add(template, psprintf("%s COLLATE " PGF_BINARY_COLLATION " LIKE %s",
								   column->sql, filter->pattern));
			break;
		case PGF_FILTER_VALUE:
			add_value_filter(template, filter);
			break;
		case PGF_FILTER_COLUMNS:
			add(template, pgf_compare_sql(pgf_comparable(column), filter->op,
										  pgf_comparable(filter->other)));
			require_type_check(template, filter->other);
			break;
	}
	require_type_check(template, column);
}

static void
add_filters(PgfTemplate *template, List *filters, const char *separator)
{
	ListCell *cell;

	foreach (cell, filters)
	{
		if (foreach_current_index(cell) > 0)
			add(template, separator);
		add_filter(template, lfirst(cell));
	}
}

/*
 * T-SQL's SUM has its argument's type, and would overflow where PostgreSQL's sum
 * widens, so cast the argument first.
 */
static const char *
sum_sql(const PgfForeignColumn *column)
{
	if (column->type == INT2OID || column->type == INT4OID)
		return psprintf("SUM(CAST(%s AS bigint))", column->sql);
	return psprintf("SUM(CAST(%s AS decimal(38, %d)))", column->sql, column->scale);
}

/* Returns T-SQL for a term, in a form that sorts as it would in PostgreSQL. */
static const char *
comparable_term(PgfTemplate *template, const PgfTerm *term)
{
	const PgfForeignColumn *column = term->column;

	if (term->kind == PGF_TERM_COUNT)
		return psprintf("COUNT_BIG(%s)", column ? column->sql : "*");
	require_type_check(template, column);
	switch (term->kind)
	{
		case PGF_TERM_COUNT_DISTINCT:
			return psprintf("COUNT_BIG(DISTINCT %s)", pgf_comparable(column));
		case PGF_TERM_SUM:
			return sum_sql(column);
		case PGF_TERM_MIN:
			return psprintf("MIN(%s)", pgf_comparable(column));
		case PGF_TERM_MAX:
			return psprintf("MAX(%s)", pgf_comparable(column));
		default:
			return pgf_comparable(column);
	}
}

/*
 * Returns T-SQL for a grouping column.  Text gets a binary collation, so that case
 * matters. add_groups() also groups text by length, so that trailing spaces matter.
 */
static const char *
grouped_column(const PgfForeignColumn *column)
{
	if (column->family != PGF_FAMILY_TEXT)
		return column->sql;
	return psprintf("%s COLLATE " PGF_BINARY_COLLATION, column->sql);
}

/* Returns T-SQL for a term in the select list. */
static const char *
selected_term(PgfTemplate *template, const PgfSelect *select, const PgfTerm *term)
{
	const PgfForeignColumn *column = term->column;
	const char *sql;

	if (term->kind == PGF_TERM_COLUMN)
		return select->groups != NIL ? grouped_column(column) : column->sql;
	sql = comparable_term(template, term);
	if (term->kind != PGF_TERM_MIN && term->kind != PGF_TERM_MAX)
		return sql;

	/*
	 * MIN and MAX of text compared bytes, so cast the result back.  Both of Fabric's
	 * collations read bytes as UTF-8.
	 */
	if (column->family == PGF_FAMILY_TEXT)
		return psprintf("CAST(%s AS varchar(max))", sql);
	if (column->precision > 0)
		return psprintf("CAST(%s AS decimal(38, %d))", sql, column->scale);
	return sql;
}

static void
add_terms(PgfTemplate *template, const PgfSelect *select)
{
	ListCell *cell;

	if (select->terms == NIL)
		add(template, "1");
	foreach (cell, select->terms)
	{
		if (foreach_current_index(cell) > 0)
			add(template, ", ");
		add(template, selected_term(template, select, lfirst(cell)));
	}
}

static void
add_groups(PgfTemplate *template, List *groups)
{
	ListCell *cell;

	foreach (cell, groups)
	{
		const PgfForeignColumn *column = ((PgfTerm *) lfirst(cell))->column;

		require_type_check(template, column);
		add(template, foreach_current_index(cell) > 0 ? ", " : " GROUP BY ");
		add(template, grouped_column(column));
		if (column->family == PGF_FAMILY_TEXT)
			add(template, psprintf(", DATALENGTH(%s)", column->sql));
	}
}

static void
add_sort_keys(PgfTemplate *template, List *keys)
{
	List *seen = NIL;
	ListCell *cell;

	foreach (cell, keys)
	{
		const PgfSortKey *key = lfirst(cell);
		const char *sql = comparable_term(template, key->term);
		String *text = makeString(pstrdup(sql));

		/*
		 * Two local columns can name one remote column, and T-SQL refuses to sort by a
		 * column twice.
		 */
		if (list_member(seen, text))
			continue;
		add(template, seen != NIL ? ", " : " ORDER BY ");
		seen = lappend(seen, text);

		/* T-SQL sorts NULL as the smallest value, and has no NULLS FIRST or LAST. */
		if (key->nulls_first == key->descends)
			add(template, psprintf("CASE WHEN %s IS NULL THEN %d ELSE %d END, ", sql,
								   !key->nulls_first, key->nulls_first));
		add(template, psprintf("%s%s", sql, key->descends ? " DESC" : ""));
	}
}

/* Writes TOP for count + offset rows.  PostgreSQL skips the offset itself. */
static char *
top_sql(NullableDatum count, NullableDatum offset)
{
	int64 rows;

	/* The Limit node above the scan rejects negative values. */
	if (count.isnull ||
		pg_add_s64_overflow(DatumGetInt64(count.value),
							offset.isnull ? 0 : DatumGetInt64(offset.value), &rows))
		return "";
	return psprintf("TOP (" INT64_FORMAT ") ", rows);
}

static void
add_top(PgfTemplate *template, const PgfSelect *select)
{
	Expr *offset = select->offset ? select->offset
								  : (Expr *) makeNullConst(INT8OID, -1, InvalidOid);

	if (IsA(select->count, Const) && IsA(offset, Const))
	{
		add(template, top_sql(constant_value(select->count), constant_value(offset)));
		return;
	}
	template->parts = lappend(template->parts, list_make1_int(InvalidAttrNumber));
	template->values = lappend(lappend(template->values, select->count), offset);
}

PgfTemplate
pgf_deparse(const PgfForeignTable *table, const PgfSelect *select)
{
	PgfTemplate template = {0};

	if (table->batch != NULL)
	{
		add(&template, table->batch);
		return template;
	}
	add(&template, "SELECT ");
	if (select->count != NULL)
		add_top(&template, select);
	add_terms(&template, select);
	add(&template, psprintf(" FROM %s", table->source));
	if (select->filters != NIL)
		add(&template, " WHERE ");
	add_filters(&template, select->filters, " AND ");
	add_groups(&template, select->groups);
	add_sort_keys(&template, select->sort_keys);
	return template;
}

/* Returns the T-SQL for a placeholder, and advances *values past those it used. */
static const char *
fill_placeholder(const PgfForeignTable *table, List *placeholder,
				 const NullableDatum **values)
{
	AttrNumber number = list_nth_int(placeholder, PLACEHOLDER_COLUMN);
	const NullableDatum *value = *values;
	const PgfForeignColumn *column;
	PgfOperator op;

	if (number == InvalidAttrNumber)
	{
		if (value == NULL)
			return "TOP (?) ";
		*values += 2;
		return top_sql(value[0], value[1]);
	}

	column = &table->columns[number - 1];
	op = list_nth_int(placeholder, PLACEHOLDER_OPERATOR);
	if (value == NULL)
		return pgf_compare_sql(column->sql, op, "?");
	*values += 1;
	return pgf_compare_with_value(column, op,
								  list_nth_int(placeholder, PLACEHOLDER_TYPE), *value);
}

char *
pgf_fill_template(const PgfForeignTable *table, List *parts,
				  const NullableDatum *values)
{
	StringInfo sql = makeStringInfo();
	ListCell *cell;

	foreach (cell, parts)
		appendStringInfoString(sql,
							   IsA(lfirst(cell), String)
								   ? strVal(lfirst(cell))
								   : fill_placeholder(table, lfirst(cell), &values));
	return sql->data;
}

char *
pgf_select_top(const PgfForeignTable *table, List *columns, int count)
{
	PgfSelect select = {.terms = pgf_column_terms(table, columns),
						.count = (Expr *) makeConst(INT8OID, -1, InvalidOid,
													sizeof(int64), Int64GetDatum(count),
													false, FLOAT8PASSBYVAL)};

	return pgf_fill_template(table, pgf_deparse(table, &select).parts, NULL);
}
