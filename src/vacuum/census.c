/*
 * census.c
 *	  What this process has lately learnt of which tables are shallow clones.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "fabric/onelake/onelake.h"
#include "fabric/rest/discovery.h"
#include "pg/text.h"
#include "pg/wait.h"
#include "table/spark.h"
#include "vacuum/census.h"
#include "vacuum/raises.h"

/*
 * A search is as old as it took by the time it ends.  Keeping it a few times that long
 * bounds the share of all time that goes to searching, whatever the size of the fleet.
 */
#define LIFE_IN_SEARCHES 4
#define LONGEST_LIFE_MS 60000

typedef struct Lakehouse
{
	const char *id;
	List *tables;
} Lakehouse;

typedef struct Census
{
	MemoryContext context;
	int64 began_ms;
	int64 expires_ms; /* 0 until its first search has ended */
	TimestampTz statement;
	const char *holds; /* their ids, since a hold widens what a clone needs */
	int64 raises;	   /* their stamp, for the same reason */
	List *lakehouses;
	HTAB *tables; /* by location */
} Census;

static Census census;

static uint32
hash_location(const void *key, Size size)
{
	const char *location = *(const char *const *) key;

	return hash_bytes((const unsigned char *) location, (int) strlen(location));
}

static int
compare_locations(const void *a, const void *b, Size size)
{
	return strcmp(*(const char *const *) a, *(const char *const *) b);
}

static HTAB *
new_index(void)
{
	HASHCTL control = {.keysize = sizeof(char *),
					   .entrysize = sizeof(PgfCensusTable),
					   .hash = hash_location,
					   .match = compare_locations,
					   .hcxt = census.context};

	return hash_create("pg_fabric census", 256, &control,
					   HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);
}

void
pgf_census_begin(void)
{
	/* A user's next statement sees what has happened since the last. */
	TimestampTz statement =
		MyBackendType == B_BG_WORKER ? 0 : GetCurrentStatementStartTimestamp();
	const char *holds =
		pgf_field(pgf_store_one("SELECT ARRAY(SELECT hold_id FROM fabric_private.hold"
								" ORDER BY 1) AS ids"),
				  "ids");
	int64 raises = pgf_raises_stamp();

	if (pgf_clock_ms() < census.expires_ms && statement == census.statement &&
		strcmp(holds, census.holds) == 0 && raises == census.raises)
		return;

	if (census.context == NULL)
		census.context = AllocSetContextCreate(TopMemoryContext, "pg_fabric census",
											   ALLOCSET_DEFAULT_SIZES);
	MemoryContextReset(census.context);
	census = (Census){census.context, pgf_clock_ms(), .statement = statement,
					  .raises = raises};
	census.holds = MemoryContextStrdup(census.context, holds);
	census.tables = new_index();
}

void
pgf_census_end(void)
{
	int64 now_ms = pgf_clock_ms();

	if (census.expires_ms == 0)
		census.expires_ms = now_ms + Min(LIFE_IN_SEARCHES * (now_ms - census.began_ms),
										 LONGEST_LIFE_MS);
}

static PgfCensusTable *
enter_table(const char *lakehouse_id, const PgfListedTable *listed)
{
	const PgfTable *table = listed->table;
	const char *location = pgf_to_utf8(pgf_spark_location(table));
	PgfCensusTable *known = hash_search(census.tables, &location, HASH_FIND, NULL);

	if (known == NULL)
	{
		PgfCensusTable new = {MemoryContextStrdup(census.context, location),
							  MemoryContextStrdup(census.context, lakehouse_id),
							  MemoryContextStrdup(census.context, table->schema),
							  MemoryContextStrdup(census.context, table->name)};

		known = hash_search(census.tables, &new.location, HASH_ENTER, NULL);
		*known = new;
	}
	known->is_read &= known->is_shortcut == listed->is_shortcut;
	known->is_shortcut = listed->is_shortcut;
	return known;
}

static Lakehouse *
find_lakehouse(const char *id)
{
	ListCell *cell;

	foreach (cell, census.lakehouses)
		if (strcmp(((Lakehouse *) lfirst(cell))->id, id) == 0)
			return lfirst(cell);
	return NULL;
}

const List *
pgf_census_tables(const PgfServer *server, bool afresh)
{
	const char *id = pgf_lakehouse(server)->id;
	Lakehouse *lakehouse = find_lakehouse(id);
	List *tables = NIL;
	MemoryContext caller;
	ListCell *cell;

	if (lakehouse != NULL && !afresh)
		return lakehouse->tables;
	foreach (cell, pgf_onelake_list(server))
	{
		const PgfListedTable *listed = lfirst(cell);

		if (listed->error != NULL)
			ReThrowError(listed->error);
		tables = lappend(tables, enter_table(id, listed));
	}

	caller = MemoryContextSwitchTo(census.context);
	if (lakehouse == NULL)
	{
		lakehouse = palloc(sizeof(Lakehouse));
		*lakehouse = (Lakehouse){pstrdup(id)};
		census.lakehouses = lappend(census.lakehouses, lakehouse);
	}
	tables = list_copy(tables);
	list_free(lakehouse->tables);
	lakehouse->tables = tables;
	MemoryContextSwitchTo(caller);
	return tables;
}

PgfCensusTable *
pgf_census_table_around(const char *beginning)
{
	char *folder = pstrdup(beginning);
	PgfCensusTable *table = NULL;

	for (char *slash; table == NULL && (slash = strrchr(folder, '/')) != NULL;)
	{
		*slash = '\0';
		table = hash_search(census.tables, &folder, HASH_FIND, NULL);
	}
	return table;
}
