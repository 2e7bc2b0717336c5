/*
 * lost_files.h
 *	  The check that ends every vacuum: have the latest version and all holds their
 *files?
 *
 * A RESTORE can bring back files that Spark has already decided to delete, which no
 * proof can rule out.  A job makes the check as it ends.  If that fails, or is not
 *made, the table gets a row in fabric_private.file_check, and the sweeper repeats the
 *check until it passes.  Everything can throw, and needs no transaction.
 */
#ifndef PGF_LOST_FILES_H
#define PGF_LOST_FILES_H

#include "vacuum/vacuum_check.h"

/*
 * A sentence or two that name the lost files and say how to get them back, or NULL.
 * "vacuum" has a proof, with any retention.  Holds on shallow clones count only if
 * "has_clones", since finding those takes a search.
 */
extern const char *pgf_lost_files(PgfVacuum *vacuum, Oid role, bool has_clones);

/*
 * For the sweeper: repeats one check, if one is due.  Returns the milliseconds until
 * the next, or -1 if there is none.
 */
extern int64 pgf_repeat_file_check(void);

#endif
