/*
 * spark_statement.c
 *	  Putting a Livy statement together from maintenance.py and the plans to run.
 */
#include "postgres.h"

#include "engines/spark_statement.h"
#include "fabric/server/spark_settings.h"
#include "pg/quote.h"

#define SECTION_START "# %% "

/* The lines of maintenance.py, which the Makefile has turned into string literals. */
static const char *const source[] = {
#include "engines/maintenance.inc"
};

static bool
starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool
is_needed(const char *section, const List *calls)
{
	ListCell *call;
	ListCell *name;

	if (strcmp(section, "basics") == 0 || strcmp(section, "statement") == 0)
		return true;
	if (strcmp(section, "batch") == 0)
		return list_length(calls) > 1;
	foreach (call, calls)
		foreach (name, ((const PgfSparkCall *) lfirst(call))->sections)
			if (strcmp(section, lfirst(name)) == 0)
				return true;
	return false;
}

/*
 * Appends the sections that the calls need, without comments and docstrings.  Livy
 * repeats a statement's code in each answer about it, so it should be short.
 */
static void
append_sections(StringInfo code, const List *calls)
{
	bool is_wanted = false;

	for (size_t i = 0; i < lengthof(source); i++)
	{
		const char *text = source[i] + strspn(source[i], " ");

		if (starts_with(source[i], SECTION_START))
			is_wanted = is_needed(source[i] + strlen(SECTION_START), calls);
		else if (is_wanted && text[0] != '\0' && text[0] != '#' &&
				 !starts_with(text, "\"\"\""))
			appendStringInfo(code, "%s\n", source[i]);
	}
}

/* Appends JSON as a Python string.  JSON has no raw line break to escape. */
static void
append_string(StringInfo code, const char *json)
{
	appendStringInfoChar(code, '\'');
	for (const char *c = json; *c != '\0'; c++)
	{
		if (*c == '\'' || *c == '\\')
			appendStringInfoChar(code, '\\');
		appendStringInfoChar(code, *c);
	}
	appendStringInfoChar(code, '\'');
}

const char *
pgf_submit_calls(const PgfLivySession *session, const List *calls)
{
	StringInfoData code;
	ListCell *cell;

	/* The opening comments are what Fabric's monitoring hub shows first. */
	initStringInfo(&code);
	foreach (cell, calls)
	{
		const PgfSparkCall *call = lfirst(cell);

		appendStringInfoString(&code, pgf_marker_line(call->marker));
		if (call->table != NULL)
			appendStringInfo(&code, "#   %s %s\n", call->function,
							 pgf_json_literal(call->table));
	}
	append_sections(&code, calls);

	appendStringInfo(&code, "%s(spark, %s",
					 list_length(calls) > 1 ? "run_together" : "run_alone",
					 pgf_spark_settings_literal(session->server->spark_settings));
	foreach (cell, calls)
	{
		const PgfSparkCall *call = lfirst(cell);

		appendStringInfo(&code, ",\n    ('%s', %s, ", call->marker, call->function);
		append_string(&code, call->plan);
		appendStringInfoChar(&code, ')');
	}
	appendStringInfoString(&code, ")\n");
	return pgf_livy_submit(session, code.data);
}
