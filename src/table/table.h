/*
 * table.h
 *	  Resolving a table name that a user typed.
 *
 * A function that takes a table argument calls pgf_resolve_table(), inside a
 * transaction.  Code that already has the exact names calls pgf_table().
 */
#ifndef PGF_TABLE_H
#define PGF_TABLE_H

#include "fabric/server/table_ref.h"
#include "table/server_name.h"

/* All results are palloc'd, and all functions can throw. */

/* A folder, if the current user may read the server's files. */
extern PgfTable *pgf_folder(const char *path);

/* Does this text name a folder, rather than a table or a server? */
extern bool pgf_is_folder_name(const char *text);

/*
 * Resolves a name as the current user, against a cached list of the lakehouse's tables.
 * "source" says where the list comes from; NULL means the server's health_source.
 */
extern PgfTable *pgf_resolve_table(const char *text, const PgfHealthSource *source);

#endif
