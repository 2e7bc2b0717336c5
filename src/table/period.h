/*
 * period.h
 *	  Reading a table's retention periods, and formatting them.
 *
 * These wrap delta/snapshot/retention.h, and throw if a table property is invalid.
 * Results are palloc'd, and no transaction is needed.
 */
#ifndef PGF_PERIOD_H
#define PGF_PERIOD_H

#include "base/json.h"
#include "table/table_log.h"

/* How long removed data files, and old commits, are kept, in milliseconds. */
extern int64 pgf_file_retention(PgfTableLog *log);
extern int64 pgf_log_retention(PgfTableLog *log);

/* Formats a period as "7 days" or "36 hours", for messages and for Spark alike. */
extern char *pgf_format_period(int64 milliseconds);

/* The period in milliseconds that a job's options set a property to, or -1. */
extern int64 pgf_period_to_set(const PgfJson *options, const char *name);

#endif
