/*
 * clones.c
 *	  Shallow clones, which read their source's files without its log knowing of them.
 *
 * A search reads each table that the census does not show to be harmless: one that is
 * no clone, or the clone of another table.  For a job it first lists every lakehouse
 * again.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "foreign/foreign.h"
#include "utils/syscache.h"

#include "common/text.h"
#include "common/try.h"
#include "delta/key_set.h"
#include "delta/references.h"
#include "fabric/discovery.h"
#include "fabric/inventory.h"
#include "maintenance/census.h"
#include "maintenance/clones.h"
#include "maintenance/rewrite_plan.h"

typedef struct Search
{
	PgfVacuum *vacuum;
	Oid role;
	List *places;
	List *obstacles;
} Search;

/* A registered server, which is the first on its lakehouse that could be listed. */
typedef struct Place
{
	Search *search;
	const ForeignServer *foreign;
	bool is_visible; /* the role may know the names of its tables */
	PgfServer *server;
	const char *lakehouse_id;
	const List *tables;
} Place;

/* One table's absolute paths, as they bear on the vacuum. */
typedef struct References
{
	PgfCensusTable *table;
	const PgfVacuumSurvey *survey;
	const PgfNeededVersions *needed;

	bool has_any;
	char beginning[MAXPGPATH]; /* of all of them */
	bool has_ours;
	PgfKeySet at_risk;
	int64 files_at_risk;
} References;

static bool
note_path(void *arg, const char *path, PgfReadError *error)
{
	References *found = arg;
	size_t length = 0;
	bool is_at_risk;
	uint32_t number;

	if (pgf_vacuum_recognises(found->survey, path, &is_at_risk))
		found->has_ours = true;
	else if (strstr(path, PGF_ONELAKE_DOMAIN) == NULL)
		return true;
	if (!found->has_any)
		strlcpy(found->beginning, path, sizeof(found->beginning));
	while (path[length] != '\0' && path[length] == found->beginning[length])
		length++;
	found->beginning[length] = '\0';
	found->has_any = true;
	return !is_at_risk ||
		   pgf_key_set_add(&found->at_risk, pgf_slice(path), &number, error);
}

static bool
read_references(PgfStorage *storage, void *state, PgfReadError *error)
{
	References *found = state;
	PgfDeltaLog *log = pgf_delta_log_open(storage, error);
	bool ok = log && pgf_delta_references(log, found->needed, note_path, found, error);

	found->files_at_risk = (int64) found->at_risk.keys.count;
	pgf_key_set_free(&found->at_risk);
	pgf_delta_log_close(log);
	return ok;
}

static void
cannot_rule_out(const Place *place, const char *what, const ErrorData *error)
{
	if (what == NULL || !place->is_visible)
		what = psprintf("server \"%s\"", place->foreign->servername);
	place->search->obstacles = pgf_add_obstacle(
		place->search->obstacles,
		pgf_error_is_transient(error) ? error->sqlerrcode
									  : ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
		psprintf("%s could not be searched for shallow clones%s%s", what,
				 place->is_visible ? ": " : "",
				 place->is_visible ? error->message : ""),
		"Make it readable, or drop it. A server that you may not use is read with its "
		"owner's user mapping.");
}

static bool
attempt(void (*step)(void *), Place *place)
{
	ErrorData *error = pgf_try(step, place);

	if (error != NULL)
		cannot_rule_out(place, NULL, error);
	return error == NULL;
}

static bool
has_mapping(Oid role, Oid server)
{
	return SearchSysCacheExists2(USERMAPPINGUSERSERVER, ObjectIdGetDatum(role),
								 ObjectIdGetDatum(server));
}

/* The promise to a clone cannot depend on who happens to vacuum its source. */
static void
load_server(void *argument)
{
	Place *place = argument;
	Oid server = place->foreign->serverid;
	Oid role = place->search->role;

	place->is_visible = object_aclcheck(ForeignServerRelationId, server, role,
										ACL_USAGE) == ACLCHECK_OK;
	if (!place->is_visible ||
		!(has_mapping(role, server) || has_mapping(InvalidOid, server)))
		role = place->foreign->owner;
	place->server = pgf_server_load(server, role);

	/* A worker has others to serve, and so little patience. */
	place->server->route.retry_timeout_ms =
		Min(place->server->route.retry_timeout_ms,
			place->search->vacuum->table->server->route.retry_timeout_ms);
}

static const Place *
place_of(const Search *search, const char *lakehouse_id)
{
	ListCell *cell;

	foreach (cell, search->places)
		if (strcmp(((const Place *) lfirst(cell))->lakehouse_id, lakehouse_id) == 0)
			return lfirst(cell);
	return NULL;
}

static void
list_lakehouse(void *argument)
{
	Place *place = argument;
	Search *search = place->search;

	place->lakehouse_id = pgf_lakehouse(place->server)->id;
	if (place_of(search, place->lakehouse_id) != NULL)
		return;
	place->tables = pgf_census_tables(place->server, search->vacuum->job != NULL);
	search->places = lappend(search->places, place);
}

static void
find_places(Search *search)
{
	bool began = pgf_transaction_begin();
	List *loaded = NIL;
	ListCell *cell;

	foreach (cell, pgf_usable_servers(BOOTSTRAP_SUPERUSERID))
	{
		Place *place = palloc(sizeof(Place));

		*place = (Place){search, lfirst(cell)};
		if (attempt(load_server, place))
			loaded = lappend(loaded, place);
	}
	pgf_transaction_end(began);
	foreach (cell, loaded)
		attempt(list_lakehouse, lfirst(cell));
}

