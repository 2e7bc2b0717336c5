/*
 * progress.h
 *	  How a native job reports its progress, and learns that it must stop.
 *
 * An engine's run() calls pgf_job_progress() between units of work, many times a
 * second.  Once that returns false, run() stops at a safe point and reports
 * PGF_RUN_CANCELLED.  Its caller then asks pgf_progress_stop_cause() what to do next.
 */
#ifndef PGF_PROGRESS_H
#define PGF_PROGRESS_H

#include "jobs/job.h"

typedef enum PgfStopCause
{
	PGF_STOP_NONE,
	PGF_STOP_CANCEL,
	PGF_STOP_TIMEOUT,
	PGF_STOP_PAUSE
} PgfStopCause;

/*
 * Shows "detail", unless it is NULL, in the jobs view and in wait().  Returns whether
 * the job may go on.  Most calls only read the clock.  For the backend's own thread,
 * outside any transaction.  Can throw.
 */
extern bool pgf_job_progress(const PgfJob *job, const char *detail);

/* Call these before and after run(). */
extern void pgf_progress_reset(void);
extern PgfStopCause pgf_progress_stop_cause(void);

#endif
