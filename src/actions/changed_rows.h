/*
 * changed_rows.h
 *	  Checking that a rewrite has left the number of live rows unchanged.
 *
 * If it has not, the job fails and the version before it is held.  Until a person
 * releases that hold, an alert is open and only an explicit request rewrites the table.
 * Results are palloc'd.  Everything can throw, and needs no transaction.
 */
#ifndef PGF_CHANGED_ROWS_H
#define PGF_CHANGED_ROWS_H

#include "jobs/action.h"
#include "table/table_log.h"

/*
 * Judges a job's commits, given as a list of pointers to their versions, oldest first.
 * Sets the verdict's failure, or says in its detail if the rows could not be counted.
 */
extern void pgf_verify_rows(const PgfJob *job, PgfTableLog *log, List *versions,
							PgfVerdict *verdict);

#endif
