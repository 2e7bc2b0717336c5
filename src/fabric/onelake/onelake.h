/*
 * onelake.h
 *	  OneLake's DFS interface: storage for the log reader, and a lakehouse's folders.
 *
 * To read a table, use fabric/table_log.h.  Results live in the current memory context,
 * and a function can throw unless it takes a PgfReadError.
 */
#ifndef PGF_ONELAKE_H
#define PGF_ONELAKE_H

#include "fabric/server/table_ref.h"
#include "storage/storage.h"

/* A folder in a table's place. */
typedef struct PgfListedTable
{
	const PgfTable *table;
	bool is_shortcut; /* or its schema is */
	ErrorData *error; /* why nothing more is known of it, or NULL */
	void *state;	  /* the caller's */
} PgfListedTable;

/*
 * A lakehouse's PgfListedTables, in name order.  Their contents are not looked at, so
 * some may be no tables.  A schema that cannot be listed is one entry named "*".
 */
extern List *pgf_onelake_list(const PgfServer *server);

/* The entry "*" for the tables of a schema that could not be listed. */
extern PgfListedTable *pgf_unlisted_tables(const PgfServer *server, const char *schema,
										   ErrorData *error);

/* The same folders as a list of PgfTable.  Any listing that fails is an error. */
extern List *pgf_onelake_tables(const PgfServer *server);

/*
 * Those of one schema, spelled exactly, in a single round trip.  NIL if the lakehouse
 * has no such schema.
 */
extern List *pgf_onelake_schema_tables(const PgfServer *server, const char *schema);

/* "Tables/dbo/t", or "Tables/t" without schemas.  A NULL name gives the schema's. */
extern char *pgf_onelake_path(const PgfServer *server, const char *schema,
							  const char *name);

/*
 * Storage rooted at a path of the lakehouse.  Any thread may use it under
 * pgf_onelake_run(); at other times only the backend's may.
 */
extern PgfStorage *pgf_onelake_open(const PgfServer *server, const char *path);

/* The same in any workspace.  "root" starts with an item, and is borrowed.  UTF-8. */
extern PgfStorage *pgf_onelake_open_in(const PgfServer *server, const char *workspace,
									   const char *root);

/* What its listings visit.  Shortcuts are marked only directly beneath the root. */
typedef struct PgfOneLakeEntry
{
	PgfStorageEntry entry;
	bool is_shortcut;
} PgfOneLakeEntry;

typedef struct PgfOneLakeProbe
{
	const char *path; /* the caller's: "" for the root */
	bool exists;
	bool is_shortcut;
	int64 size;
} PgfOneLakeProbe;

/* Asks about several paths in one round trip. */
extern bool pgf_onelake_probe(PgfStorage *storage, PgfOneLakeProbe *probes,
							  size_t count, PgfReadError *error);

/*
 * Did an earlier listing of _delta_log show this file?  Makes no request, nor throws.
 */
extern bool pgf_onelake_has_listed(PgfStorage *storage, const char *path);

typedef struct PgfStorageCall
{
	PgfStorage *storage;
	bool (*work)(PgfStorage *storage, void *arg, PgfReadError *error);
	void *arg;

	bool succeeded; /* start it false */
	PgfReadError error;
} PgfStorageCall;

/*
 * Makes the calls concurrently, on other threads, with a fresh token.  Their storages
 * are all of one server.  Those whose token is refused are repeated once with a new
 * one.
 */
extern void pgf_onelake_run(PgfStorageCall *calls, size_t count);

/*
 * If a request is behind this error, raises the request's own, which knows more.
 * "what" names the storage's root, as in 'table "t"'.
 */
extern void pgf_onelake_raise(PgfStorage *storage, const PgfReadError *error,
							  const char *what);

#endif
