/*
 * schema.h
 *	  A table's columns, from the schema in its metadata.
 *
 * pgf_delta_schema_parse() flattens the JSON schema into an array, and other modules
 * refer to a column by its index in that array.  Nothing throws.
 */
#ifndef PGF_DELTA_SCHEMA_H
#define PGF_DELTA_SCHEMA_H

#include "delta/snapshot/snapshot.h"

typedef struct PgfDeltaColumn
{
	const char *name;
	const char *physical_name; /* the same as name without column mapping */

	/* "long", "decimal(10,2)" and so on, or "struct", "array" or "map" */
	const char *type;
	int parent; /* index of the enclosing struct, or -1 */
	bool is_partition;
} PgfDeltaColumn;

static inline bool
pgf_is_struct(const PgfDeltaColumn *column)
{
	return strcmp(column->type, "struct") == 0;
}

/* In schema order, each struct before its fields. Arrays and maps are leaves. */
typedef struct PgfDeltaSchema
{
	const PgfDeltaColumn *columns;
	int count;
} PgfDeltaSchema;

/* Parses the schema into the caller's arena. Metadata without one has no columns. */
extern bool pgf_delta_schema_parse(const PgfDeltaSnapshot *snapshot, PgfArena *arena,
								   PgfDeltaSchema *schema, PgfReadError *error);

#endif
