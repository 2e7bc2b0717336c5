/*
 * statement.c
 *	  The PySpark that we wrap around scripts to make a Livy statement of them.
 *
 * A statement opens with a comment for each script's marker, by which it can be found
 * again.  Each report is printed as one line, because Livy silently cuts a table at
 * 1,000 rows.
 */
#include "postgres.h"

#include "fabric/auth/request.h"
#include "fabric/rest/statement.h"
#include "fabric/server/spark_settings.h"

/* RESET would forget a value that the workspace gave the session after it started. */
static const char prelude[] =
	"import json\n"
	"from contextlib import contextmanager\n"
	"\n"
	"@contextmanager\n"
	"def settings(spark, values, by_sql=False):\n"
	"  earlier = {key: spark.conf.get(key, None) for key in values}\n"
	"  try:\n"
	"    for key, value in values.items():\n"
	"      spark.sql(f'SET {key}={value}') if by_sql else spark.conf.set(key, value)\n"
	"    yield\n"
	"  finally:\n"
	"    for key, value in earlier.items():\n"
	"      spark.conf.unset(key) if value is None else spark.conf.set(key, value)\n"
	"\n"
	"def report(marker, outcome):\n"
	"  print(f'{marker}: {json.dumps(outcome)}')\n"
	"\n";

/*
 * Settings belong to a SparkSession, so each script gets a clone: newSession() would
 * lose what the workspace has set.  These threads inherit the job group that Livy
 * cancels.  Errors are printed last, since they are long and the output may be cut.
 */
static const char side_by_side[] =
	"from pyspark import InheritableThread\n"
	"outcomes = {}\n"
	"def attempt(marker):\n"
	"  try:\n"
	"    own = type(spark)(spark.sparkContext, spark._jsparkSession.cloneSession())\n"
	"    outcomes[marker] = {'result': scripts[marker](own)}\n"
	"  except Exception as error:\n"
	"    outcomes[marker] = {'ename': type(error).__name__, 'evalue': str(error)}\n"
	"threads = [InheritableThread(target=attempt, args=[each]) for each in scripts]\n"
	"for thread in threads:\n"
	"  thread.start()\n"
	"for thread in threads:\n"
	"  thread.join()\n"
	"for marker in sorted(outcomes, key=lambda each: 'ename' in outcomes[each]):\n"
	"  report(marker, outcomes[marker])\n";

static char *
marker_line(const char *marker)
{
	return psprintf("# %s\n", marker);
}

/* No literal of ours spans lines, so this changes none. */
static char *
indented(const char *code)
{
	StringInfoData block;

	initStringInfo(&block);
	for (const char *line = code; *line != '\0';)
	{
		int length = (int) strcspn(line, "\n");

		appendStringInfo(&block, "  %.*s\n", length, line);
		line += length + (line[length] == '\n');
	}
	return block.data;
}

static char *
body(const PgfScript *script, const List *spark_settings)
{
	return psprintf("result = None\nwith settings(spark, %s, by_sql=True):\n%s",
					pgf_spark_settings_literal(spark_settings), indented(script->code));
}

char *
pgf_statement_code(const List *scripts, const List *spark_settings)
{
	StringInfoData code;
	const PgfScript *script;
	ListCell *cell;

	initStringInfo(&code);
	foreach (cell, scripts)
		appendStringInfoString(&code,
							   marker_line(((PgfScript *) lfirst(cell))->marker));
	appendStringInfoString(&code, prelude);

	/* Alone, a script keeps its variables for the next, and its error is Livy's. */
	if (list_length(scripts) == 1)
	{
		script = linitial(scripts);
		appendStringInfo(&code, "%sreport('%s', {'result': result})\n",
						 body(script, spark_settings), script->marker);
		return code.data;
	}

	appendStringInfoString(&code, "scripts = {}\n");
	foreach (cell, scripts)
	{
		script = lfirst(cell);
		appendStringInfo(&code,
						 "def script(spark):\n%s  return result\n"
						 "scripts['%s'] = script\n\n",
						 indented(body(script, spark_settings)), script->marker);
	}
	appendStringInfoString(&code, side_by_side);
	return code.data;
}

bool
pgf_statement_has(const char *code, const char *marker)
{
	return strstr(code, marker_line(marker)) != NULL;
}

const PgfJson *
pgf_statement_report(const PgfJson *output, const char *marker)
{
	const PgfJson *printed =
		pgf_json_member(pgf_json_member(output, "data"), "text/plain");
	const char *tag = psprintf("%s: ", marker);
	const char *text = pgf_json_string(printed);
	const char *line = text ? strstr(text, tag) : NULL;

	/* Some deployments give the text as an array of lines. */
	for (size_t i = 0; line == NULL && i < pgf_json_length(printed); i++)
		if ((text = pgf_json_string(pgf_json_element(printed, i))) != NULL)
			line = strstr(text, tag);
	if (line == NULL)
		return NULL;

	line += strlen(tag);
	return pgf_json_if_valid(pnstrdup(line, strcspn(line, "\n")));
}
