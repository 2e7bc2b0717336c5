/*
 * table_ref.h
 *	  A table whose exact place is known.
 *
 * Listings build these with pgf_table().  To get one from a name that a user typed,
 * call pgf_resolve_table().  Results are palloc'd.
 */
#ifndef PGF_TABLE_REF_H
#define PGF_TABLE_REF_H

#include "fabric/server/server.h"

#define PGF_DEFAULT_SCHEMA "dbo"

/* A table of a lakehouse, or a Delta folder on this host. */
typedef struct PgfTable
{
	const char *label; /* for output; valid as input too */

	const char *folder; /* local path, or NULL; if set, the fields below are NULL */

	const PgfServer *server;
	const char *schema; /* spelled as the lakehouse does; "dbo" if it has no schemas */
	const char *name;
} PgfTable;

extern const char *pgf_table_label(const char *server, const char *schema,
								   const char *name);

/* A lakehouse table whose exact names are known. */
extern PgfTable *pgf_table(const PgfServer *server, const char *schema,
						   const char *name);

#endif
