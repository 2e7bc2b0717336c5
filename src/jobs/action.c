/*
 * action.c
 *	  The actions, by name.
 */
#include "postgres.h"

#include "jobs/action.h"

static const PgfAction *const actions[] = {
	&pgf_optimize_action,
	&pgf_purge_action,
	&pgf_checkpoint_action,
	&pgf_analyze_action,
	&pgf_recompute_statistics_action,
	&pgf_vacuum_action,
	&pgf_set_properties_action,
};

const PgfAction *
pgf_action(const char *name)
{
	for (size_t i = 0; i < lengthof(actions); i++)
		if (strcmp(actions[i]->name, name) == 0)
			return actions[i];
	elog(ERROR, "unrecognized action \"%s\"", name);
}
