/*
 * plan.c
 *	  Paths and plans for foreign tables, made without the network.
 *
 * A table's scan and its aggregation are each a planner relation with a remote query.
 * Each gets an unsorted path and, if possible, a path in the order that the query
 * wants.  At the final stage a LIMIT adds a path with TOP, T-SQL's form of LIMIT.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "utils/selfuncs.h"

#include "fdw/deparse.h"
#include "fdw/fdw.h"

/*
 * The row estimate before ANALYZE.  Lakehouse tables are large, and a low estimate
 * would lead to nested loops.
 */
#define DEFAULT_ROWS 100000

/* The endpoint is slow to start a query and quick to scan; fetching rows is costly. */
#define QUERY_COST 1000.0
#define REMOTE_ROW_COST 0.001
#define FETCH_ROW_COST 0.1
#define SORTED_FACTOR 1.02
#define TOP_FACTOR 0.95
#define AGGREGATED_FACTOR 0.9

/* A RelOptInfo's fdw_private. */
typedef struct RemoteRel
{
	RelOptInfo *rel;
	PgfScope scope;
	PgfSelect select;	  /* without order and limit, which belong to a path */
	List *remote_clauses; /* not checked again locally */
	List *local_clauses;
	List *targets;	  /* see PGF_PLAN_TARGETS */
	List *scan_tlist; /* for an aggregation only */
	double fetched_rows;
	double rows; /* rows that pass the local clauses */
	Cost startup_cost;
} RemoteRel;

/*
 * Lists the columns to fetch: those that the output or a local clause uses.  A
 * whole-row reference needs all of them.
 */
static List *
needed_columns(const RemoteRel *remote)
{
	Bitmapset *used = NULL;
	List *numbers = NIL;
	ListCell *cell;

	pull_varattnos((Node *) remote->rel->reltarget->exprs, remote->scope.relid, &used);
	pull_varattnos((Node *) remote->local_clauses, remote->scope.relid, &used);
	foreach (cell, pgf_all_columns(remote->scope.table))
		if (bms_is_member(lfirst_int(cell) - FirstLowInvalidHeapAttributeNumber,
						  used) ||
			bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, used))
			numbers = lappend_int(numbers, lfirst_int(cell));
	return numbers;
}

/*
 * GetForeignRelSize: splits the clauses into remote and local, and estimates rows.  A
 * lossy filter is sent, and also checked locally.
 */
static void
estimate_size(PlannerInfo *root, RelOptInfo *rel, Oid relation_oid)
{
	RemoteRel *remote = palloc0(sizeof(RemoteRel));
	List *sent = NIL;
	ListCell *cell;

	rel->fdw_private = remote;
	remote->rel = rel;
	remote->scope = (PgfScope){pgf_foreign_table(relation_oid), rel->relid};
	foreach (cell, rel->baserestrictinfo)
	{
		Expr *clause = lfirst_node(RestrictInfo, cell)->clause;
		PgfFilter *filter = pgf_safe_filter(&remote->scope, clause);

		if (filter == NULL || filter->is_lossy)
			remote->local_clauses = lappend(remote->local_clauses, clause);
		else
			remote->remote_clauses = lappend(remote->remote_clauses, clause);
		if (filter != NULL)
		{
			sent = lappend(sent, clause);
			remote->select.filters = lappend(remote->select.filters, filter);
		}
	}
	remote->targets = needed_columns(remote);
	remote->select.terms = pgf_column_terms(remote->scope.table, remote->targets);

	if (rel->tuples < 0)
		rel->tuples = DEFAULT_ROWS;
	set_baserel_size_estimates(root, rel);
	remote->rows = rel->rows;
	remote->fetched_rows =
		clamp_row_est(rel->tuples * clauselist_selectivity(root, sent, (int) rel->relid,
														   JOIN_INNER, NULL));
	remote->startup_cost = QUERY_COST + rel->tuples * REMOTE_ROW_COST;
}

/*
 * Finds a member of the pathkey's equivalence class by which the endpoint can sort this
 * relation.  Returns NULL if there is none.
 */
static PgfSortKey *
find_sort_key(const RemoteRel *remote, const PathKey *key)
{
	ListCell *cell;

	if (key->pk_eclass->ec_has_volatile)
		return NULL;
	foreach (cell, key->pk_eclass->ec_members)
	{
		Expr *member = lfirst_node(EquivalenceMember, cell)->em_expr;
		PgfSortKey *sort;

		if (IS_UPPER_REL(remote->rel) ? !tlist_member(member, remote->scan_tlist)
									  : IsA(member, Aggref))
			continue;
		sort = pgf_safe_sort_key(&remote->scope, member, key);

		/*
		 * Grouped text is selected with a collation, not as bytes, so it cannot be
		 * sorted in PostgreSQL's order.
		 */
		if (sort != NULL &&
			!(IS_UPPER_REL(remote->rel) && sort->term->kind == PGF_TERM_COLUMN &&
			  sort->term->column->family == PGF_FAMILY_TEXT))
			return sort;
	}
	return NULL;
}

