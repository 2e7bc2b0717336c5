/*
 * folder_server.h
 *	  The tables of a server with the option "folder".
 *
 * ROOT/orders is the table dbo.orders, and ROOT/sales/orders is sales.orders.  So
 * ROOT/dbo/orders is dbo.orders too, unless ROOT/orders is a table and has that name.
 * A table is a folder with a _delta_log.  Below the root, symbolic links and names that
 * start with a dot are passed over.
 *
 * Most callers use pgf_resolve_table() and pgf_list_tables(), which work for any
 * server.  Paths are absolute, in any spelling.  Results are palloc'd, and all
 * functions can throw.
 */
#ifndef PGF_FOLDER_SERVER_H
#define PGF_FOLDER_SERVER_H

#include "fabric/server/table_ref.h"

/* The error of a listed table whose name belongs to another. */
#define PGF_ERRCODE_NAME_TAKEN ERRCODE_DUPLICATE_TABLE

/* Returns the server's PgfListedTables, in the order of their paths. */
extern List *pgf_folder_server_list(const PgfServer *server);

/* Returns the table with exactly these names, or NULL.  Lists nothing. */
extern PgfTable *pgf_folder_server_table(const PgfServer *server, const char *schema,
										 const char *name);

/*
 * Returns the table that would be at a path, on a folder server that the role may
 * use, or NULL if there is no such server.  Of several, the one with the deepest root
 * is taken.  The table need not exist.
 */
extern PgfTable *pgf_table_at_path(const char *path, Oid role);

/* Throws unless that table exists, and its server's name for it leads to it. */
extern void pgf_require_table_at_path(const PgfTable *table);

/*
 * Sets "tables" to the PgfListedTables at or below a path, which is a schema or a
 * table of a server that the current user may use.  Returns false if it is neither.
 */
extern bool pgf_list_at_path(const char *path, List **tables);

/* Returns a server that the current user may use and whose root this is, or NULL. */
extern PgfServer *pgf_server_at_path(const char *path);

#endif
