/*
 * spark_preview.c
 *	  Asking Spark which files its VACUUM would delete.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "engines/own_session.h"
#include "engines/spark_preview.h"
#include "pg/text.h"

/* Small enough for any limit that Livy may set on a statement's output. */
#define PATHS_A_STATEMENT 2000

static void
include_paths(const PgfVacuum *vacuum, const PgfJson *paths)
{
	for (size_t i = 0; i < pgf_json_length(paths); i++)
	{
		const char *path = pgf_json_string(pgf_json_element(paths, i));
		PgfReadError error;
		PgfVacuumFile *file =
			pgf_vacuum_include(vacuum->survey, pgf_slice(path ? path : ""), &error);

		if (file == NULL)
			pgf_table_log_failed(vacuum->table, &error);
		file->spared = false;
	}
}

const char *
pgf_preview_with_spark(PgfVacuum *vacuum)
{
	PgfOwnSession *session = pgf_own_session_open(vacuum->table->server);
	const PgfJson *result = pgf_own_session_run(session, pgf_preview_call(vacuum));
	MemoryContext page = AllocSetContextCreate(CurrentMemoryContext, "pg_fabric paths",
											   ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(page);
	PgfVacuumFile *files = vacuum->survey->files.items;
	int64 count = 0;

	for (size_t i = 0; i < vacuum->survey->files.count; i++)
		files[i].spared = true;

	pgf_json_int64(pgf_json_member(result, "count"), &count);
	for (int64 first = 0; first < count; first += PATHS_A_STATEMENT)
	{
		include_paths(vacuum,
					  pgf_own_session_run(
						  session, pgf_preview_page_call(first, PATHS_A_STATEMENT)));
		MemoryContextReset(page);
	}
	MemoryContextSwitchTo(caller);
	pgf_own_session_close(session);
	return pgf_readable(pgf_json_member_string(result, "fallback"));
}