/*
 * The table that has all the files referred to, or NULL.  A shortcut may lead anywhere,
 * and the API may know of one that OneLake does not mark.
 */
static const PgfCensusTable *
source_of(const Search *search, const References *found)
{
	const PgfCensusTable *source = pgf_census_table_around(found->beginning);
	const Place *place = source ? place_of(search, source->lakehouse_id) : NULL;

	if (place == NULL ||
		pgf_shortcut_target(pgf_table(place->server, source->schema, source->name)))
		return NULL;
	return source;
}

/* A copy of our folder has files of the same names, and may have clones of its own. */
static bool
is_another_table(const Search *search, const PgfCensusTable *source)
{
	return source != NULL && !source->is_shortcut &&
		   strcmp(source->location, search->vacuum->location) != 0;
}

static bool
may_need_our_files(const Search *search, const PgfCensusTable *table)
{
	return (!table->is_read ||
			(table->is_clone && !is_another_table(search, table->source))) &&
		   strcmp(table->location, search->vacuum->location) != 0;
}

static void
judge_table(const Place *place, const PgfTableRead *read)
{
	Search *search = place->search;
	const References *found = read->state;
	PgfCensusTable *table = found->table;

	table->source = source_of(search, found);
	table->is_clone = found->has_any;
	table->is_read = true;
	if (!found->has_ours || is_another_table(search, table->source))
		return;

	search->vacuum->is_held = true;
	if (found->files_at_risk > 0)
		search->obstacles = pgf_add_obstacle(
			search->obstacles, ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST,
			psprintf("shallow clone %s still needs %s that Spark would delete",
					 place->is_visible
						 ? psprintf("\"%s\"", read->table->label)
						 : psprintf("on server \"%s\"", place->server->name),
					 pgf_counted(found->files_at_risk, "file")),
			"Drop the clone, or rewrite it so that it has files of its own and wait "
			"for its retention to pass.");
}

static PgfNeededVersions
versions_needed_in(const Place *place)
{
	List *rows = pgf_store(
		"SELECT delta_id, min(version) AS version"
		" FROM fabric_private.hold JOIN fabric_private.lake_table USING (table_id)"
		" WHERE lakehouse_id = $1::uuid GROUP BY delta_id",
		place->lakehouse_id);
	PgfHeldVersion *holds = palloc(list_length(rows) * sizeof(PgfHeldVersion));
	ListCell *cell;

	foreach (cell, rows)
		holds[foreach_current_index(cell)] =
			(PgfHeldVersion){pgf_to_utf8(pgf_field(lfirst(cell), "delta_id")),
							 pgf_field_count(lfirst(cell), "version")};
	return (PgfNeededVersions){place->search->vacuum->survey->plan.now_ms, holds,
							   list_length(rows)};
}

static void
search_place(void *argument)
{
	const Place *place = argument;
	PgfTableRead *reads = palloc(list_length(place->tables) * sizeof(PgfTableRead));
	PgfNeededVersions needed;
	size_t count = 0;
	ListCell *cell;

	foreach (cell, place->tables)
	{
		PgfCensusTable *table = lfirst(cell);
		References *found;

		if (!may_need_our_files(place->search, table))
			continue;
		found = palloc(sizeof(References));
		*found = (References){table, place->search->vacuum->survey, &needed};
		reads[count++] =
			(PgfTableRead){pgf_table(place->server, table->schema, table->name), found};
	}
	if (count == 0)
		return;
	needed = versions_needed_in(place);
	pgf_read_tables(reads, count, read_references);

	/* What a shortcut leads to is on no registered server, or is read there. */
	for (const PgfTableRead *read = reads; read < reads + count; read++)
	{
		PgfCensusTable *table = ((References *) read->state)->table;

		if (read->error == NULL)
			judge_table(place, read);
		else if (table->is_shortcut)
			table->is_read = true;
		else if (!read->is_missing)
			cannot_rule_out(place, psprintf("table \"%s\"", read->table->label),
							read->error);
	}
}

static bool
read_own_references(const PgfTableLog *log, void *state, PgfReadError *error)
{
	return read_references(log->storage, state, error);
}

/* Spark protects no absolute vector, nor a path that names the table otherwise. */
static void
judge_own_paths(Search *search)
{
	const PgfVacuumSurvey *survey = search->vacuum->survey;
	References found = {NULL, survey, &(PgfNeededVersions){survey->plan.now_ms}};

	pgf_table_log_run(search->vacuum->log, read_own_references, &found);
	if (found.files_at_risk > 0 &&
		(search->places == NIL || !is_another_table(search, source_of(search, &found))))
		search->obstacles = pgf_add_obstacle(
			search->obstacles, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
			psprintf("the log names %s in use by an absolute path that Spark's VACUUM "
					 "would not protect",
					 pgf_counted(found.files_at_risk, "file")),
			"Rewrite the table with Spark, and vacuum once the retention has passed.");
}

List *
pgf_clone_obstacles(PgfVacuum *vacuum, Oid role)
{
	const PgfVacuumSurvey *survey = vacuum->survey;
	Search search = {vacuum, role};
	ListCell *cell;

	/* With a cutoff still to come, a file that is live now could be removed in time. */
	if (!survey->takes_files && survey->plan.last_cutoff_ms < survey->plan.now_ms)
		return NIL;

	if (vacuum->table->folder == NULL)
	{
		pgf_census_begin();
		find_places(&search);
		foreach (cell, search.places)
			attempt(search_place, lfirst(cell));
		pgf_census_end();
	}
	if (survey->has_absolute_paths)
		judge_own_paths(&search);
	return search.obstacles;
}
