/*
 * table.h
 *	  Resolving a table name that a user typed.
 *
 * A function that takes a table argument calls pgf_resolve_table(), inside a
 * transaction.  Code that already has the exact names calls pgf_table().
 */
#ifndef PGF_TABLE_H
#define PGF_TABLE_H

#include "table/server_name.h"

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

/* All results are palloc'd, and all functions can throw. */

extern const char *pgf_table_label(const char *server, const char *schema,
								   const char *name);

/* A lakehouse table whose exact names are known. */
extern PgfTable *pgf_table(const PgfServer *server, const char *schema,
						   const char *name);

/* A folder, if the current user may read the server's files. */
extern PgfTable *pgf_folder(const char *path);

/* Does this text name a folder, rather than a table or a server? */
extern bool pgf_is_folder_name(const char *text);

/*
 * Resolves a name as the current user, against a cached list of the lakehouse's tables.
 * "source" says where the list comes from; NULL means the server's health_source.
 */
extern PgfTable *pgf_resolve_table(const char *text, const PgfSource *source);

#endif
