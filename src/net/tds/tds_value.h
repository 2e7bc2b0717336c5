/*
 * tds_value.h
 *	  The columns and values of a query's result, in types independent of FreeTDS.
 *
 * Describe each column once for a result, with pgf_tds_column() or pgf_tds_describe(),
 * and pass the description to pgf_tds_read() for each row.  Text and binary values
 * point into FreeTDS's row buffer.  Nothing here throws or allocates.
 */
#ifndef PGF_TDS_VALUE_H
#define PGF_TDS_VALUE_H

#include <stdbool.h>
#include <stdint.h>

struct tds_dblib_dbprocess;

/* The comment on each kind names the fields of PgfTdsValue that it sets. */
typedef enum PgfTdsValueKind
{
	PGF_TDS_NULL,
	PGF_TDS_BOOLEAN,   /* integer */
	PGF_TDS_INTEGER,   /* integer, of any width */
	PGF_TDS_REAL,	   /* real, of single precision */
	PGF_TDS_FLOAT,	   /* real */
	PGF_TDS_DECIMAL,   /* magnitude and is_negative, in units of the column's scale */
	PGF_TDS_TEXT,	   /* text and length */
	PGF_TDS_BINARY,	   /* text and length */
	PGF_TDS_UUID,	   /* uuid */
	PGF_TDS_DATE,	   /* days */
	PGF_TDS_TIME,	   /* microseconds */
	PGF_TDS_TIMESTAMP, /* days and microseconds */
	PGF_TDS_INSTANT,   /* days and microseconds, in UTC */
	PGF_TDS_OTHER
} PgfTdsValueKind;

/* A column's description, valid until the connection moves to another result. */
typedef struct PgfTdsColumn
{
	PgfTdsValueKind kind;
	int precision; /* the digits of an integer or decimal */
	int scale;	   /* the digits after the point, of a decimal or of seconds */
	int max_bytes; /* of a text or binary value */

	struct tds_dblib_dbprocess *process;
	int number;
	int wire_type;
} PgfTdsColumn;

typedef struct PgfTdsValue
{
	PgfTdsValueKind kind;
	bool is_negative;
	int length;
	int days; /* since 1900-01-01 */
	union
	{
		int64_t integer;
		double real;
		unsigned __int128 magnitude;
		const char *text;	  /* not terminated; valid until the next row */
		int64_t microseconds; /* since midnight; a seventh digit is dropped */
		uint8_t uuid[16];	  /* in the order in which it is written */
	};
} PgfTdsValue;

extern PgfTdsColumn pgf_tds_describe(struct tds_dblib_dbprocess *process, int column);

/* The column's value in the current row. */
extern void pgf_tds_read(const PgfTdsColumn *column, PgfTdsValue *value);

#endif
