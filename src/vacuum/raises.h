/*
 * raises.h
 *	  Finds the raises of a table's retention that its log does not show yet.
 *
 * Whoever raises a retention wants files kept, so a vacuum counts the raise from the
 * moment it is queued: on the table itself, and on its shallow clones.  Everything can
 * throw, and needs no transaction.
 */
#ifndef PGF_RAISES_H
#define PGF_RAISES_H

#include "jobs/job.h"

typedef struct PgfRaise
{
	const PgfRecord *job; /* job_id, state, table_id, schema_name, relation_name */
	int64 retention_ms;	  /* which may be no longer than the table has */
} PgfRaise;

/*
 * The PgfRaises in a lakehouse that have not ended, or that have failed since this
 * vacuum was queued.  "vacuum" may be NULL.  Ask before reading the logs, so that a
 * raise that succeeds meanwhile shows in one or the other.
 */
extern List *pgf_pending_raises(const char *lakehouse_id, const PgfJob *vacuum);

/* The longest of those on one table, if it is longer than retention_ms; else NULL. */
extern const PgfRaise *pgf_longest_raise(const PgfTable *table, const PgfJob *vacuum,
										 int64 retention_ms);

/* A number that changes whenever a raise is queued, for any table. */
extern int64 pgf_raises_stamp(void);

#endif
