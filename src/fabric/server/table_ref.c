/*
 * table_ref.c
 *	  A table whose exact place is known.
 */
#include "postgres.h"

#include "fabric/server/table_ref.h"
#include "pg/quote.h"

const char *
pgf_table_label(const char *server, const char *schema, const char *name)
{
	return psprintf("%s.%s.%s", pgf_name_part(server), pgf_name_part(schema),
					pgf_name_part(name));
}

PgfTable *
pgf_table(const PgfServer *server, const char *schema, const char *name)
{
	PgfTable *table = palloc(sizeof(PgfTable));

	*table = (PgfTable){.label = pgf_table_label(server->name, schema, name),
						.server = server,
						.schema = pstrdup(schema),
						.name = pstrdup(name)};
	return table;
}
