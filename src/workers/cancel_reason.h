/*
 * cancel_reason.h
 *	  Why a policy cancels its job, which is asked before every submission.
 *
 * Each function gives the reason, or NULL.  They need no transaction, and can throw.
 */
#ifndef PGF_CANCEL_REASON_H
#define PGF_CANCEL_REASON_H

#include "jobs/job.h"

/* The policy, its hours or the server's engine no longer allow the job. */
extern const char *pgf_policy_cancel_reason(const PgfJob *job);

/* The job could fail one of the table's writers.  Reads the log, so ask this last. */
extern const char *pgf_writer_cancel_reason(const PgfJob *job);

#endif
