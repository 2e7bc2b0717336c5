/*
 * local_path.h
 *	  Comparing paths on the database host.
 *
 * One folder has many spellings.  Pass each through pgf_real_path(), and then compare
 * them as text.  Paths are absolute, and in the database's encoding.
 */
#ifndef PGF_LOCAL_PATH_H
#define PGF_LOCAL_PATH_H

#include "pg/compat.h"

/*
 * Returns the path without ".", "..", spare slashes or symbolic links, palloc'd.  The
 * part that does not exist, or cannot be searched, stays as it is spelled.
 */
extern char *pgf_real_path(const char *path);

/* Returns what follows "root/" in the path, "" for the root itself, or else NULL. */
extern const char *pgf_path_below(const char *root, const char *path);

#endif
