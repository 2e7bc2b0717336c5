/*
 * inventory.h
 *	  Narrows a vacuum to the files that a PostgreSQL table or view lists.
 *
 * An inventory only nominates files.  The survey has listed storage, so an inventory
 * can neither make a file look older nor reach a hidden one.  Can throw.
 */
#ifndef PGF_INVENTORY_H
#define PGF_INVENTORY_H

#include "vacuum/vacuum_check.h"

/*
 * Spares each of the survey's files unless options.relation lists it as old, under a
 * path that matches options.path_like.  Empty folders stay.  The relation is read as
 * the current user or, for a job, as the job's role.  A job must have no transaction
 * open.
 */
extern void pgf_apply_inventory(PgfVacuum *vacuum);

#endif
