/*
 * drift.c
 *	  Finds the commits that make Fabric's extended statistics stale.
 */
#include "delta/analysis/drift.h"

#include "delta/log/operation.h"
#include "delta/snapshot/schema.h"

typedef struct Commit
{
	int64_t version;
	bool by_spark;
	bool overwrites;
	bool adds;
	bool deletes;
	bool changes_schema;
} Commit;

typedef struct Walk
{
	const PgfDeltaSnapshot *latest;
	int64_t after;
	PgfDeltaDrift *drift;
	Commit commit;

	/* The columns so far.  They are read only once a commit may have changed them. */
	bool has_schema;
	PgfDeltaSchema schema;
	PgfArena arena;
} Walk;

static const PgfDeltaDrift no_drift = {PGF_UNKNOWN, PGF_UNKNOWN, PGF_UNKNOWN,
									   PGF_UNKNOWN};

/* Compares columns, since the schema's text also varies with comments and writers. */
static bool
same_columns(PgfDeltaSchema a, PgfDeltaSchema b)
{
	for (int i = 0; a.count == b.count && i < a.count; i++)
		if (a.columns[i].parent != b.columns[i].parent ||
			strcmp(a.columns[i].name, b.columns[i].name) != 0 ||
			strcmp(a.columns[i].physical_name, b.columns[i].physical_name) != 0 ||
			strcmp(a.columns[i].type, b.columns[i].type) != 0)
			return false;
	return a.count == b.count;
}

static bool
read_first_schema(Walk *walk, PgfReadError *error)
{
	PgfDeltaSnapshot *first =
		pgf_delta_snapshot_open(walk->latest->log, walk->after, error);

	walk->has_schema =
		first && pgf_delta_schema_parse(first, &walk->arena, &walk->schema, error);
	pgf_delta_snapshot_close(first);
	return walk->has_schema;
}

static bool
note_metadata(Walk *walk, const PgfDeltaMetadata *metadata, PgfReadError *error)
{
	PgfDeltaSnapshot then = {.metadata = *metadata,
							 .column_mapping = walk->latest->column_mapping};
	PgfDeltaSchema schema = {0};
	PgfArena arena = {0};
	bool ok = (walk->has_schema || walk->after == PGF_UNKNOWN ||
			   read_first_schema(walk, error)) &&
			  pgf_delta_schema_parse(&then, &arena, &schema, error);

	walk->commit.changes_schema =
		walk->has_schema && !same_columns(walk->schema, schema);
	pgf_arena_free(&walk->arena);
	walk->arena = arena;
	walk->schema = schema;
	walk->has_schema = true;
	return ok;
}

/*
 * Did the commit replace every row? For a partitioned table we cannot tell, since the
 * log shows a dynamic partition overwrite in the same way.
 */
static bool
overwrites_all(const Walk *walk, const PgfDeltaAction *action)
{
	PgfArena arena = {0};
	bool replaces = pgf_operation(action, &arena).replaces_table;

	pgf_arena_free(&arena);
	return replaces && walk->latest->metadata.partition_columns.count == 0;
}

static void
end_commit(Walk *walk)
{
	const Commit *commit = &walk->commit;
	PgfDeltaDrift *drift = walk->drift;

	if (commit->by_spark && commit->overwrites)
	{
		*drift = no_drift;
		drift->rewrite = commit->version;
		return;
	}
	if (commit->changes_schema)
		drift->schema_change = commit->version;
	if (commit->deletes)
		drift->deletion = commit->version;
	if (commit->adds && !commit->by_spark)
		drift->foreign_write = commit->version;
}

static bool
note_action(Walk *walk, const PgfDeltaAction *action, PgfReadError *error)
{
	Commit *commit = &walk->commit;

	if (action->version != commit->version)
	{
		end_commit(walk);
		*commit = (Commit){.version = action->version};
	}
	if (action->kind == PGF_ACTION_METADATA)
		return note_metadata(walk, &action->metadata, error);

	if (action->kind == PGF_ACTION_COMMIT_INFO)
	{
		commit->by_spark =
			pgf_slice_starts(action->commit_info.engine, "Apache-Spark/");
		commit->overwrites = overwrites_all(walk, action);
	}
	commit->adds |= action->kind == PGF_ACTION_ADD;
	commit->deletes |= action->kind == PGF_ACTION_REMOVE && action->data_change;
	return true;
}

bool
pgf_delta_drift(const PgfDeltaSnapshot *snapshot, int64_t after, PgfDeltaDrift *drift,
				PgfReadError *error)
{
	Walk walk = {.latest = snapshot, .after = after, .drift = drift};
	const PgfDeltaAction *action = NULL;
	PgfDeltaCommits *commits;
	bool ok;

	*drift = no_drift;
	if (after >= snapshot->version)
		return true;

	commits = pgf_delta_commits_open(snapshot->log, after + 1, snapshot->version,
									 PGF_ACTION_ADD | PGF_ACTION_REMOVE |
										 PGF_ACTION_METADATA | PGF_ACTION_COMMIT_INFO,
									 0, error);
	do
		ok = commits && pgf_delta_commits_next(commits, &action, error) &&
			 (!action || note_action(&walk, action, error));
	while (ok && action);
	end_commit(&walk);

	pgf_delta_commits_close(commits);
	pgf_arena_free(&walk.arena);
	return ok;
}
