/*
 * engine.c
 *	  The engines, by name.
 */
#include "postgres.h"

#include "jobs/engine.h"

static const PgfEngine *const engines[] = {
	&pgf_livy_engine,
	&pgf_maintenance_job_engine,
	&pgf_notebook_engine,
};

const PgfEngine *
pgf_engine(const char *name)
{
	for (size_t i = 0; i < lengthof(engines); i++)
		if (strcmp(engines[i]->name, name) == 0)
			return engines[i];
	elog(ERROR, "unrecognized engine \"%s\"", name);
}

const PgfEngine *
pgf_engine_for(const PgfRequest *request)
{
	const PgfEngine *engine = pgf_engine(request->table->server->engine);
	const char *refusal = engine->refusal ? engine->refusal(request) : NULL;

	if (refusal != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("engine \"%s\" cannot do this for table \"%s\": %s",
					   engine->name, request->table->label, refusal),
				errhint("Engine \"%s\" can. Set it as the server's option engine.",
						pgf_livy_engine.name));
	return engine;
}
