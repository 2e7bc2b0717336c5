/*
 * clones.h
 *	  Shallow clones, which read their source's files without its log knowing of them.
 */
#ifndef PGF_CLONES_H
#define PGF_CLONES_H

#include "maintenance/vacuum_check.h"

/*
 * The PgfObstacles that clones put up to a proved vacuum, as this role finds them.  The
 * result is palloc'd.  Can throw, and needs no transaction.
 */
extern List *pgf_clone_obstacles(PgfVacuum *vacuum, Oid role);

#endif
