/*
 * task.h
 *	  Carrying out a task: the next step of a job or a batch, or closing a session.
 */
#ifndef PGF_TASK_H
#define PGF_TASK_H

#include "workers/pool.h"

/*
 * Does the task under its lock, unless another process has that.  An error goes to the
 * job's row or to the server's log.  For a job worker or the runner, outside any
 * transaction.
 */
extern void pgf_do_task(PgfTask task);

/*
 * Shows in the jobs view that these jobs wait for a worker, until one takes their step.
 * The ids are separated by commas, and may be NULL.
 */
extern void pgf_report_no_slot(const char *job_ids);

#endif
