/*
 * table_ref.c
 *	  A table whose exact place is known.
 */
#include "postgres.h"

#include "fabric/server/local_path.h"
#include "fabric/server/table_ref.h"
#include "pg/quote.h"
#include "pg/text.h"

const char *
pgf_table_label(const char *server, const char *schema, const char *name)
{
	return psprintf("%s.%s.%s", pgf_name_part(server), pgf_name_part(schema),
					pgf_name_part(name));
}

/* The function fabric_private.schema_name() applies the same rule in SQL. */
static void
place_in_root(PgfTable *table)
{
	const char *root = table->server->folder;
	const char *below = pgf_path_below(root, table->stored_schema);

	table->label = table->folder = psprintf("%s/%s", table->stored_schema, table->name);
	if (below == NULL || strchr(below, '/') != NULL)
		return;
	table->schema = below[0] == '\0' ? PGF_DEFAULT_SCHEMA : below;
	table->label = pgf_table_label(table->server->name, table->schema, table->name);
	table->path_in_root = pgf_to_utf8(pgf_path_below(root, table->folder));
}

PgfTable *
pgf_table(const PgfServer *server, const char *stored_schema, const char *name)
{
	PgfTable *table = palloc(sizeof(PgfTable));

	*table = (PgfTable){.server = server, .name = pstrdup(name)};
	table->schema = table->stored_schema = pstrdup(stored_schema);
	if (server->folder != NULL)
		place_in_root(table);
	else
		table->label = pgf_table_label(server->name, table->schema, name);
	return table;
}
