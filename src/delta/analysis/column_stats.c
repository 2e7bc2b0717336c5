/*
 * column_stats.c
 *	  The statistics of a table's columns, merged from those of its live files.
 *
 * Each worker tallies the files that it is given, and the tallies are added up at the
 * end.  A tally counts the files that do have statistics for its column, so a file
 * costs nothing for the columns that it omits.
 */
#include "delta/analysis/column_stats.h"

#include "delta/analysis/file_stats.h"
#include "delta/snapshot/scan.h"

#define CACHE_LINE 128

typedef struct Extreme
{
	int64_t files; /* that gave a bound, or have only nulls */
	bool is_set;
	PgfBound bound;
	PgfArray text; /* holds a string's bytes */
} Extreme;

typedef struct Tally
{
	PgfBoundType type;
	Extreme extremes[PGF_SIDES];
	int64_t files_with_bounds;

	/* These can wrap only if the table's row count does, which is an error. */
	uint64_t least_nulls;
	uint64_t most_nulls;
	int64_t files_with_nulls_counted;
} Tally;

typedef struct Worker
{
	_Alignas(CACHE_LINE) PgfArena arena;
	PgfArena scratch; /* for one file */
	PgfStatsReader *reader;
	Tally *tallies; /* NULL until the worker's first file */

	int64_t files;
	int64_t empty_files;
	int64_t uncounted_files;
	PgfWideInteger rows;
} Worker;

typedef struct Merge
{
	Worker workers[PGF_MAX_CPU_WORKERS];
	const PgfDeltaSnapshot *snapshot;
	PgfDeltaSchema schema;
	int *partition_columns;
	int partition_count;
} Merge;

/* What holds for all the columns of one file. */
typedef struct FileFacts
{
	int64_t physical_rows;
	int64_t live_rows; /* or PGF_UNKNOWN */
	bool is_tight;
} FileFacts;

static bool
start_worker(const Merge *merge, Worker *worker, PgfReadError *error)
{
	PgfDeltaSchema schema = merge->schema;

	worker->reader = pgf_stats_reader(schema, &worker->arena, error);
	if (worker->reader)
		worker->tallies = pgf_arena_alloc(&worker->arena,
										  (size_t) schema.count * sizeof(Tally), error);
	for (int i = 0; worker->tallies && i < schema.count; i++)
		worker->tallies[i] =
			(Tally){.type = pgf_bound_type(merge->snapshot, schema.columns[i].type)};
	return worker->tallies != NULL;
}

static void
free_worker(const Merge *merge, Worker *worker)
{
	for (int i = 0; worker->tallies && i < merge->schema.count; i++)
		for (int side = 0; side < PGF_SIDES; side++)
			pgf_array_free(&worker->tallies[i].extremes[side].text);
	pgf_arena_free(&worker->arena);
	pgf_arena_free(&worker->scratch);
}

/* Widens the column's bound.  The bound is exact if any file is known to reach it. */
static inline bool
extend(Tally *tally, PgfSide side, const PgfBound *bound, PgfReadError *error)
{
	Extreme *extreme = &tally->extremes[side];

	if (extreme->is_set)
	{
		int order = pgf_bound_compare(tally->type.kind, bound, &extreme->bound);

		if (order == 0)
			extreme->bound.is_exact |= bound->is_exact;
		if (side == PGF_LOWER ? order >= 0 : order <= 0)
			return true;
	}
	extreme->is_set = true;
	extreme->bound = *bound;
	if (tally->type.kind == PGF_VALUE_STRING)
	{
		char *copy = pgf_array_reserve(&extreme->text, bound->text.length + 1, error);

		if (!copy)
			return false;
		extreme->bound.text.data = memcpy(copy, bound->text.data, bound->text.length);
	}
	return true;
}

static inline void
count_nulls(Tally *tally, int64_t least, int64_t most)
{
	tally->least_nulls += (uint64_t) least;
	tally->most_nulls += (uint64_t) most;
	tally->files_with_nulls_counted++;
}

static inline void
count_bounds(Tally *tally, bool has_lower, bool has_upper)
{
	tally->extremes[PGF_LOWER].files += has_lower;
	tally->extremes[PGF_UPPER].files += has_upper;
	tally->files_with_bounds += has_lower && has_upper;
}

