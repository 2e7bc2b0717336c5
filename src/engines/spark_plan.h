/*
 * spark_plan.h
 *	  A plan as the Python in maintenance.py takes it: a function's name, and JSON.
 *
 * Both the Livy engine and the notebook engine send plans in this form.  Results are
 * palloc'd, and everything can throw.
 */
#ifndef PGF_SPARK_PLAN_H
#define PGF_SPARK_PLAN_H

#include "actions/plan.h"

typedef struct PgfSparkCall
{
	const char *marker;	  /* under which its result is reported */
	const char *function; /* in maintenance.py */
	List *sections;		  /* the names of the sections there that it needs */
	const char *table;	  /* in Spark SQL, for people; or NULL */
	const char *plan;	  /* a JSON object */
} PgfSparkCall;

/* For a statement in a Livy session. */
extern PgfSparkCall *pgf_statement_call(const PgfJob *job, const PgfPlan *plan);

/* For our notebook, which takes no SQL as a parameter and so rewrites whole tables. */
extern PgfSparkCall *pgf_notebook_call(const PgfJob *job, const PgfPlan *plan);

/* VACUUM's DRY RUN, whose result has "count" and "fallback".  These have no marker. */
extern PgfSparkCall *pgf_preview_call(const PgfVacuum *vacuum);

/* Fetches some of the paths that a preview has left in its session. */
extern PgfSparkCall *pgf_preview_page_call(int64 first, int64 count);

#endif
