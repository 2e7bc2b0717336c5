/*
 * spark_preview.h
 *	  Asking Spark which files its VACUUM would delete, for vacuum_dry_run().
 */
#ifndef PGF_SPARK_PREVIEW_H
#define PGF_SPARK_PREVIEW_H

#include "vacuum/vacuum_check.h"

/*
 * Spares every file of the vacuum's survey but those that Spark's DRY RUN lists.
 * Returns why Spark did not use LITE, or NULL.  Starts a session as the current user,
 * needs a transaction, and can throw.
 */
extern const char *pgf_preview_with_spark(PgfVacuum *vacuum);

#endif
