/*
 * text.c
 *	  Encoding conversion, trimming and formatting of text.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "common/string.h"
#include "mb/pg_wchar.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/formatting.h"

#include "pg/text.h"

#define MAX_READABLE_BYTES 4000

const char *
pgf_to_utf8(const char *text)
{
	return pg_server_to_any(text, (int) strlen(text), PG_UTF8);
}

const char *
pgf_from_utf8(const char *utf8)
{
	return utf8 ? pg_any_to_server(utf8, (int) strlen(utf8), PG_UTF8) : NULL;
}

const char *
pgf_readable(const char *utf8)
{
	MemoryContext context = CurrentMemoryContext;
	const char *volatile readable = NULL;
	char *clipped;

	if (utf8 == NULL)
		return NULL;

	clipped = pnstrdup(utf8, pg_encoding_mbcliplen(PG_UTF8, utf8, (int) strlen(utf8),
												   MAX_READABLE_BYTES));
	PG_TRY();
	{
		readable = pgf_from_utf8(clipped);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		FlushErrorState();
		for (char *c = clipped; *c; c++)
			if (IS_HIGHBIT_SET(*c))
				*c = '?';
		readable = clipped;
	}
	PG_END_TRY();
	return readable;
}

char *
pgf_trim(const char *text)
{
	size_t length;

	while (scanner_isspace(*text))
		text++;
	length = strlen(text);
	while (length > 0 && scanner_isspace(text[length - 1]))
		length--;
	return pnstrdup(text, length);
}

char *
pgf_strip_end(char *text, const char *characters)
{
	for (size_t end = strlen(text); end > 1 && strchr(characters, text[end - 1]); end--)
		text[end - 1] = '\0';
	return text;
}

bool
pgf_is_printable_word(const char *text)
{
	for (const unsigned char *c = (const unsigned char *) text; *c; c++)
		if (*c <= ' ' || *c > '~')
			return false;
	return text[0] != '\0';
}

char *
pgf_fold_name(const char *name)
{
	if (GetDatabaseEncoding() == PG_UTF8 && !pg_is_ascii(name))
		name = TextDatumGetCString(DirectFunctionCall2(unicode_normalize_func,
													   CStringGetTextDatum(name),
													   CStringGetTextDatum("NFKC")));
	return str_tolower(name, strlen(name), DEFAULT_COLLATION_OID);
}

char *
pgf_format_count(int64 count)
{
	if (count > -1000 && count < 1000)
		return psprintf("%d", (int) count);
	return psprintf("%s,%03d", pgf_format_count(count / 1000),
					abs((int) (count % 1000)));
}

char *
pgf_format_bytes(int64 bytes)
{
	static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB"};
	double size = (double) bytes / 1024;
	size_t unit = 0;

	if (bytes < 1024)
		return psprintf("%d bytes", (int) bytes);
	for (; size >= 1024 && unit + 1 < lengthof(units); unit++)
		size /= 1024;
	return psprintf("%.1f %s", size, units[unit]);
}

const char *
pgf_counted(int64 count, const char *noun)
{
	return psprintf("%s %s%s", pgf_format_count(count), noun, count == 1 ? "" : "s");
}

const char *
pgf_guid(const char *text)
{
	char *guid;

	if (text == NULL)
		return NULL;
	if (text[0] == '{' && strlen(text) == PGF_GUID_SIZE + 1 &&
		text[PGF_GUID_SIZE] == '}')
		guid = pnstrdup(text + 1, PGF_GUID_SIZE - 1);
	else if (strlen(text) == PGF_GUID_SIZE - 1)
		guid = pstrdup(text);
	else
		return NULL;

	for (int i = 0; guid[i] != '\0'; i++)
	{
		bool wants_hyphen = i == 8 || i == 13 || i == 18 || i == 23;

		if (wants_hyphen ? guid[i] != '-' : !isxdigit((unsigned char) guid[i]))
			return NULL;
		guid[i] = (char) pg_ascii_tolower(guid[i]);
	}
	return guid;
}
