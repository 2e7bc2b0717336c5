/*
 * location.h
 *	  OneLake locations, as Fabric's portal and Spark give them, in place of names.
 *
 * A location only picks among the servers that the current user may use.  Its host is
 * never contacted.  Results are palloc'd, and the last two functions can throw.
 */
#ifndef PGF_LOCATION_H
#define PGF_LOCATION_H

#include "common/compat.h"

/* Does the text start like a URL? */
extern bool pgf_is_location(const char *text);

/* The server that leads to a lakehouse's location, or to its folder Tables. */
extern Oid pgf_server_at(const char *text);

/* The name, as server.schema.table, that a table at the location would have. */
extern const char *pgf_table_name_at(const char *text);

#endif
