/*
 * quote.c
 *	  Quoting text for T-SQL, Spark SQL, JSON, URLs and table names.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/json.h"

#include "base/percent.h"
#include "pg/quote.h"
#include "pg/text.h"

/* Encloses the text, doubling each closing character in it. */
static char *
enclose(const char *open, const char *text, char close)
{
	StringInfoData quoted;

	initStringInfo(&quoted);
	appendStringInfoString(&quoted, open);
	for (const char *c = text; *c; c++)
	{
		if (*c == close)
			appendStringInfoChar(&quoted, close);
		appendStringInfoChar(&quoted, *c);
	}
	appendStringInfoChar(&quoted, close);
	return quoted.data;
}

char *
pgf_tsql_identifier(const char *name)
{
	return enclose("[", name, ']');
}

char *
pgf_tsql_literal(const char *text)
{
	StringInfoData kept;

	/*
	 * T-SQL treats a backslash before a line break as a line continuation, and drops
	 * both.  Insert an extra pair for it to drop, so that the original pair survives.
	 */
	initStringInfo(&kept);
	for (const char *c = text; *c; c++)
	{
		appendStringInfoChar(&kept, *c);
		if (c[0] == '\\' && (c[1] == '\n' || c[1] == '\r'))
			appendStringInfoString(&kept, "\\\r\n");
	}
	return enclose("N'", kept.data, '\'');
}

char *
pgf_backticked(const char *name)
{
	return enclose("`", name, '`');
}

char *
pgf_spark_identifier(const char *name)
{
	/* Spark would expand ${...} as a variable, and a name has no escape for that. */
	if (strstr(name, "${") != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("name \"%s\" cannot be written in Spark SQL", name),
				errdetail("Spark expands \"${\" even inside a quoted name."),
				errhint("Rename the object in Fabric."));
	return pgf_backticked(name);
}

char *
pgf_spark_literal(const char *text)
{
	StringInfoData quoted;

	initStringInfo(&quoted);
	appendStringInfoChar(&quoted, '\'');
	for (const char *c = text; *c; c++)
	{
		/* Spark expands ${...} before it parses, even inside quotes. */
		if (*c == '\'' || *c == '\\' || (*c == '{' && c > text && c[-1] == '$'))
			appendStringInfoChar(&quoted, '\\');
		appendStringInfoChar(&quoted, *c);
	}
	appendStringInfoChar(&quoted, '\'');
	return quoted.data;
}

char *
pgf_json_literal(const char *text)
{
	StringInfoData quoted;

	initStringInfo(&quoted);
	escape_json(&quoted, text);
	return quoted.data;
}

char *
pgf_url_component(const char *text)
{
	const char *utf8 = pgf_to_utf8(text);
	char *encoded = palloc(3 * strlen(utf8) + 1);

	pgf_percent_encode(encoded, utf8, "");
	return encoded;
}

char *
pgf_name_part(const char *part)
{
	if (part[0] == '\0' || strchr("\"[`/", part[0]) || strpbrk(part, ".*") ||
		strstr(part, "://") || strcmp(pgf_trim(part), part) != 0)
		return enclose("\"", part, '"');
	return pstrdup(part);
}
