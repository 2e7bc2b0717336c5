/*
 * checkpoint_row.c
 *	  Typed values from the rows of a Parquet checkpoint.
 */
#include "delta/snapshot/checkpoint_row.h"

bool
pgf_column_find(const PgfParquetFile *file, const PgfParquetField *group,
				const PgfColumnSpec *spec, const PgfParquetField **field,
				PgfReadError *error)
{
	const PgfParquetField *named = group;
	bool scalar = spec->shape == PGF_COLUMN_SCALAR;

	for (int i = 0; i < 3 && spec->names[i]; i++)
		named = pgf_parquet_child(named, spec->names[i]);
	*field = pgf_parquet_leaf(named, spec->shape == PGF_COLUMN_MAP_VALUES);

	/* A map or list that is always null may have been given a scalar type. */
	if (!scalar && *field && *field == named && named->repetition == 0)
		*field = NULL;
	if (*field &&
		(scalar ? *field != named || named->repetition > 0 : (*field)->repetition != 1))
		return pgf_read_fail(error, PGF_READ_CORRUPT,
							 "file \"%s\" is corrupt: column \"%s\" has the wrong type",
							 file->stored->entry.path, named->name.data);
	return true;
}

void
pgf_row_corrupt(PgfCheckpointRow *row, const char *problem)
{
	if (!row->failed)
		pgf_file_corrupt(row->file, problem, row->error);
	row->failed = true;
}

void
pgf_row_free(PgfCheckpointRow *row)
{
	pgf_parquet_reader_free(&row->reader);
	pgf_array_free(&row->keys);
	pgf_array_free(&row->values);
}

const char *
pgf_row_kept_string(PgfCheckpointRow *row, int column)
{
	PgfSlice string = pgf_row_string(row, column);
	const char *copy =
		string.data ? pgf_arena_copy(row->arena, string, row->error) : NULL;

	if (string.data && !copy)
		row->failed = true;
	return copy;
}

/*
 * Reads row->keys, and returns room for as many items, or NULL for a null or a failure.
 */
static void *
read_keys(PgfCheckpointRow *row, int column, size_t item_size)
{
	void *items = NULL;
	bool is_null = true;

	if (!row->failed &&
		pgf_parquet_read_list(&row->cursors[column], row->number, row->arena,
							  &row->keys, &is_null, row->error))
		items = pgf_arena_alloc(row->arena, row->keys.count * item_size, row->error);
	row->failed = !items;
	for (size_t i = 0; items && i < row->keys.count; i++)
		if (!((const PgfSlice *) row->keys.items)[i].data)
			pgf_row_corrupt(row, "a name or a key is not a string");
	return row->failed || is_null ? NULL : items;
}

PgfDeltaNames
pgf_row_names(PgfCheckpointRow *row, int column)
{
	const char **names = read_keys(row, column, sizeof(*names));
	const PgfSlice *strings = row->keys.items;

	if (!names)
		return (PgfDeltaNames){0};
	for (size_t i = 0; i < row->keys.count; i++)
		names[i] = strings[i].data;
	return (PgfDeltaNames){names, row->keys.count};
}

PgfDeltaMap
pgf_row_map(PgfCheckpointRow *row, int key_column)
{
	PgfDeltaPair *pairs = read_keys(row, key_column, sizeof(*pairs));
	bool is_null;

	if (!pairs || row->keys.count == 0)
		return (PgfDeltaMap){0};
	row->failed =
		!pgf_parquet_read_list(&row->cursors[key_column + 1], row->number, row->arena,
							   &row->values, &is_null, row->error);
	if (row->values.count != row->keys.count)
		pgf_row_corrupt(row, "a map's keys and values differ in number");
	if (row->failed)
		return (PgfDeltaMap){0};
	for (size_t i = 0; i < row->keys.count; i++)
		pairs[i] = (PgfDeltaPair){((const PgfSlice *) row->keys.items)[i],
								  ((const PgfSlice *) row->values.items)[i]};
	return (PgfDeltaMap){pairs, row->keys.count};
}