/* Translates pathkeys to sort keys.  Returns NIL unless all of them can be sent. */
static List *
find_sort_keys(const RemoteRel *remote, List *pathkeys)
{
	List *keys = NIL;
	ListCell *cell;

	foreach (cell, pathkeys)
	{
		PgfSortKey *key = find_sort_key(remote, lfirst(cell));

		if (key == NULL)
			return NIL;
		keys = lappend(keys, key);
	}
	return keys;
}

/* Builds and costs a path.  Its fdw_private says whether the query has TOP. */
static Path *
remote_path(PlannerInfo *root, const RemoteRel *remote, PathTarget *target,
			List *pathkeys, bool has_top)
{
	RelOptInfo *rel = remote->rel;
	double factor = (pathkeys != NIL ? SORTED_FACTOR : 1) * (has_top ? TOP_FACTOR : 1);
	List *private = list_make1(makeBoolean(has_top));
	QualCost local;
	Cost startup;
	Cost total;

	cost_qual_eval(&local, remote->local_clauses, root);
	startup = factor * (remote->startup_cost + local.startup);
	total =
		startup + factor * remote->fetched_rows * (FETCH_ROW_COST + local.per_tuple);
	if (IS_UPPER_REL(rel))
		return (Path *) create_foreign_upper_path(
			root, rel, target, remote->rows, PGF_PATH_COSTS(startup, total), pathkeys,
			NULL, PGF_PATH_PRIVATE(private));
	return (Path *) create_foreignscan_path(
		root, rel, target, remote->rows, PGF_PATH_COSTS(startup, total), pathkeys,
		rel->lateral_relids, NULL, PGF_PATH_PRIVATE(private));
}

static void
add_paths(PlannerInfo *root, const RemoteRel *remote, List *wanted_order)
{
	RelOptInfo *rel = remote->rel;

	add_path(rel, remote_path(root, remote, rel->reltarget, NIL, false));
	if (find_sort_keys(remote, wanted_order) != NIL)
		add_path(rel, remote_path(root, remote, rel->reltarget, wanted_order, false));
}

static void
add_scan_paths(PlannerInfo *root, RelOptInfo *rel, Oid relation_oid)
{
	add_paths(root, rel->fdw_private, root->query_pathkeys);
}

/*
 * Adds an expression to an aggregation's result, unless it is already there.  Returns
 * false if it is new and "term" is NULL, meaning that the endpoint cannot compute it.
 */
static bool
select_term(RemoteRel *remote, Expr *expression, PgfTerm *term)
{
	if (tlist_member(expression, remote->scan_tlist) != NULL)
		return true;
	if (term == NULL)
		return false;
	remote->scan_tlist = add_to_flat_tlist(remote->scan_tlist, list_make1(expression));
	remote->select.terms = lappend(remote->select.terms, term);
	remote->targets = lappend_int(remote->targets, list_length(remote->scan_tlist));
	return true;
}

static bool
select_groups(RemoteRel *remote, const Query *query)
{
	ListCell *cell;

	foreach (cell, query->groupClause)
	{
		SortGroupClause *clause = lfirst(cell);
		Expr *group = (Expr *) get_sortgroupclause_expr(clause, query->targetList);
		PgfTerm *term = pgf_safe_group(&remote->scope, group, clause->eqop);

		/*
		 * Group only by bare columns.  The query might need the column under a cast,
		 * and the result would not have it.
		 */
		if (term == NULL || !IsA(group, Var))
			return false;
		select_term(remote, group, term);
		remote->select.groups = lappend(remote->select.groups, term);
	}
	return true;
}

/*
 * Selects the aggregates that the expressions use, and returns false if one cannot be
 * sent.  The expressions themselves, including HAVING, are computed locally.
 */
static bool
select_aggregates(RemoteRel *remote, List *expressions)
{
	ListCell *cell;

	foreach (cell, pull_var_clause((Node *) expressions,
								   PVC_INCLUDE_AGGREGATES | PVC_INCLUDE_PLACEHOLDERS))
	{
		Expr *needed = lfirst(cell);

		if (!select_term(remote, needed,
						 IsA(needed, Aggref)
							 ? pgf_safe_aggregate(&remote->scope, (Aggref *) needed)
							 : NULL))
			return false;
	}
	return true;
}

/*
 * Adds paths that aggregate at the endpoint.  That needs every WHERE clause to be sent,
 * since a local filter would come too late.
 */
