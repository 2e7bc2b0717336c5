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

/*
 * A table of a lakehouse has only "server", and one of a folder server has both
 * "server" and "folder".  A bare folder, which belongs to no server, has only "folder":
 * it can be read, but nothing is stored about it and nothing changes it.
 */
typedef struct PgfTable
{
	const char *label; /* for output; valid as input too */

	const char *folder; /* its path on this host, or NULL if it is in OneLake */

	const PgfServer *server; /* if NULL, so are the fields below */
	const char *schema; /* spelled as the lakehouse does; "dbo" if it has no schemas */
	const char *name;

	/*
	 * The schema as fabric_private.lake_table has it.  On a folder server this is the
	 * real path of the table's parent folder, so that servers with the same or nested
	 * roots agree on which table it is.
	 */
	const char *stored_schema;

	/*
	 * On a folder server, the path from the root, in UTF-8.  It is NULL if a stored
	 * table is not in the server's folder any longer, and the table cannot be opened.
	 */
	const char *path_in_root;
} PgfTable;

extern const char *pgf_table_label(const char *server, const char *schema,
								   const char *name);

/* A server's table whose exact names are known. */
extern PgfTable *pgf_table(const PgfServer *server, const char *stored_schema,
						   const char *name);

#endif
