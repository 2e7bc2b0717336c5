/*
 * prefetch.c
 *	  Asking the SQL endpoint about the health of one table, or of many at once.
 *
 * Each table's query is a T-SQL batch of its own, and the queries are spread over
 * several connections.  A single batch would run them one after another, and an error
 * in one could abort the rest.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "fabric/endpoint/sql_endpoint.h"
#include "health/prefetch.h"
#include "pg/try.h"

/* A login takes a dozen round trips, so each connection must serve several tables. */
#define TABLES_PER_CONNECTION 8
#define MAX_CONNECTIONS 8

StaticAssertDecl(PGF_HEALTH_BINS == PGF_ENDPOINT_BINS,
				 "both sources have the same bins");

typedef struct HealthQuery
{
	const PgfTable *table;
	PgfSqlStream *asked; /* if it was sent ahead */
} HealthQuery;

struct PgfHealthPrefetch
{
	MemoryContext context;
	bool lacks_procedure;
	int count;
	int next;	/* the first query not yet asked for */
	int unsent; /* the first that can still be sent ahead */
	HealthQuery queries[FLEXIBLE_ARRAY_MEMBER];
};

PgfHealthPrefetch *
pgf_health_prefetch_begin(const List *tables)
{
	PgfHealthPrefetch *prefetch = palloc0(offsetof(PgfHealthPrefetch, queries) +
										  list_length(tables) * sizeof(HealthQuery));
	ListCell *cell;

	prefetch->context = CurrentMemoryContext;
	foreach (cell, tables)
		prefetch->queries[prefetch->count++].table = lfirst(cell);
	return prefetch;
}

static void
send_query(void *argument)
{
	HealthQuery *query = argument;

	query->asked = pgf_endpoint_prefetch_health(query->table);
}

/*
 * Sends the next queries, one for each connection.  After a failure nothing more is
 * sent ahead: each query is then sent when it is asked for, which reports any error.
 */
static void
send_ahead(PgfHealthPrefetch *prefetch)
{
	int connections = Min(1 + prefetch->count / TABLES_PER_CONNECTION, MAX_CONNECTIONS);
	MemoryContext caller = MemoryContextSwitchTo(prefetch->context);

	prefetch->unsent = Max(prefetch->unsent, prefetch->next);
	while (prefetch->unsent < Min(prefetch->next + connections, prefetch->count))
	{
		HealthQuery *query = &prefetch->queries[prefetch->unsent];

		pgf_try(send_query, query);
		prefetch->unsent = query->asked ? prefetch->unsent + 1 : prefetch->count;
	}
	MemoryContextSwitchTo(caller);
}

/*
 * Moves on to the table's query, stopping those that the caller skipped, and returns
 * its stream if it was sent ahead.  Nothing is sent ahead of the first query, which
 * shows whether the endpoint can answer at all.
 */
static PgfSqlStream *
advance_to(PgfHealthPrefetch *prefetch, const PgfTable *table)
{
	bool is_first = prefetch->next == 0;

	for (; prefetch->next < prefetch->count; prefetch->next++)
	{
		const HealthQuery *query = &prefetch->queries[prefetch->next];

		if (query->table == table)
		{
			if (!is_first)
				send_ahead(prefetch);
			prefetch->next++;
			return query->asked;
		}
		if (query->asked != NULL)
			pgf_sql_stream_stop(query->asked, false);
	}
	return NULL;
}

/* Reads the endpoint's answer.  Returns false if it lacks the health procedure. */
static bool
take_answer(const PgfTable *table, PgfSqlStream *asked, PgfHealth *health)
{
	PgfEndpointHealth row;
	PgfDeltaHealth *figures = &health->figures;

	if (!pgf_endpoint_health(table, asked, &row))
		return false;

	*health = (PgfHealth){.source = PGF_SOURCE_SQL_ENDPOINT,
						  .anomaly_type = row.anomaly_type,
						  .anomaly = row.anomaly,
						  .checked_at = GetCurrentTimestamp(),
						  .figures = {.snapshot_version = row.snapshot_version,
									  .checkpoint_version = row.checkpoint_version,
									  .commits_since_checkpoint = PGF_UNKNOWN,
									  .file_count = row.file_count,
									  .file_size_bytes = row.file_size_bytes,
									  .physical_row_count = row.physical_row_count,
									  .deleted_row_count = row.deleted_row_count,
									  .deleted_bitmap_count = row.deleted_bitmap_count,
									  .files_without_statistics = PGF_UNKNOWN}};
	for (int bin = 0; bin < PGF_HEALTH_BINS; bin++)
	{
		figures->row_count_histogram[bin] = row.row_count_histogram[bin];
		figures->deleted_row_histogram[bin] = row.deleted_row_histogram[bin];
		figures->file_size_histogram[bin] = row.file_size_histogram[bin];
	}
	return true;
}

bool
pgf_ask_endpoint(const PgfTable *table, PgfHealthPrefetch *prefetch, PgfHealth *health)
{
	if (prefetch == NULL)
		return take_answer(table, NULL, health);
	if (!prefetch->lacks_procedure)
		prefetch->lacks_procedure =
			!take_answer(table, advance_to(prefetch, table), health);
	return !prefetch->lacks_procedure;
}
