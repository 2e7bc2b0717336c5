/*
 * partition_value.h
 *	  Comparing partition values by type.
 *
 * The log holds them as text, and writers spell one value in several ways: "1.50" and
 * "1.5", or a timestamp with and without its zone.  Convert a value with
 * pgf_value_canonical() before comparing it.  A canonical timestamp is in UTC, and one
 * without a zone is taken to be in UTC.  Nothing here allocates or throws.
 */
#ifndef PGF_DELTA_PARTITION_VALUE_H
#define PGF_DELTA_PARTITION_VALUE_H

#include "delta/log/action.h"

typedef enum PgfValueType
{
	PGF_VALUE_OPAQUE, /* binary, or a type that we do not know */
	PGF_VALUE_STRING,
	PGF_VALUE_BOOLEAN,
	PGF_VALUE_INTEGER,
	PGF_VALUE_DECIMAL,
	PGF_VALUE_FLOAT,
	PGF_VALUE_DOUBLE,
	PGF_VALUE_DATE,
	PGF_VALUE_TIMESTAMP,
	PGF_VALUE_TIMESTAMP_NTZ
} PgfValueType;

#define PGF_VALUE_BUFFER_SIZE 64

/* From PgfDeltaColumn.type. */
extern PgfValueType pgf_value_type(const char *type_name);

/* A file's value in a partition column, as the log spells it. Empty for a null. */
extern PgfSlice pgf_partition_text(const PgfDeltaFile *file, const char *physical_name);

/*
 * Returns the canonical spelling, which is either "text" itself or written in the
 * buffer.  Returns NULL if the text is invalid for the type.
 */
extern const char *pgf_value_canonical(PgfValueType type, const char *text,
									   char buffer[PGF_VALUE_BUFFER_SIZE]);

/* Orders two canonical values as Spark does. */
extern int pgf_value_compare(PgfValueType type, const char *a, const char *b);

#endif
