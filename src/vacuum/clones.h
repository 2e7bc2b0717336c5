/*
 * clones.h
 *	  Shallow clones, which read their source's files without its log knowing of them.
 */
#ifndef PGF_CLONES_H
#define PGF_CLONES_H

#include "vacuum/vacuum_check.h"

/*
 * The PgfBlockers that clones put up to a proved vacuum, as this role finds them.  The
 * result is palloc'd.  Can throw, and needs no transaction.
 */
extern List *pgf_clone_blockers(PgfVacuum *vacuum, Oid role);

/*
 * Adds to "missing" the files that the vacuumed table lacks, and that are needed by way
 * of a path from outside its folder: by its own latest version or holds, and, if
 * "has_clones", by a hold on another table.  Throws if the search is incomplete.
 */
extern void pgf_clone_losses(PgfVacuum *vacuum, Oid role, bool has_clones,
							 PgfKeySet *missing);

#endif
