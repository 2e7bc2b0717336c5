/*
 * actions.h
 *	  The implementations of jobs/action.h, for _PG_init() to register.
 */
#ifndef PGF_ACTIONS_H
#define PGF_ACTIONS_H

#include "jobs/action.h"

extern const PgfAction pgf_optimize_action;
extern const PgfAction pgf_purge_action;
extern const PgfAction pgf_checkpoint_action;
extern const PgfAction pgf_analyze_action;
extern const PgfAction pgf_recompute_statistics_action;
extern const PgfAction pgf_vacuum_action;
extern const PgfAction pgf_set_properties_action;

#endif
