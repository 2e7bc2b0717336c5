/*
 * discovery.h
 *	  From the names in a server's options to Fabric's ids and addresses.
 */
#ifndef PGF_DISCOVERY_H
#define PGF_DISCOVERY_H

#include "fabric/server/server.h"
#include "pg/text.h"

typedef struct PgfLakehouse
{
	char workspace_id[PGF_GUID_SIZE];
	char id[PGF_GUID_SIZE];
	char name[1024];
	bool has_schemas;
	char sql_endpoint_id[PGF_GUID_SIZE]; /* both empty until it is provisioned */
	char sql_host[256];
} PgfLakehouse;

typedef struct PgfSqlAddress
{
	const char *host;
	int port;
	const char *database;
} PgfSqlAddress;

/* These ask Fabric only every few minutes, return palloc'd copies, and can throw. */
extern PgfLakehouse *pgf_lakehouse(const PgfServer *server);

/*
 * For a server whose lakehouse cannot be reached: the PgfLakehouses that it may have
 * become, asked afresh.  NIL if Fabric shows it to be deleted.  A name that is gone may
 * have been changed, so it gives all of the workspace's.  Throws if Fabric does not
 * tell, as when the identity may have lost its role.
 */
extern List *pgf_lakehouse_successors(const PgfServer *server);

/* The workspace's own id stands in if it has no capacity, and so can run nothing. */
extern const char *pgf_capacity_id(const PgfServer *server);

extern PgfSqlAddress pgf_sql_address(const PgfServer *server);

/* Do the options give that address, so that the REST API is not asked for it? */
extern bool pgf_sql_address_is_given(const PgfServer *server);

/* A static sentence to end a hint with, after a space; empty if there is no way. */
extern const char *pgf_delta_log_hint(const PgfServer *server);

/*
 * The id of the item that "wanted", a display name or a GUID, means in the listing at a
 * REST path.  "kind" names such items in errors.
 */
extern const char *pgf_item_id(const PgfServer *server, const char *path,
							   const char *kind, const char *wanted);
extern const char *pgf_workspace_id(const PgfServer *server, const char *wanted);

#endif
