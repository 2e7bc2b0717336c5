/*
 * server_name.h
 *	  From a name as the user typed it to its parts, and to the server that it means.
 *
 * Results are palloc'd, and all functions can throw.
 */
#ifndef PGF_SERVER_NAME_H
#define PGF_SERVER_NAME_H

#include "fabric/name.h"
#include "fabric/server.h"

/* pgf_name_parse(), with its complaint as an error.  It takes a location too. */
extern void pgf_parse_name(const char *text, PgfName *name);

/* Resolves a server's name, or its lakehouse's, or NULL for the default server. */
extern PgfServer *pgf_resolve_server(const char *text);

/* Both check USAGE, but need no user mapping.  The second takes one parsed part. */
extern Oid pgf_server_oid(const char *text);
extern Oid pgf_find_server(const char *name);

extern char *pgf_default_server; /* the setting fabric.default_server */

#endif
