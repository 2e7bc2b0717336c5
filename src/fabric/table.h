/*
 * table.h
 *	  From a name as the user typed it to the table that it means.
 */
#ifndef PGF_TABLE_H
#define PGF_TABLE_H

#include "fabric/server_name.h"

#define PGF_DEFAULT_SCHEMA "dbo"

/* A table of a lakehouse, or a Delta folder on this host. */
typedef struct PgfTable
{
	const char *label; /* for rows and messages; resolves to this table again */

	const char *folder; /* NULL for a lakehouse table; else the rest is NULL */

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
 * Resolves a name as the current user.  Spelling is checked against a list of tables
 * that the backend remembers.  "source" says whose list, and is NULL for the server's
 * health_source.
 */
extern PgfTable *pgf_resolve_table(const char *text, const PgfSource *source);

#endif
