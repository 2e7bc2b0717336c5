/*
 * typed_columns.c
 *	  Lays out and fills the structs of typed statistics and partition values.
 */
#include "delta/write/typed_columns.h"

#include "base/limits.h"
#include "delta/analysis/file_stats.h"
#include "delta/snapshot/scan.h"
#include "delta/write/typed_value.h"

/* The depth of a field of "add", among a checkpoint's elements. */
#define ADD_FIELD_DEPTH 2

/* The structs that mirror the table's schema. The first two are the PgfSides. */
typedef enum Section
{
	MIN_VALUES = PGF_LOWER,
	MAX_VALUES = PGF_UPPER,
	NULL_COUNT,
	PARTITION_VALUES,
	SECTIONS
} Section;

typedef struct Column
{
	PgfBoundType type;
	atomic_bool is_used[SECTIONS];
	int element[SECTIONS]; /* its index in the checkpoint's schema, or 0 */
} Column;

struct PgfTypedColumns
{
	PgfDeltaSchema schema;
	Column *columns;

	/* Indexes of elements. */
	int first;
	int end;
	int record_count;
	int tight_bounds;
};

/* What one element holds in the current row. */
typedef struct Cell
{
	bool is_set;
	PgfTypedValue typed;
} Cell;

struct PgfTypedWriter
{
	const PgfTypedColumns *typed;
	PgfStatsReader *stats_reader;
	Cell *cells; /* by element */
};

typedef struct Survey
{
	PgfTypedColumns *typed;
	struct
	{
		_Alignas(64) PgfStatsReader *reader;
		PgfArena memory;
		PgfArena scratch;
	} workers[PGF_MAX_CPU_WORKERS];
} Survey;

/* Marks a column, and the structs around it. */
static void
mark_used(PgfTypedColumns *typed, int column, Section section)
{
	for (; column >= 0 && !typed->columns[column].is_used[section];
		 column = typed->schema.columns[column].parent)
		typed->columns[column].is_used[section] = true;
}

static bool
survey_file(void *arg, int number, const PgfDeltaFile *file, PgfReadError *error)
{
	Survey *survey = arg;
	PgfTypedColumns *typed = survey->typed;
	PgfStatsReader **reader = &survey->workers[number].reader;
	PgfArena *scratch = &survey->workers[number].scratch;
	PgfFileStats stats;

	if (!*reader)
		*reader =
			pgf_stats_reader(typed->schema, &survey->workers[number].memory, error);
	pgf_arena_reset(scratch);
	if (!*reader || !pgf_stats_read(*reader, file->stats, scratch, &stats, error))
		return false;
	for (int i = 0; i < stats.column_count; i++)
	{
		const PgfFileColumn *found = &stats.columns[i];

		if (found->nulls != PGF_UNKNOWN)
			mark_used(typed, found->column, NULL_COUNT);
		if ((found->extremes[PGF_LOWER].data || found->extremes[PGF_UPPER].data) &&
			typed->columns[found->column].type.kind != PGF_VALUE_OPAQUE)
		{
			mark_used(typed, found->column, MIN_VALUES);
			mark_used(typed, found->column, MAX_VALUES);
		}
	}
	return true;
}

static bool
find_used_columns(PgfTypedColumns *typed, PgfDeltaSnapshot *snapshot,
				  PgfReadError *error)
{
	Survey survey = {.typed = typed};
	bool ok =
		pgf_delta_scan_parallel(snapshot, PGF_FIELD_STATS, survey_file, &survey, error);

	for (int i = 0; i < PGF_MAX_CPU_WORKERS; i++)
	{
		pgf_arena_free(&survey.workers[i].memory);
		pgf_arena_free(&survey.workers[i].scratch);
	}
	return ok;
}

static PgfParquetElement *
add_element(PgfArray *elements, int depth, const char *name, PgfParquetType type,
			PgfReadError *error)
{
	PgfParquetElement *element = pgf_array_extend(elements, 1, sizeof(*element), error);

	if (element)
		*element = (PgfParquetElement){depth, name, PGF_PARQUET_OPTIONAL, type};
	return element;
}

