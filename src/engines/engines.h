/*
 * engines.h
 *	  The implementations of jobs/engine.h, for _PG_init() to register.
 */
#ifndef PGF_ENGINES_H
#define PGF_ENGINES_H

#include "jobs/engine.h"

extern const PgfEngine pgf_native_engine;
extern const PgfEngine pgf_livy_engine;
extern const PgfEngine pgf_maintenance_job_engine;
extern const PgfEngine pgf_notebook_engine;

#endif
