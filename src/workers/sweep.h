/*
 * sweep.h
 *	  Checking a batch of one server's tables.
 */
#ifndef PGF_SWEEP_H
#define PGF_SWEEP_H

#include "fabric/server/server.h"

/*
 * Checks the tables of these records of fabric_private.due_checks(), and stores what it
 * finds and proposes.  For the sweeper, outside any transaction.  A table's error is
 * stored too.  One that seems to be the whole server's is thrown, and on a first try,
 * which has short time-outs, it is not held against the table.
 */
extern void pgf_sweep(const PgfServer *server, Oid role, List *due, bool is_first_try);

#endif
