/*
 * checkpoint_row.h
 *	  Typed values from the rows of a Parquet checkpoint.  For use within delta/.
 *
 * Locate columns with pgf_column_find(), open cursors on them, set the row's number,
 * and call the getters.  After the first failure every getter returns an empty value,
 * so a caller may read a whole row and then test "failed" once.  Nothing throws.
 */
#ifndef PGF_DELTA_CHECKPOINT_ROW_H
#define PGF_DELTA_CHECKPOINT_ROW_H

#include "delta/log/action.h"
#include "parquet/column.h"

/* Where a column lies in a checkpoint. Any of them may be missing from a file. */
typedef struct PgfColumnSpec
{
	const char *names[3]; /* outermost first */
	enum
	{
		PGF_COLUMN_SCALAR,
		PGF_COLUMN_LIST, /* also the keys of a map */
		PGF_COLUMN_MAP_VALUES
	} shape;
} PgfColumnSpec;

/* Sets *field to the leaf beneath a group, or to NULL if the file lacks it. */
extern bool pgf_column_find(const PgfParquetFile *file, const PgfParquetField *group,
							const PgfColumnSpec *spec, const PgfParquetField **field,
							PgfReadError *error);

/* Start it zeroed. Its buffers serve many row groups. */
typedef struct PgfCheckpointRow
{
	PgfParquetReader reader;
	PgfParquetCursor *cursors; /* by column number */
	const PgfStoredFile *file;
	int64_t number;
	PgfArena *arena; /* for lists and maps */
	PgfArray keys;
	PgfArray values;
	PgfReadError *error;
	bool failed;
} PgfCheckpointRow;

extern void pgf_row_corrupt(PgfCheckpointRow *row, const char *problem);
extern void pgf_row_free(PgfCheckpointRow *row);

static inline void
pgf_row_value(PgfCheckpointRow *row, int column, PgfParquetValue *value)
{
	if (row->failed ||
		!pgf_parquet_read(&row->cursors[column], row->number, value, row->error))
	{
		row->failed = true;
		*value = (PgfParquetValue){.is_null = true};
	}
}

/* Types are checked on values, since writers give any type to a column of nulls. */
static inline void
pgf_row_typed_value(PgfCheckpointRow *row, int column, bool string,
					PgfParquetValue *value)
{
	pgf_row_value(row, column, value);
	if (!value->is_null)
	{
		PgfParquetType type = row->cursors[column].field->type;

		if (string ? type != PGF_PARQUET_BYTES : type > PGF_PARQUET_INT64)
			pgf_row_corrupt(row, "a column has the wrong type");
	}
}

/* The string is valid until the column is read again. */
static inline PgfSlice
pgf_row_string(PgfCheckpointRow *row, int column)
{
	PgfParquetValue value;

	pgf_row_typed_value(row, column, true, &value);
	return value.bytes;
}

/* PGF_UNKNOWN for a null. */
static inline int64_t
pgf_row_integer(PgfCheckpointRow *row, int column)
{
	PgfParquetValue value;

	pgf_row_typed_value(row, column, false, &value);
	return value.is_null ? PGF_UNKNOWN : value.integer;
}

/* These three return terminated copies in the arena. */
extern const char *pgf_row_kept_string(PgfCheckpointRow *row, int column);
extern PgfDeltaNames pgf_row_names(PgfCheckpointRow *row, int column);

/* The values are in the column after the keys. */
extern PgfDeltaMap pgf_row_map(PgfCheckpointRow *row, int key_column);

#endif
