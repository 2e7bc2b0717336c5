/*
 * vacuum_script.h
 *	  The PySpark that runs VACUUM.  Results are palloc'd, and everything can throw.
 */
#ifndef PGF_VACUUM_SCRIPT_H
#define PGF_VACUUM_SCRIPT_H

#include "vacuum/vacuum_check.h"

/* Why a full vacuum stands in for LITE. */
#define PGF_NO_LITE "this runtime has no LITE"
#define PGF_LITE_TOO_LATE "commits that LITE needs have been cleaned up"

/*
 * Deletes, unless the job's deadline has passed or the table is no longer the one that
 * was proved.  Its result has "fallback", the reason why LITE was not used, or null.
 */
extern char *pgf_vacuum_script(const PgfVacuum *vacuum);

/* Deletes nothing.  Leaves the files, relative to the table, in a Python variable. */
extern char *pgf_dry_run_script(const PgfVacuum *vacuum);

#define PGF_DRY_RUN_VARIABLE "pg_fabric_files"

#endif
