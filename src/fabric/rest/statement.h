/*
 * statement.h
 *	  The PySpark that we wrap around scripts to make a Livy statement of them.
 *
 * Results are palloc'd.
 */
#ifndef PGF_STATEMENT_H
#define PGF_STATEMENT_H

#include "nodes/pg_list.h"

#include "base/json.h"

typedef struct PgfScript
{
	const char *marker; /* unique; letters, digits and hyphens */

	/*
	 * PySpark that may leave something fit for json.dumps() in "result".  It has
	 * "json", and "with settings(spark, {key: value}):" to change Spark's settings for
	 * a block.
	 */
	const char *code;
} PgfScript;

/*
 * A statement that runs a list of PgfScript under the server's spark_settings.  Several
 * run side by side, and one that fails then fails neither the others nor the statement.
 */
extern char *pgf_statement_code(const List *scripts, const List *spark_settings);

extern bool pgf_statement_has(const char *code, const char *marker);

/*
 * What a statement's output says of one script: {"result": ...}, or "ename" and
 * "evalue" as Livy gives them for an error.  NULL if it says nothing.
 */
extern const PgfJson *pgf_statement_report(const PgfJson *output, const char *marker);

#endif
