/*
 * vacuum_lapse.h
 *	  What can void a vacuum's proof once it is made.
 *
 * Everything can throw, and needs no transaction.
 */
#ifndef PGF_VACUUM_LAPSE_H
#define PGF_VACUUM_LAPSE_H

#include "jobs/job.h"

/* A number in a submitted vacuum's PgfJob.before, or 0. */
extern int64 pgf_figure_before(const PgfJob *job, const char *name);

/* The job that would raise the vacuumed table's retention above this, in words; or
 * NULL. */
extern const char *pgf_wanted_raise(const PgfJob *job, int64 retention_ms);

/* PgfAction.must_stop.  Leaves the cause in PgfJob.before, as "lapse". */
extern bool pgf_vacuum_must_stop(const PgfJob *job);

#endif
