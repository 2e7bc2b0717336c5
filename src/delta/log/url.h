/*
 * url.h
 *	  The many ways to spell one place in OneLake.
 *
 * A path is taken apart with pgf_onelake_url(), or compared as text after
 * pgf_canonical_path().  Escapes are the caller's to decode.  Nothing throws.
 */
#ifndef PGF_DELTA_URL_H
#define PGF_DELTA_URL_H

#include "base/arena.h"

/* The host in Spark's paths, whichever host actually serves the data. */
#define PGF_ONELAKE_HOST "onelake.dfs.fabric.microsoft.com"

/* Both are borrowed from the URL, and may be empty. */
typedef struct PgfOneLakeUrl
{
	PgfSlice workspace; /* an id or a name */
	PgfSlice path;		/* from the item on, with no slash before it */
} PgfOneLakeUrl;

/*
 * Splits SCHEME://WORKSPACE@HOST/PATH or SCHEME://HOST/WORKSPACE/PATH, allowing any
 * port and letter case.  Returns false if the host is not one of OneLake's.
 */
extern bool pgf_onelake_url(PgfSlice url, PgfOneLakeUrl *parts);

/*
 * Drops empty segments and ".", and resolves ".." except at the start, as Hadoop does.
 * A path of which nothing is left becomes absent.
 */
extern bool pgf_normalise_path(PgfSlice *path, PgfArena *scratch, PgfReadError *error);

/* Whether a path has this name for its file, or for a folder above it. */
extern bool pgf_path_has_name(PgfSlice path, const char *wanted);

/* Takes the first name off a path.  False once there is none. */
static inline bool
pgf_next_name(PgfSlice *path, PgfSlice *name)
{
	const char *slash;

	if (!path->data)
		return false;
	slash = memchr(path->data, '/', path->length);
	*name =
		(PgfSlice){path->data, slash ? (size_t) (slash - path->data) : path->length};
	*path =
		slash ? (PgfSlice){slash + 1, path->length - name->length - 1} : (PgfSlice){0};
	return true;
}

/*
 * What a decoded path means in the log of the table at "location", as terminated text.
 * In OneLake that is abfss://WORKSPACE@PGF_ONELAKE_HOST/PATH, with ids in lower case.
 * Only Fabric knows the id for a name, or where a shortcut leads, so two results that
 * differ may still be one place.
 */
extern const char *pgf_canonical_path(const char *location, PgfSlice path,
									  bool is_absolute, PgfArena *scratch,
									  PgfReadError *error);

#endif
