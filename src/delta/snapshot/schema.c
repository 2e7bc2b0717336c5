/*
 * schema.c
 *	  Flattens the JSON schema in a table's metadata.
 */
#include "delta/snapshot/schema.h"

#include <strings.h>

#include "base/json.h"

typedef struct Builder
{
	const PgfDeltaSnapshot *snapshot;
	PgfArena *arena;
	PgfArray columns;
	PgfReadError *error;
} Builder;

static bool
invalid(PgfReadError *error, const char *problem)
{
	return pgf_read_fail(error, PGF_READ_CORRUPT,
						 "the schema in \"_delta_log\" is invalid: %s", problem);
}

/* Spark's column names are the same in any letter case. */
static bool
is_partition_column(const PgfDeltaMetadata *metadata, const char *name)
{
	for (size_t i = 0; i < metadata->partition_columns.count; i++)
		if (strcasecmp(metadata->partition_columns.names[i], name) == 0)
			return true;
	return false;
}

static bool add_fields(Builder *builder, const PgfJson *type, int parent);

static bool
add_field(Builder *builder, const PgfJson *field, int parent)
{
	const PgfJson *type = pgf_json_member(field, "type");
	const char *type_name = pgf_json_is_object(type)
								? pgf_json_member_string(type, "type")
								: pgf_json_string(type);
	const char *name = pgf_json_member_string(field, "name");
	const char *physical = pgf_json_member_string(pgf_json_member(field, "metadata"),
												  "delta.columnMapping.physicalName");
	PgfDeltaColumn *column;

	if (!name || !type_name)
		return invalid(builder->error, "a column lacks its name or its type");
	if (!physical || !builder->snapshot->column_mapping)
		physical = name;
	column = pgf_array_extend(&builder->columns, 1, sizeof(*column), builder->error);
	if (!column)
		return false;
	column->name = pgf_arena_copy(builder->arena, pgf_slice(name), builder->error);
	column->physical_name =
		pgf_arena_copy(builder->arena, pgf_slice(physical), builder->error);
	column->type = pgf_arena_copy(builder->arena, pgf_slice(type_name), builder->error);
	column->parent = parent;
	column->is_partition =
		parent < 0 && is_partition_column(&builder->snapshot->metadata, name);
	if (!column->name || !column->physical_name || !column->type)
		return false;
	return strcmp(type_name, "struct") != 0 ||
		   add_fields(builder, type, (int) builder->columns.count - 1);
}

static bool
add_fields(Builder *builder, const PgfJson *type, int parent)
{
	const PgfJson *fields = pgf_json_member(type, "fields");

	if (!pgf_json_is_array(fields))
		return invalid(builder->error, "a struct lacks its fields");
	for (size_t i = 0; i < pgf_json_length(fields); i++)
		if (!add_field(builder, pgf_json_element(fields, i), parent))
			return false;
	return true;
}

bool
pgf_delta_schema_parse(const PgfDeltaSnapshot *snapshot, PgfArena *arena,
					   PgfDeltaSchema *schema, PgfReadError *error)
{
	const char *text = snapshot->metadata.schema;
	Builder builder = {.snapshot = snapshot, .arena = arena, .error = error};
	const char *problem;
	PgfJson *root;

	*schema = (PgfDeltaSchema){0};
	if (!text || text[0] == '\0')
		return true;
	root = pgf_json_parse(text, strlen(text), &problem);
	if (!root)
		return invalid(error, problem);
	if (add_fields(&builder, root, -1))
		schema->columns =
			pgf_arena_keep(arena, &builder.columns, sizeof(PgfDeltaColumn), error);
	if (schema->columns)
		schema->count = (int) builder.columns.count;
	pgf_array_free(&builder.columns);
	pgf_json_free(root);
	return schema->columns != NULL;
}
