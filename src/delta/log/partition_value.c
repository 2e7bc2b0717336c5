/*
 * partition_value.c
 *	  Canonical spellings of partition values, and their order.
 */
#include "delta/log/partition_value.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>

#include "delta/log/literal.h"

/* Canonical times are compared as text, which takes years of four digits. */
#define LAST_YEAR 9999

PgfValueType
pgf_value_type(const char *type_name)
{
	static const struct
	{
		const char *name;
		PgfValueType type;
	} types[] = {{"string", PGF_VALUE_STRING},
				 {"boolean", PGF_VALUE_BOOLEAN},
				 {"byte", PGF_VALUE_INTEGER},
				 {"short", PGF_VALUE_INTEGER},
				 {"integer", PGF_VALUE_INTEGER},
				 {"long", PGF_VALUE_INTEGER},
				 {"float", PGF_VALUE_FLOAT},
				 {"double", PGF_VALUE_DOUBLE},
				 {"date", PGF_VALUE_DATE},
				 {"timestamp", PGF_VALUE_TIMESTAMP},
				 {"timestamp_ntz", PGF_VALUE_TIMESTAMP_NTZ}};

	for (size_t i = 0; i < sizeof(types) / sizeof(types[0]); i++)
		if (strcmp(type_name, types[i].name) == 0)
			return types[i].type;
	return pgf_slice_starts(pgf_slice(type_name), "decimal") ? PGF_VALUE_DECIMAL
															 : PGF_VALUE_OPAQUE;
}

/* Writers do not all keep the schema's letter case, which Spark ignores. */
PgfSlice
pgf_partition_text(const PgfDeltaFile *file, const char *physical_name)
{
	size_t length = strlen(physical_name);

	for (size_t i = 0; i < file->partition.count; i++)
	{
		const PgfDeltaPair *pair = &file->partition.pairs[i];

		if (pair->key.length == length &&
			strncasecmp(pair->key.data, physical_name, length) == 0)
			return pair->value;
	}
	return (PgfSlice){0};
}

/* Writes plain notation without needless zeroes, but keeps the leading one of "0.5". */
static const char *
canonical_decimal(const char *text, bool integer, char *buffer)
{
	PgfCursor cursor = pgf_cursor(pgf_slice(text));
	PgfNumeral number = pgf_take_numeral(&cursor);
	char *start = buffer + PGF_VALUE_BUFFER_SIZE;

	if (!pgf_is_finished(&cursor))
		return NULL;
	if (number.digits == 0)
		return "0";
	for (; number.digits % 10 == 0; number.digits /= 10, number.digit_count--)
		number.exponent++;
	if (number.digit_count + number.exponent > PGF_DECIMAL_DIGITS ||
		number.exponent < (integer ? 0 : -PGF_DECIMAL_DIGITS))
		return NULL;

	*--start = '\0';
	for (; number.exponent > 0; number.exponent--)
		*--start = '0';
	for (; number.digits > 0 || number.exponent <= 0; number.digits /= 10)
	{
		*--start = (char) ('0' + number.digits % 10);
		if (++number.exponent == 0)
			*--start = '.';
	}
	if (number.sign < 0)
		*--start = '-';
	return start;
}

static double
read_real(PgfValueType type, const char *text, char **end)
{
	return type == PGF_VALUE_FLOAT ? strtof(text, end) : strtod(text, end);
}

/* The fewest digits that give the value back. */
static const char *
canonical_real(PgfValueType type, const char *text, char *buffer)
{
	char *end;
	double value = read_real(type, text, &end);
	int digits = type == PGF_VALUE_FLOAT ? 6 : 15;

	if (end == text || *end != '\0')
		return NULL;
	if (isnan(value))
		return "NaN";
	if (isinf(value))
		return value < 0 ? "-Infinity" : "Infinity";
	if (value == 0)
		return "0";
	do
		snprintf(buffer, PGF_VALUE_BUFFER_SIZE, "%.*g", digits++, value);
	while (read_real(type, buffer, NULL) != value);
	return buffer;
}

