/*
 * column_path.c
 *	  Matches Spark's spellings of columns against a schema.
 */
#include "delta/snapshot/column_path.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/json_scan.h"

#define DEFAULT_INDEXED_COLUMNS 32

const char *
pgf_column_dotted(const PgfDeltaSchema *schema, int column, PgfArena *arena,
				  PgfReadError *error)
{
	const PgfDeltaColumn *leaf = &schema->columns[column];
	const char *parent;
	char *dotted;
	size_t size;

	if (leaf->parent < 0)
		return leaf->name;
	parent = pgf_column_dotted(schema, leaf->parent, arena, error);
	if (!parent)
		return NULL;
	size = strlen(parent) + strlen(leaf->name) + 2;
	dotted = pgf_arena_alloc(arena, size, error);
	if (dotted)
		snprintf(dotted, size, "%s.%s", parent, leaf->name);
	return dotted;
}

/*
 * Consumes the name if the text starts with it.  Backticks are ignored on both sides,
 * since Spark's versions differ in which names they quote.
 */
static bool
take_name(PgfSlice *text, const char *name)
{
	for (;; name++, text->data++, text->length--)
	{
		name += strspn(name, "`");
		for (; text->length > 0 && text->data[0] == '`'; text->length--)
			text->data++;
		if (name[0] == '\0')
			return true;
		if (text->length == 0 || strncasecmp(text->data, name, 1) != 0)
			return false;
	}
}

bool
pgf_column_list_is(PgfSlice json, PgfDeltaNames dotted, PgfArena *arena)
{
	PgfJsonScan scan;
	size_t count = 0;

	if (!json.data)
		return dotted.count == 0;
	scan = pgf_scan_start(json, arena);
	if (!pgf_scan_enter(&scan, '['))
		return false;
	while (pgf_scan_element(&scan))
	{
		PgfSlice name = pgf_scan_string(&scan);

		if (count == dotted.count || !take_name(&name, dotted.names[count++]) ||
			name.length > 0)
			return false;
	}
	return count == dotted.count && pgf_scan_finish(&scan);
}

/* Consumes the column's dotted name, if the text starts with it. */
static bool
take_column(PgfSlice *text, const PgfDeltaSchema *schema, int column)
{
	int parent = schema->columns[column].parent;

	return (parent < 0 ||
			(take_column(text, schema, parent) && take_name(text, "."))) &&
		   take_name(text, schema->columns[column].name);
}

/* Whether an entry names the column, a field within it, or a struct around it. */
static bool
entry_covers(PgfSlice entry, const PgfDeltaSchema *schema, int column)
{
	for (int named = column; named >= 0; named = schema->columns[named].parent)
	{
		PgfSlice rest = entry;

		if (take_column(&rest, schema, named) &&
			(rest.length == 0 || (named == column && rest.data[0] == '.')))
			return true;
	}
	return false;
}

static bool
list_covers(const char *list, const PgfDeltaSchema *schema, int column)
{
	while (*(list += strspn(list, ", \t\n")) != '\0')
	{
		PgfSlice entry = {list, 0};

		for (bool quoted = false; *list && (quoted || !strchr(", \t\n", *list)); list++)
			quoted ^= *list == '`';
		entry.length = (size_t) (list - entry.data);
		if (entry_covers(entry, schema, column))
			return true;
	}
	return false;
}

long
pgf_indexed_column_limit(const PgfDeltaMetadata *metadata)
{
	const char *count = pgf_delta_property(metadata, PGF_INDEXED_COLUMNS_PROPERTY);

	return count ? strtol(count, NULL, 10) : DEFAULT_INDEXED_COLUMNS;
}

bool
pgf_column_is_indexed(const PgfDeltaMetadata *metadata, const PgfDeltaSchema *schema,
					  int column)
{
	const char *list = pgf_delta_property(metadata, "delta.dataSkippingStatsColumns");
	long limit = pgf_indexed_column_limit(metadata);
	long leaves_before = 0;

	if (schema->columns[column].is_partition)
		return false;
	if (list)
		return list_covers(list, schema, column);
	for (int i = 0; i < column; i++)
		leaves_before +=
			!schema->columns[i].is_partition && !pgf_is_struct(&schema->columns[i]);
	return limit < 0 || leaves_before < limit;
}
