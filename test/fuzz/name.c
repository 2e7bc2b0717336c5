/*
 * name.c
 *	  libFuzzer target: the parser of table names stays inside its text and its buffer,
 *	  and whatever it accepts means the same once each part is quoted.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "table/name.h"

extern int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void
require(bool condition)
{
	if (!condition)
		abort();
}

static void
write_quoted(char *out, const PgfName *name, const char *quotes)
{
	for (int i = 0; i < name->count; i++)
	{
		if (i > 0)
			*out++ = '.';
		*out++ = quotes[0];
		for (const char *c = name->parts[i]; *c != '\0'; c++)
		{
			if (*c == quotes[1])
				*out++ = *c;
			*out++ = *c;
		}
		*out++ = quotes[1];
	}
	*out = '\0';
}

static void
check_round_trip(const PgfName *name, const char *quotes)
{
	char text[2 * PGF_NAME_MAX_BYTES + 3 * PGF_NAME_MAX_PARTS];
	PgfName again;

	write_quoted(text, name, quotes);
	if (strlen(text) > PGF_NAME_MAX_BYTES)
		return;
	require(pgf_name_parse(text, &again) == NULL && again.count == name->count);
	for (int i = 0; i < name->count; i++)
		require(again.quoted[i] && strcmp(again.parts[i], name->parts[i]) == 0);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *) data, size);
	PgfName name;

	if (pgf_name_parse(text, &name) == NULL)
	{
		require(name.count >= 1 && name.count <= PGF_NAME_MAX_PARTS);
		check_round_trip(&name, "\"\"");
		check_round_trip(&name, "[]");
		check_round_trip(&name, "``");
	}
	free(text);
	return 0;
}
