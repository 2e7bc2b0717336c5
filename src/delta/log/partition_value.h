/*
 * partition_value.h
 *	  Partition values by type. Nothing here allocates or throws.
 *
 * The log holds them as text, and writers spell one value in several ways: "1.50" and
 * "1.5", or a timestamp with and without its zone. Each value has one canonical
 * spelling here. A timestamp's is in UTC, which is also what one without a zone is
 * taken to be in.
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
 * The canonical spelling, which is the text itself or lies in the buffer. NULL if the
 * text is no value of the type.
 */
extern const char *pgf_value_canonical(PgfValueType type, const char *text,
									   char buffer[PGF_VALUE_BUFFER_SIZE]);

/* Orders two canonical values as Spark does. */
extern int pgf_value_compare(PgfValueType type, const char *a, const char *b);

#endif