static const char *
canonical_time(PgfValueType type, const char *text, char *buffer)
{
	PgfCursor cursor = pgf_cursor(pgf_slice(text));
	bool has_zone = false;
	PgfWideInteger micros =
		type == PGF_VALUE_DATE
			? pgf_take_date(&cursor) * (PgfWideInteger) PGF_MICROS_PER_DAY
			: pgf_take_timestamp(&cursor, &has_zone);
	int fraction = (int) ((micros % PGF_MICROS_PER_SECOND + PGF_MICROS_PER_SECOND) %
						  PGF_MICROS_PER_SECOND);
	time_t seconds = (time_t) ((micros - fraction) / PGF_MICROS_PER_SECOND);
	struct tm time;
	int length;

	if (!pgf_is_finished(&cursor) || (has_zone && type == PGF_VALUE_TIMESTAMP_NTZ) ||
		!gmtime_r(&seconds, &time) || time.tm_year < -1900 ||
		time.tm_year > LAST_YEAR - 1900)
		return NULL;

	length = snprintf(buffer, PGF_VALUE_BUFFER_SIZE, "%04d-%02d-%02d",
					  time.tm_year + 1900, time.tm_mon + 1, time.tm_mday);
	if (type == PGF_VALUE_DATE)
		return buffer;
	length += snprintf(buffer + length, PGF_VALUE_BUFFER_SIZE - (size_t) length,
					   " %02d:%02d:%02d.%06d", time.tm_hour, time.tm_min, time.tm_sec,
					   fraction);
	while (buffer[length - 1] == '0')
		length--;
	buffer[length - (fraction == 0)] = '\0';
	return buffer;
}

const char *
pgf_value_canonical(PgfValueType type, const char *text,
					char buffer[PGF_VALUE_BUFFER_SIZE])
{
	switch (type)
	{
		case PGF_VALUE_STRING:
			return text;
		case PGF_VALUE_BOOLEAN:
			if (strcasecmp(text, "true") == 0)
				return "true";
			return strcasecmp(text, "false") == 0 ? "false" : NULL;
		case PGF_VALUE_INTEGER:
		case PGF_VALUE_DECIMAL:
			return canonical_decimal(text, type == PGF_VALUE_INTEGER, buffer);
		case PGF_VALUE_FLOAT:
		case PGF_VALUE_DOUBLE:
			return canonical_real(type, text, buffer);
		case PGF_VALUE_DATE:
		case PGF_VALUE_TIMESTAMP:
		case PGF_VALUE_TIMESTAMP_NTZ:
			return canonical_time(type, text, buffer);
		case PGF_VALUE_OPAQUE:
			break;
	}
	return NULL;
}

static int
compare_decimals(const char *a, const char *b)
{
	size_t a_whole = strcspn(a, ".");
	size_t b_whole = strcspn(b, ".");

	if (a[0] == '-' && b[0] == '-')
		return compare_decimals(b + 1, a + 1);
	if (a[0] == '-' || b[0] == '-')
		return a[0] == '-' ? -1 : 1;
	if (a_whole != b_whole)
		return a_whole < b_whole ? -1 : 1;
	return strcmp(a, b);
}

/* Spark puts NaN after every number, and lets it equal itself. */
static int
compare_reals(double a, double b)
{
	if (isnan(a) || isnan(b))
		return (isnan(a) != 0) - (isnan(b) != 0);
	return (a > b) - (a < b);
}

int
pgf_value_compare(PgfValueType type, const char *a, const char *b)
{
	if (type == PGF_VALUE_INTEGER || type == PGF_VALUE_DECIMAL)
		return compare_decimals(a, b);
	if (type == PGF_VALUE_FLOAT || type == PGF_VALUE_DOUBLE)
		return compare_reals(strtod(a, NULL), strtod(b, NULL));
	return strcmp(a, b);
}