static bool
add_column(PgfTypedColumns *typed, PgfArray *elements, int depth, Section section,
		   int index, PgfReadError *error)
{
	const PgfDeltaColumn *column = &typed->schema.columns[index];
	PgfParquetElement *element;

	for (int up = column->parent; up >= 0; up = typed->schema.columns[up].parent)
		depth++;
	if (depth > PGF_MAX_NESTING)
		return pgf_read_fail(error, PGF_READ_LIMIT,
							 "column \"%s\" is nested more than %d levels deep",
							 column->name, PGF_MAX_NESTING);
	typed->columns[index].element[section] = (int) elements->count;
	element = add_element(elements, depth, column->physical_name,
						  pgf_is_struct(column) ? PGF_PARQUET_GROUP : PGF_PARQUET_INT64,
						  error);
	if (!element)
		return false;
	if (section == NULL_COUNT || (pgf_is_struct(column) && section != PARTITION_VALUES))
		return true;
	return pgf_parquet_type_of(column->type, &typed->columns[index].type, element) ||
		   pgf_read_fail(error, PGF_READ_UNSUPPORTED,
						 "a native checkpoint cannot write column \"%s\" of type %s as "
						 "\"" PGF_STRUCT_STATS_KEY "\" demands",
						 column->name, column->type);
}

/* Adds nothing if no column is used, since Parquet has no empty structs. */
static bool
add_section(PgfTypedColumns *typed, PgfArray *elements, int depth, const char *name,
			Section section, PgfReadError *error)
{
	size_t start = elements->count;

	if (!add_element(elements, depth, name, PGF_PARQUET_GROUP, error))
		return false;
	for (int i = 0; i < typed->schema.count; i++)
		if (typed->columns[i].is_used[section] &&
			!add_column(typed, elements, depth + 1, section, i, error))
			return false;
	if (elements->count == start + 1)
		elements->count = start;
	return true;
}

static bool
add_elements(PgfTypedColumns *typed, PgfArray *elements, PgfReadError *error)
{
	const int depth = ADD_FIELD_DEPTH;

	typed->first = (int) elements->count;
	if (!add_section(typed, elements, depth, "partitionValues_parsed", PARTITION_VALUES,
					 error) ||
		!add_element(elements, depth, "stats_parsed", PGF_PARQUET_GROUP, error))
		return false;
	typed->record_count = (int) elements->count;
	if (!add_element(elements, depth + 1, "numRecords", PGF_PARQUET_INT64, error) ||
		!add_section(typed, elements, depth + 1, "minValues", MIN_VALUES, error) ||
		!add_section(typed, elements, depth + 1, "maxValues", MAX_VALUES, error) ||
		!add_section(typed, elements, depth + 1, "nullCount", NULL_COUNT, error))
		return false;
	typed->tight_bounds = (int) elements->count;
	typed->end = typed->tight_bounds + 1;
	return add_element(elements, depth + 1, "tightBounds", PGF_PARQUET_BOOLEAN, error);
}

PgfTypedColumns *
pgf_typed_columns(PgfDeltaSnapshot *snapshot, PgfArray *elements, PgfArena *arena,
				  PgfReadError *error)
{
	PgfTypedColumns *typed = pgf_arena_alloc(arena, sizeof(*typed), error);

	if (!typed || !pgf_delta_schema_parse(snapshot, arena, &typed->schema, error))
		return NULL;
	typed->columns =
		pgf_arena_alloc(arena, (size_t) typed->schema.count * sizeof(Column), error);
	if (!typed->columns)
		return NULL;
	for (int i = 0; i < typed->schema.count; i++)
	{
		const PgfDeltaColumn *column = &typed->schema.columns[i];

		typed->columns[i] = (Column){.type = pgf_bound_type(snapshot, column->type)};
		typed->columns[i].is_used[PARTITION_VALUES] = column->is_partition;
	}
	if (!find_used_columns(typed, snapshot, error) ||
		!add_elements(typed, elements, error))
		return NULL;
	return typed;
}

PgfTypedWriter *
pgf_typed_writer(const PgfTypedColumns *columns, PgfArena *arena, PgfReadError *error)
{
	PgfTypedWriter *writer = pgf_arena_alloc(arena, sizeof(*writer), error);
	Cell *cells = pgf_arena_alloc(arena, (size_t) columns->end * sizeof(Cell), error);
	PgfStatsReader *reader = pgf_stats_reader(columns->schema, arena, error);

	if (!writer || !cells || !reader)
		return NULL;
	*writer = (PgfTypedWriter){columns, reader, cells};
	return writer;
}

