/*
 * vacuum_preview.h
 *	  Narrowing a vacuum's files to those that a PostgreSQL relation lists.
 *
 * This changes which files of the vacuum's survey are spared.  It needs a transaction,
 * acts as the current user, and can throw.
 */
#ifndef PGF_VACUUM_PREVIEW_H
#define PGF_VACUUM_PREVIEW_H

#include "vacuum/vacuum_check.h"

/* Why a full vacuum stands in for LITE. */
#define PGF_NO_LITE "this runtime has no LITE"
#define PGF_LITE_TOO_LATE "commits that LITE needs have been cleaned up"

/* Keeps the files that a relation lists as old, and whose paths match path_like. */
extern void pgf_preview_inventory(PgfVacuum *vacuum, Oid relation);

#endif
