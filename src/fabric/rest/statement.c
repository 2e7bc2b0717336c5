/*
 * statement.c
 *	  Finding a marker in a Livy statement, and its report in the output.
 */
#include "postgres.h"

#include "fabric/auth/request.h"
#include "fabric/rest/statement.h"

char *
pgf_marker_line(const char *marker)
{
	return psprintf("# %s\n", marker);
}

bool
pgf_statement_has(const char *code, const char *marker)
{
	return strstr(code, pgf_marker_line(marker)) != NULL;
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
