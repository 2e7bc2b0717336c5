/*
 * tds_value.c
 *	  Reading db-lib's row buffer.  Nothing goes through text, so no locale matters.
 */
#include "net/tds/tds_value.h"

#include <arpa/inet.h>
#include <string.h>
#include <sybdb.h>

#include "net/tds/tds_retype.h"

/* sybdb.h has no name for uniqueidentifier. */
#define SYBUNIQUE 36

#define MAX_PRECISION 38
#define MONEY_SCALE 4
#define MICROSECONDS_PER_MINUTE 60000000LL

/*
 * datetime counts in 1/300 s, which no decimal scale holds exactly, so report a scale
 * finer than microseconds.
 */
#define DATETIME_SCALE 7

typedef struct Guid
{
	uint32_t first;
	uint16_t second;
	uint16_t third;
	uint8_t rest[8];
} Guid;

static PgfTdsColumn
describe_type(int wire_type, const DBTYPEINFO *digits)
{
	switch (wire_type)
	{
		case SYBBIT:
			return (PgfTdsColumn){PGF_TDS_BOOLEAN};
		case SYBINT1:
		case SYBINT2:
			return (PgfTdsColumn){PGF_TDS_INTEGER, 5};
		case SYBINT4:
			return (PgfTdsColumn){PGF_TDS_INTEGER, 10};
		case SYBINT8:
			return (PgfTdsColumn){PGF_TDS_INTEGER, 19};
		case SYBREAL:
			return (PgfTdsColumn){PGF_TDS_REAL};
		case SYBFLT8:
			return (PgfTdsColumn){PGF_TDS_FLOAT};
		case SYBDECIMAL:
		case SYBNUMERIC:
			if (digits->precision > MAX_PRECISION || digits->scale > digits->precision)
				return (PgfTdsColumn){PGF_TDS_OTHER};
			return (PgfTdsColumn){PGF_TDS_DECIMAL, digits->precision, digits->scale};
		case SYBMONEY:
		case SYBMONEY4:
			return (PgfTdsColumn){PGF_TDS_DECIMAL, 19, MONEY_SCALE};
		case SYBCHAR:
		case SYBTEXT:
			return (PgfTdsColumn){PGF_TDS_TEXT};
		case SYBBINARY:
		case SYBIMAGE:
			return (PgfTdsColumn){PGF_TDS_BINARY};
		case SYBUNIQUE:
			return (PgfTdsColumn){PGF_TDS_UUID};
		case SYBMSDATE:
			return (PgfTdsColumn){PGF_TDS_DATE};
		case SYBMSTIME:
			return (PgfTdsColumn){PGF_TDS_TIME, .scale = digits->scale};
		case SYBMSDATETIME2:
			return (PgfTdsColumn){PGF_TDS_TIMESTAMP, .scale = digits->scale};
		case SYBDATETIME:
		case SYBDATETIME4:
			return (PgfTdsColumn){PGF_TDS_TIMESTAMP, .scale = DATETIME_SCALE};
		case SYBMSDATETIMEOFFSET:
			return (PgfTdsColumn){PGF_TDS_INSTANT, .scale = digits->scale};
		default:
			return (PgfTdsColumn){PGF_TDS_OTHER};
	}
}

PgfTdsColumn
pgf_tds_describe(DBPROCESS *process, int column)
{
	int wire_type = dbcoltype(process, column + 1);
	PgfTdsColumn description =
		describe_type(wire_type, dbcoltypeinfo(process, column + 1));

	if (description.kind == PGF_TDS_BINARY &&
		dbcolutype(process, column + 1) == PGF_TDS_UTF8_USER_TYPE)
		description.kind = PGF_TDS_TEXT;
	description.max_bytes = dbcollen(process, column + 1);
	description.process = process;
	description.number = column + 1;
	description.wire_type = wire_type;
	return description;
}

/*
 * Reads a decimal: a sign byte, then a big-endian magnitude whose size depends on the
 * precision.
 */
static void
read_decimal(const DBNUMERIC *decimal, PgfTdsValue *value)
{
	static const uint8_t sizes[MAX_PRECISION + 1] = {
		0, 1, 1,  2,  2,  3,  3,  3,  4,  4,  5,  5,  5,  6,  6,  7,  7,  8,  8, 8,
		9, 9, 10, 10, 10, 11, 11, 12, 12, 13, 13, 13, 14, 14, 15, 15, 15, 16, 16};
	unsigned __int128 magnitude = 0;

	for (int i = 1; i <= sizes[decimal->precision]; i++)
		magnitude = magnitude << 8 | decimal->array[i];
	value->magnitude = magnitude;
	value->is_negative = decimal->array[0] != 0;
}

static void
read_money(int64_t amount, PgfTdsValue *value)
{
	value->is_negative = amount < 0;
	value->magnitude = amount < 0 ? -(uint64_t) amount : (uint64_t) amount;
}

/* Reorders a GUID's first three fields from host order to that of its text form. */
static void
read_uuid(Guid guid, PgfTdsValue *value)
{
	guid.first = htonl(guid.first);
	guid.second = htons(guid.second);
	guid.third = htons(guid.third);
	memcpy(value->uuid, &guid, sizeof(value->uuid));
}

static void
set_datetime(int days, int64_t microseconds, PgfTdsValue *value)
{
	value->days = days;
	value->microseconds = microseconds;
}

void
pgf_tds_read(const PgfTdsColumn *column, PgfTdsValue *value)
{
	/* db-lib aligns each value for its type. */
	const void *data = dbdata(column->process, column->number);
	const DBMONEY *money = data;
	const DBDATETIME *datetime = data;
	const DBDATETIME4 *smalldatetime = data;
	const DBDATETIMEALL *moment = data;

	value->kind = data == NULL ? PGF_TDS_NULL : column->kind;
	if (data == NULL || column->kind == PGF_TDS_OTHER)
		return;
	switch (column->wire_type)
	{
		case SYBBIT:
		case SYBINT1:
			value->integer = *(const DBTINYINT *) data;
			break;
		case SYBINT2:
			value->integer = *(const DBSMALLINT *) data;
			break;
		case SYBINT4:
			value->integer = *(const DBINT *) data;
			break;
		case SYBINT8:
			value->integer = *(const DBBIGINT *) data;
			break;
		case SYBREAL:
			value->real = *(const DBREAL *) data;
			break;
		case SYBFLT8:
			value->real = *(const DBFLT8 *) data;
			break;
		case SYBDECIMAL:
		case SYBNUMERIC:
			read_decimal(data, value);
			break;
		case SYBMONEY:
			read_money(money->mnyhigh * 0x100000000LL + money->mnylow, value);
			break;
		case SYBMONEY4:
			read_money(((const DBMONEY4 *) data)->mny4, value);
			break;
		case SYBUNIQUE:
			read_uuid(*(const Guid *) data, value);
			break;
		case SYBMSDATE:
		case SYBMSTIME:
		case SYBMSDATETIME2:
		case SYBMSDATETIMEOFFSET:
			set_datetime(moment->date, (int64_t) (moment->time / 10), value);
			break;
		case SYBDATETIME:
			/* Round to the nearest millisecond, as the server displays it. */
			set_datetime(datetime->dtdays, (datetime->dttime * 10LL + 1) / 3 * 1000,
						 value);
			break;
		case SYBDATETIME4:
			set_datetime(smalldatetime->days,
						 smalldatetime->minutes * MICROSECONDS_PER_MINUTE, value);
			break;
		default:
			value->text = data;
			value->length = dbdatlen(column->process, column->number);
	}
}
