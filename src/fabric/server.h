/*
 * server.h
 *	  A foreign server and one role's mapping on it: a lakehouse, and who we are to it.
 */
#ifndef PGF_SERVER_H
#define PGF_SERVER_H

#include "foreign/foreign.h"
#include "utils/hsearch.h"

#include "common/compat.h"
#include "net/http.h"

typedef enum PgfSource
{
	PGF_SOURCE_SQL_ENDPOINT,
	PGF_SOURCE_DELTA_LOG
} PgfSource;

/* The spelling of each PgfSource, ending with NULL. */
extern const char *const pgf_source_names[];

typedef enum PgfAuth
{
	PGF_AUTH_APPLICATION, /* these two follow from a mapping's other options */
	PGF_AUTH_GIVEN_TOKEN,
	PGF_AUTH_MANAGED_IDENTITY, /* the values of its option auth */
	PGF_AUTH_ENVIRONMENT,
	PGF_AUTH_AZURE_CLI
} PgfAuth;

/* Options that are absent and have no default are NULL. */
typedef struct PgfServer
{
	const char *name;
	Oid oid;
	Oid mapping_oid;
	uint64 fingerprint;			/* of all options of both */
	bool is_for_foreign_tables; /* to which the Delta log is of no use */

	const char *workspace; /* as typed: a name or a GUID */
	const char *lakehouse;

	/* If set, what pgf_lakehouse() gives.  Such a copy is only for reading OneLake. */
	const struct PgfLakehouse *other_lakehouse;

	PgfSource health_source;
	const char *engine;
	List *spark_settings; /* see spark_settings.h */
	const char *notebook; /* as typed */

	const char *api_url; /* URLs have no final slash */
	const char *onelake_url;
	const char *authority_url;
	const char *sql_endpoint;
	PgfRoute route;
	int query_timeout_ms;
	int job_timeout_ms;
	int calls_per_minute;

	PgfAuth auth;
	const char *tenant_id;
	const char *client_id;
	const char *client_secret;
	const char *client_secret_file;
	const char *client_certificate_file;
	const char *client_certificate_password; /* only the environment gives one */
	const char *federated_token_file;
	const char *access_token;
} PgfServer;

/*
 * Reads a server from the catalogs, as "role", who needs a user mapping.  The result is
 * palloc'd, and can be used after the transaction has ended.  Check USAGE first, unless
 * it is to wind up work that is already under way.
 */
extern PgfServer *pgf_server_load(Oid server_oid, Oid role);

extern void pgf_server_check_usage(Oid server_oid, Oid role);

/* The views' rule for a stored name: USAGE, or a superuser if it no longer resolves. */
extern bool pgf_may_see_server(const char *name);

/* A server's own options alone, for which no mapping is needed. */
extern PgfServer pgf_server_options(const ForeignServer *foreign);

/* Our wrapper's servers on which the role has USAGE: ForeignServers, by name. */
extern List *pgf_usable_servers(Oid role);

/*
 * What a backend remembers for each server and mapping.  A module declares one static
 * PgfCache.  Its entries start as zeros and stay at one address; when an option
 * changes, "release" (if any; it must not throw) sees the entry, which is then zeroed
 * again.
 */
typedef struct PgfCache
{
	const char *name;
	Size entry_size;
	void (*release)(void *entry);
	HTAB *entries;
} PgfCache;

extern void *pgf_cache_entry(PgfCache *cache, const PgfServer *server);

/* Makes calls through this PgfServer find every cache empty at first. */
extern void pgf_server_start_afresh(PgfServer *server);

#endif