/* Adds one file's statistics for one column to the worker's tally. */
static inline bool
add_column(Worker *worker, const FileFacts *file, const PgfFileColumn *column,
		   PgfReadError *error)
{
	Tally *tally = &worker->tallies[column->column];
	int64_t nulls = column->nulls;
	bool has[PGF_SIDES];

	if (nulls == (file->is_tight ? file->live_rows : file->physical_rows))
	{
		count_nulls(tally, file->live_rows, file->live_rows);
		count_bounds(tally, true, true);
		return true;
	}

	/* Wide statistics may count deleted rows, so only "none" and "all" are exact. */
	if (nulls == 0 || (file->is_tight && nulls > 0 && nulls < file->live_rows))
		count_nulls(tally, nulls, nulls);
	else if (!file->is_tight && nulls > 0)
		count_nulls(tally, 0, file->live_rows);

	for (int side = 0; side < PGF_SIDES; side++)
	{
		PgfSlice text = column->extremes[side];
		PgfBound bound;

		has[side] = text.data && pgf_statistic_bound(&tally->type, text, side,
													 &worker->scratch, &bound);
		if (!has[side])
			continue;
		bound.is_exact &= file->is_tight;
		if (!extend(tally, side, &bound, error))
			return false;
	}
	count_bounds(tally, has[PGF_LOWER], has[PGF_UPPER]);
	return true;
}

static bool
add_partition_value(Tally *tally, const FileFacts *file, PgfSlice text,
					PgfReadError *error)
{
	if (text.length == 0)
	{
		if (file->live_rows != PGF_UNKNOWN)
			count_nulls(tally, file->live_rows, file->live_rows);
		count_bounds(tally, true, true);
		return true;
	}

	for (int side = 0; side < PGF_SIDES && tally->type.kind != PGF_VALUE_OPAQUE; side++)
	{
		PgfBound bound;

		/* Spark may read an unparsable value as null, so this file proves nothing. */
		if (!pgf_partition_bound(&tally->type, text, side, &bound))
			return true;

		/* A file without a row count may have no rows. */
		bound.is_exact &= file->live_rows != PGF_UNKNOWN;
		if (!extend(tally, side, &bound, error))
			return false;
	}
	count_nulls(tally, 0, 0);
	count_bounds(tally, true, true);
	return true;
}

static FileFacts
facts_of(const PgfDeltaFile *file, const PgfFileStats *stats)
{
	return (FileFacts){
		.physical_rows = stats->rows,
		.live_rows = stats->rows >= file->deleted_rows
						 ? stats->rows - file->deleted_rows
						 : PGF_UNKNOWN,
		.is_tight = stats->tightness == PGF_TIGHT ||
					(stats->tightness == PGF_TIGHTNESS_UNSTATED && !file->has_vector)};
}

static bool
add_file(void *arg, int number, const PgfDeltaFile *file, PgfReadError *error)
{
	Merge *merge = arg;
	Worker *worker = &merge->workers[number];
	PgfFileStats stats;
	FileFacts facts;
	bool ok = true;

	pgf_arena_reset(&worker->scratch);
	if ((!worker->tallies && !start_worker(merge, worker, error)) ||
		!pgf_stats_read(worker->reader, file->stats, &worker->scratch, &stats, error))
		return false;

	facts = facts_of(file, &stats);
	worker->files++;
	if (facts.live_rows == 0)
	{
		worker->empty_files++;
		return true;
	}
	if (facts.live_rows == PGF_UNKNOWN)
		worker->uncounted_files++;
	else
	{
		worker->rows += facts.live_rows;
		for (int i = 0; ok && i < stats.column_count; i++)
			ok = add_column(worker, &facts, &stats.columns[i], error);
	}
	for (int i = 0; ok && i < merge->partition_count; i++)
	{
		int column = merge->partition_columns[i];
		const char *name = merge->schema.columns[column].physical_name;

		ok = add_partition_value(&worker->tallies[column], &facts,
								 pgf_partition_text(file, name), error);
	}
	return ok;
}

static bool
add_tally(Tally *total, const Tally *part, PgfReadError *error)
{
	total->least_nulls += part->least_nulls;
	total->most_nulls += part->most_nulls;
	total->files_with_nulls_counted += part->files_with_nulls_counted;
	total->files_with_bounds += part->files_with_bounds;
	for (int side = 0; side < PGF_SIDES; side++)
	{
		const Extreme *extreme = &part->extremes[side];

		total->extremes[side].files += extreme->files;
		if (extreme->is_set && !extend(total, side, &extreme->bound, error))
			return false;
	}
	return true;
}

