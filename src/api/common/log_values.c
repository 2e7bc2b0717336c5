/*
 * log_values.c
 *	  What the functions that show a table's log have in common.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"

#include "api/common/log_values.h"

/*
 * Escapes zero bytes, which binary partition values have and PostgreSQL's text cannot.
 */
static PgfSlice
spell_zeroes(PgfSlice text)
{
	StringInfoData spelled;

	if (memchr(text.data, '\0', text.length) == NULL)
		return text;
	initStringInfo(&spelled);
	for (size_t i = 0; i < text.length; i++)
		if (text.data[i] == '\0')
			appendStringInfoString(&spelled, "\\u0000");
		else
			appendStringInfoChar(&spelled, text.data[i]);
	return (PgfSlice){spelled.data, spelled.len};
}

JsonbValue
pgf_jsonb_string(PgfSlice logged)
{
	PgfSlice utf8 = spell_zeroes(logged);
	JsonbValue value = {.type = jbvString};
	char *text = pg_any_to_server(utf8.data, (int) utf8.length, PG_UTF8);

	value.val.string.val = text;
	value.val.string.len = (int) (text == utf8.data ? utf8.length : strlen(text));
	return value;
}
