/*
 * action.c
 *	  The list of actions.
 */
#include "postgres.h"

#include "jobs/action.h"

static const PgfAction *actions[PGF_JOB_KINDS];

void
pgf_register_action(const PgfAction *action)
{
	actions[action->kind] = action;
}

const PgfAction *
pgf_action_of(PgfJobKind kind)
{
	return actions[kind];
}

const PgfAction *
pgf_action(const char *name)
{
	for (int kind = 0; kind < PGF_JOB_KINDS; kind++)
		if (strcmp(actions[kind]->name, name) == 0)
			return actions[kind];
	elog(ERROR, "unrecognized action \"%s\"", name);
}
