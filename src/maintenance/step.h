/*
 * step.h
 *	  Taking a live job through the states of src/sql/30_jobs.sql, a step at a time.
 *
 * For the runner, outside any transaction.  A failure of Fabric or of a table is
 *recorded in the job, so these throw only if that cannot be done.
 */
#ifndef PGF_STEP_H
#define PGF_STEP_H

#include "maintenance/store.h"

typedef struct PgfStep PgfStep;

typedef enum PgfSequel
{
	PGF_STEP_DONE,
	PGF_STEP_READY, /* its command is for pgf_send() */
	PGF_STEP_WAITS	/* for something that holds up its companions too */
} PgfSequel;

/* Takes the next step for a row of fabric_private.due_job.  *taken is palloc'd. */
extern PgfSequel pgf_take_step(const PgfRecord *row, PgfStep **taken);

/* Sends the commands of a list of companions that are ready, as one. */
extern void pgf_send(List *steps);

#endif
