/*
 * period.h
 *	  A table's retention periods, for code that sees PostgreSQL.
 *
 * Results are palloc'd.  Everything can throw, and needs no transaction.
 */
#ifndef PGF_PERIOD_H
#define PGF_PERIOD_H

#include "base/json.h"
#include "table/table_log.h"

/* The table's periods, in milliseconds. */
extern int64 pgf_file_retention(PgfTableLog *log);
extern int64 pgf_log_retention(PgfTableLog *log);

/* "7 days", "36 hours", "90 seconds": as a message says it, and as Spark reads it. */
extern char *pgf_format_period(int64 milliseconds);

/* The period in milliseconds that a job's options set a property to, or -1. */
extern int64 pgf_period_to_set(const PgfJson *options, const char *name);

#endif
