/*
 * pattern.c
 *	  Table names in whose unquoted parts "*" stands for any text.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "miscadmin.h"

#include "pg/quote.h"
#include "pg/store.h"
#include "pg/text.h"
#include "table/folder_server.h"
#include "table/location.h"
#include "table/pattern.h"

/* Returns one part of the name.  A negative position means an omitted schema. */
static PgfPatternPart
part_at(const PgfName *name, int position)
{
	if (position < 0)
		return (PgfPatternPart){PGF_DEFAULT_SCHEMA};
	return (PgfPatternPart){pstrdup(name->parts[position]),
							!name->quoted[position] &&
								strchr(name->parts[position], '*')};
}

static List *
matching_servers(PgfPatternPart part)
{
	List *servers = NIL;
	ListCell *cell;

	if (!part.is_wild)
		return list_make1_oid(pgf_find_server(part.text));

	foreach (cell, pgf_usable_servers(GetUserId()))
	{
		const ForeignServer *server = lfirst(cell);

		if (pgf_store("SELECT WHERE fabric_private.matches($1, $2, true)",
					  server->servername, part.text) != NIL)
			servers = lappend_oid(servers, server->serverid);
	}
	return servers;
}

/* A folder server's root stands for all of its tables, and a table's path for that. */
static PgfPattern
pattern_at_path(const char *text)
{
	const char *path = pgf_folder_path(text);
	const PgfServer *server = pgf_server_at_path(path);
	const PgfTable *table;

	if (server != NULL)
		return (PgfPattern){list_make1_oid(server->oid), {"*", true}, {"*", true}};
	if ((table = pgf_resolve_path(text)) == NULL)
		pgf_refuse_bare_folder(text);
	return (PgfPattern){
		list_make1_oid(table->server->oid), {table->schema}, {table->name}};
}

PgfPattern
pgf_parse_pattern(const char *text)
{
	PgfName name;

	if (pgf_is_folder_name(text))
		return pattern_at_path(text);

	pgf_parse_name_or_url(text, &name);
	return (PgfPattern){name.count == 3 ? matching_servers(part_at(&name, 0))
										: list_make1_oid(pgf_server_oid(NULL)),
						part_at(&name, name.count - 2), part_at(&name, name.count - 1)};
}

static const char *
part_text(PgfPatternPart part)
{
	return part.is_wild ? pgf_fold_name(part.text) : pgf_name_part(part.text);
}

char *
pgf_pattern_text(const char *server_name, const PgfPattern *pattern)
{
	return psprintf("%s.%s.%s", pgf_name_part(server_name), part_text(pattern->schema),
					part_text(pattern->name));
}