/* Leaves the totals with the first worker. */
static bool
add_workers(Merge *merge, PgfReadError *error)
{
	Worker *total = &merge->workers[0];

	for (const Worker *part = total + 1; part < total + PGF_MAX_CPU_WORKERS; part++)
	{
		total->files += part->files;
		total->empty_files += part->empty_files;
		total->uncounted_files += part->uncounted_files;
		total->rows += part->rows;
		for (int i = 0; part->tallies && i < merge->schema.count; i++)
			if (!add_tally(&total->tallies[i], &part->tallies[i], error))
				return false;
	}
	return total->rows <= INT64_MAX ||
		   pgf_read_fail(error, PGF_READ_CORRUPT,
						 "the row counts in \"_delta_log\" add up to more than 2^63");
}

/* Turns a tally into the result.  Files with no live rows need no statistics. */
static bool
conclude_column(const Worker *total, const Tally *tally, PgfArena *arena,
				PgfColumnStats *column, PgfReadError *error)
{
	int64_t needed = total->files - total->empty_files;
	bool counted = tally->files_with_nulls_counted == needed;

	*column = (PgfColumnStats){
		.type = tally->type,
		.least_nulls = counted ? (int64_t) tally->least_nulls : PGF_UNKNOWN,
		.most_nulls = counted ? (int64_t) tally->most_nulls : PGF_UNKNOWN,
		.files_with_nulls_counted =
			tally->files_with_nulls_counted + total->empty_files,
		.files_with_bounds = tally->files_with_bounds + total->empty_files};

	for (int side = 0; side < PGF_SIDES; side++)
	{
		const Extreme *extreme = &tally->extremes[side];
		PgfBound *bound = &column->bounds[side];

		if (extreme->files < needed || tally->type.kind == PGF_VALUE_OPAQUE)
			continue;
		column->states[side] = extreme->is_set ? PGF_EXTREME_BOUNDED : PGF_EXTREME_NONE;
		*bound = extreme->bound;
		if (extreme->is_set && tally->type.kind == PGF_VALUE_STRING &&
			!(bound->text.data = pgf_arena_copy(arena, bound->text, error)))
			return false;
	}
	return true;
}

static bool
conclude(const Merge *merge, PgfArena *arena, PgfTableStats *stats, PgfReadError *error)
{
	const Worker *total = &merge->workers[0];
	PgfColumnStats *columns = pgf_arena_alloc(
		arena, (size_t) merge->schema.count * sizeof(PgfColumnStats), error);
	bool ok = columns != NULL;

	for (int i = 0; ok && i < merge->schema.count; i++)
		ok = conclude_column(total, &total->tallies[i], arena, &columns[i], error);
	*stats = (PgfTableStats){
		.schema = merge->schema,
		.columns = columns,
		.file_count = total->files,
		.row_count = total->uncounted_files > 0 ? PGF_UNKNOWN : (int64_t) total->rows};
	return ok;
}

static bool
find_partition_columns(Merge *merge, PgfArena *arena, PgfReadError *error)
{
	merge->partition_columns =
		pgf_arena_alloc(arena, (size_t) merge->schema.count * sizeof(int), error);
	for (int i = 0; merge->partition_columns && i < merge->schema.count; i++)
		if (merge->schema.columns[i].is_partition)
			merge->partition_columns[merge->partition_count++] = i;
	return merge->partition_columns != NULL;
}

bool
pgf_delta_column_stats(PgfDeltaSnapshot *snapshot, PgfArena *arena,
					   PgfTableStats *stats, PgfReadError *error)
{
	Merge merge = {.snapshot = snapshot};
	bool ok =
		pgf_delta_schema_parse(snapshot, arena, &merge.schema, error) &&
		find_partition_columns(&merge, arena, error) &&
		start_worker(&merge, &merge.workers[0], error) &&
		pgf_delta_scan_parallel(
			snapshot,
			PGF_FIELD_STATS | (merge.partition_count > 0 ? PGF_FIELD_PARTITION : 0),
			add_file, &merge, error) &&
		add_workers(&merge, error) && conclude(&merge, arena, stats, error);

	for (int i = 0; i < PGF_MAX_CPU_WORKERS; i++)
		free_worker(&merge, &merge.workers[i]);
	return ok;
}
