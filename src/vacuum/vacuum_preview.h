/*
 * vacuum_preview.h
 *	  Previews that start from somebody else's list of files.
 *
 * Each changes which files of a vacuum's survey are spared.  They need a transaction,
 * act as the current user, and can throw.
 */
#ifndef PGF_VACUUM_PREVIEW_H
#define PGF_VACUUM_PREVIEW_H

#include "vacuum/vacuum_check.h"

/* Keeps the files that a relation lists as old, and whose paths match path_like. */
extern void pgf_preview_inventory(PgfVacuum *vacuum, Oid relation);

/* Keeps those of Spark's own DRY RUN.  Returns why it did not use LITE, or NULL. */
extern const char *pgf_preview_with_spark(PgfVacuum *vacuum);

#endif