static void
set_integer(Cell *cell, int64_t value)
{
	cell->is_set = true;
	cell->typed.value = (PgfParquetValue){.integer = value};
}

static bool
set_partition_values(PgfTypedWriter *writer, const PgfParquetSchema *schema,
					 const PgfDeltaFile *file, PgfReadError *error)
{
	const PgfTypedColumns *typed = writer->typed;

	for (int i = 0; i < typed->schema.count; i++)
	{
		const PgfDeltaColumn *column = &typed->schema.columns[i];
		int element = typed->columns[i].element[PARTITION_VALUES];
		Cell *cell = &writer->cells[element];
		PgfSlice text;

		if (element == 0)
			continue;
		writer->cells[schema->parents[element]].is_set = true;
		text = pgf_partition_text(file, column->physical_name);
		cell->is_set = text.length > 0;
		if (cell->is_set &&
			!pgf_typed_partition_value(&typed->columns[i].type,
									   &schema->elements[element], text, &cell->typed))
			return pgf_read_fail(error, PGF_READ_UNSUPPORTED,
								 "a native checkpoint cannot write value \"%.*s\" of "
								 "partition column \"%s\" exactly, as "
								 "\"" PGF_STRUCT_STATS_KEY "\" demands",
								 (int) text.length, text.data, column->name);
	}
	return true;
}

static void
set_statistics(PgfTypedWriter *writer, const PgfParquetSchema *schema,
			   const PgfFileStats *stats)
{
	const PgfTypedColumns *typed = writer->typed;

	set_integer(&writer->cells[typed->record_count], stats->rows);
	if (stats->tightness != PGF_TIGHTNESS_UNSTATED)
		set_integer(&writer->cells[typed->tight_bounds], stats->tightness == PGF_TIGHT);
	for (int i = 0; i < stats->column_count; i++)
	{
		const PgfFileColumn *found = &stats->columns[i];
		const Column *column = &typed->columns[found->column];

		if (found->nulls != PGF_UNKNOWN)
			set_integer(&writer->cells[column->element[NULL_COUNT]], found->nulls);
		for (int side = 0; side < PGF_SIDES; side++)
		{
			int element = column->element[side];
			Cell *cell = &writer->cells[element];

			if (element != 0 && found->extremes[side].data)
				cell->is_set =
					pgf_typed_bound(&column->type, &schema->elements[element],
									found->extremes[side], side, &cell->typed);
		}
	}
}

/* A struct is null unless something in it is set. */
static void
put_cells(PgfTypedWriter *writer, PgfCheckpointRows *rows, PgfDigest *digest)
{
	const PgfParquetSchema *schema = rows->schema;
	int first = writer->typed->first;
	Cell *cells = writer->cells;

	for (int i = writer->typed->end - 1; i >= first; i--)
		if (cells[i].is_set)
			cells[schema->parents[i]].is_set = true;

	for (int i = first; i < writer->typed->end; i++)
	{
		const PgfParquetField *field = &schema->fields[i];
		const PgfParquetValue *value = &cells[i].typed.value;
		PgfChunkWriter *chunk;
		int present = i;

		if (field->type == PGF_PARQUET_GROUP)
			continue;
		chunk = pgf_rows_chunk(rows, field);
		while (present >= first && !cells[present].is_set)
			present = schema->parents[present];
		if (present != i)
		{
			pgf_chunk_put_null(chunk, 0, schema->fields[present].level);
			continue;
		}
		if (value->bytes.data)
			pgf_chunk_put_bytes(chunk, 0, value->bytes);
		else
			pgf_chunk_put_integer(chunk, 0, value->integer);
		pgf_digest_value(digest, field->column, rows->count, value);
	}
}

bool
pgf_typed_put(PgfTypedWriter *writer, const PgfDeltaFile *file, PgfCheckpointRows *rows,
			  PgfDigest *digest, PgfArena *scratch, PgfReadError *error)
{
	PgfFileStats stats;

	for (int i = writer->typed->first; i < writer->typed->end; i++)
		writer->cells[i].is_set = false;
	pgf_arena_reset(scratch);
	if (!set_partition_values(writer, rows->schema, file, error) ||
		!pgf_stats_read(writer->stats_reader, file->stats, scratch, &stats, error))
		return false;
	if (stats.rows != PGF_UNKNOWN)
		set_statistics(writer, rows->schema, &stats);
	put_cells(writer, rows, digest);
	return true;
}