static void
add_aggregation_paths(PlannerInfo *root, const RemoteRel *scan, RelOptInfo *rel,
					  const GroupPathExtraData *extra)
{
	Query *query = root->parse;
	RemoteRel *remote = palloc0(sizeof(RemoteRel));

	if (scan->rel->reloptkind != RELOPT_BASEREL || scan->local_clauses != NIL ||
		scan->rel->lateral_relids != NULL || query->groupingSets != NIL)
		return;
	remote->rel = rel;
	remote->scope = scan->scope;
	remote->select.filters = scan->select.filters;
	remote->local_clauses = (List *) extra->havingQual;
	if (!select_groups(remote, query) ||
		!select_aggregates(remote, rel->reltarget->exprs) ||
		!select_aggregates(remote, remote->local_clauses) || remote->targets == NIL)
		return;

	remote->fetched_rows = estimate_num_groups(
		root, get_sortgrouplist_exprs(query->groupClause, query->targetList),
		scan->rows, NULL, NULL);
	remote->rows = clamp_row_est(
		remote->fetched_rows *
		clauselist_selectivity(root, remote->local_clauses, 0, JOIN_INNER, NULL));

	/*
	 * Aggregating remotely never fetches more rows than the scan, so make it cheaper
	 * than the scan however few rows there are.
	 */
	remote->startup_cost = scan->startup_cost * AGGREGATED_FACTOR;
	rel->fdw_private = remote;
	add_paths(root, remote, root->sort_pathkeys);
}

/*
 * Adds a path with TOP, if no local filter or sort comes before the LIMIT.  A Limit
 * node stays above the scan, to skip the offset.
 */
static void
add_limit_path(PlannerInfo *root, const RemoteRel *remote, RelOptInfo *rel,
			   const FinalPathExtraData *extra)
{
	Query *query = root->parse;
	Path *path;

	if (!extra->limit_needed || query->limitCount == NULL ||
		query->limitOption == LIMIT_OPTION_WITH_TIES ||
		query->commandType != CMD_SELECT || query->rowMarks != NIL ||
		query->hasTargetSRFs || !remote->scope.table->pushdown ||
		remote->local_clauses != NIL || !pgf_is_scan_constant(query->limitCount) ||
		!pgf_is_scan_constant(query->limitOffset) ||
		(root->sort_pathkeys != NIL &&
		 find_sort_keys(remote, root->sort_pathkeys) == NIL))
		return;

	path = remote_path(root, remote, root->upper_targets[UPPERREL_FINAL],
					   root->sort_pathkeys, true);
	add_path(rel, (Path *) create_limit_path(root, rel, path, query->limitOffset,
											 query->limitCount, query->limitOption,
											 extra->offset_est, extra->count_est));
}

/*
 * GetForeignUpperPaths.  A stage that is computed locally gets no fdw_private, so no
 * later stage is pushed down either.
 */
static void
add_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
				RelOptInfo *output, void *extra)
{
	RemoteRel *remote = input->fdw_private;

	if (remote == NULL || output->fdw_private != NULL)
		return;
	if (stage == UPPERREL_GROUP_AGG)
		add_aggregation_paths(root, remote, output, extra);
	else if (stage == UPPERREL_ORDERED)
		output->fdw_private = remote;
	else if (stage == UPPERREL_FINAL)
		add_limit_path(root, remote, output, extra);
}

static ForeignScan *
make_plan(PlannerInfo *root, RelOptInfo *rel, Oid relation_oid, ForeignPath *path,
		  List *tlist, List *scan_clauses, Plan *outer_plan)
{
	RemoteRel *remote = rel->fdw_private;
	PgfSelect select = remote->select;
	List *local_clauses = remote->local_clauses;
	PgfTemplate template;

	/* A lateral reference can add join clauses, which must be checked locally. */
	if (!IS_UPPER_REL(rel))
		local_clauses = list_difference_ptr(extract_actual_clauses(scan_clauses, false),
											remote->remote_clauses);

	select.sort_keys = find_sort_keys(remote, path->path.pathkeys);
	if (boolVal(linitial(path->fdw_private)))
	{
		select.count = (Expr *) root->parse->limitCount;
		select.offset = (Expr *) root->parse->limitOffset;
	}
	template = pgf_deparse(remote->scope.table, &select);
	return make_foreignscan(
		tlist, local_clauses, rel->relid, template.values,
		list_make3(template.parts, template.compared, remote->targets),
		remote->scan_tlist, remote->remote_clauses, outer_plan);
}

void
pgf_add_plan_callbacks(FdwRoutine *routine)
{
	routine->GetForeignRelSize = estimate_size;
	routine->GetForeignPaths = add_scan_paths;
	routine->GetForeignUpperPaths = add_upper_paths;
	routine->GetForeignPlan = make_plan;
}
