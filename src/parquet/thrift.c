/*
 * thrift.c
 *	  Thrift's compact protocol.
 */
#include "parquet/thrift.h"

#include "base/limits.h"

static void
expect(PgfBytes *bytes, bool condition)
{
	if (!condition)
		pgf_bytes_fail(bytes);
}

bool
pgf_thrift_next(PgfBytes *bytes, PgfThriftField *field)
{
	int header = (int) pgf_bytes_unsigned(bytes, 1);

	if (header == 0)
		return false;
	field->type = header & 0x0F;
	field->id =
		(int16_t) (header >> 4 ? field->id + (header >> 4) : pgf_bytes_zigzag(bytes));
	return !bytes->failed;
}

bool
pgf_thrift_bool(PgfBytes *bytes, const PgfThriftField *field)
{
	expect(bytes, field->type == PGF_THRIFT_TRUE || field->type == PGF_THRIFT_FALSE);
	return field->type == PGF_THRIFT_TRUE;
}

int64_t
pgf_thrift_int64(PgfBytes *bytes, const PgfThriftField *field)
{
	expect(bytes, field->type >= PGF_THRIFT_INT16 && field->type <= PGF_THRIFT_INT64);
	return pgf_bytes_zigzag(bytes);
}

int32_t
pgf_thrift_int32(PgfBytes *bytes, const PgfThriftField *field)
{
	int64_t value = pgf_thrift_int64(bytes, field);

	expect(bytes, value >= INT32_MIN && value <= INT32_MAX);
	return (int32_t) value;
}

PgfSlice
pgf_thrift_binary(PgfBytes *bytes, const PgfThriftField *field)
{
	expect(bytes, field->type == PGF_THRIFT_BINARY);
	return pgf_bytes_take(bytes, pgf_bytes_varint(bytes));
}

void
pgf_thrift_struct(PgfBytes *bytes, const PgfThriftField *field)
{
	expect(bytes, field->type == PGF_THRIFT_STRUCT);
}

/*
 * Describes a list's or map's element as a field.  A boolean field is stored in its
 * header, but a boolean element takes a byte, so it is described as one.
 */
static PgfThriftField
element_of(int type)
{
	return (PgfThriftField){0, type == PGF_THRIFT_TRUE || type == PGF_THRIFT_FALSE
								   ? PGF_THRIFT_BYTE
								   : type};
}

size_t
pgf_thrift_list(PgfBytes *bytes, const PgfThriftField *field, PgfThriftField *element)
{
	int header = (int) pgf_bytes_unsigned(bytes, 1);
	uint64_t count =
		header >> 4 == 15 ? pgf_bytes_varint(bytes) : (uint64_t) header >> 4;

	*element = element_of(header & 0x0F);
	expect(bytes, field->type == PGF_THRIFT_LIST || field->type == PGF_THRIFT_SET);
	expect(bytes, count <= pgf_bytes_left(bytes));
	return bytes->failed ? 0 : count;
}

static void skip_value(PgfBytes *bytes, const PgfThriftField *field, int depth);

static void
skip_map(PgfBytes *bytes, int depth)
{
	uint64_t count = pgf_bytes_varint(bytes);
	int types = count > 0 ? (int) pgf_bytes_unsigned(bytes, 1) : 0;
	PgfThriftField key = element_of(types >> 4);
	PgfThriftField value = element_of(types & 0x0F);

	for (; count > 0 && !bytes->failed; count--)
	{
		skip_value(bytes, &key, depth);
		skip_value(bytes, &value, depth);
	}
}

static void
skip_value(PgfBytes *bytes, const PgfThriftField *field, int depth)
{
	PgfThriftField inner = {0};

	expect(bytes, depth <= PGF_MAX_NESTING);
	switch (field->type)
	{
		case PGF_THRIFT_TRUE:
		case PGF_THRIFT_FALSE:
			break;
		case PGF_THRIFT_BYTE:
			pgf_bytes_take(bytes, 1);
			break;
		case PGF_THRIFT_INT16:
		case PGF_THRIFT_INT32:
		case PGF_THRIFT_INT64:
			pgf_bytes_varint(bytes);
			break;
		case PGF_THRIFT_DOUBLE:
			pgf_bytes_take(bytes, 8);
			break;
		case PGF_THRIFT_UUID:
			pgf_bytes_take(bytes, 16);
			break;
		case PGF_THRIFT_BINARY:
			pgf_thrift_binary(bytes, field);
			break;
		case PGF_THRIFT_LIST:
		case PGF_THRIFT_SET:
			for (size_t n = pgf_thrift_list(bytes, field, &inner);
				 n > 0 && !bytes->failed; n--)
				skip_value(bytes, &inner, depth + 1);
			break;
		case PGF_THRIFT_MAP:
			skip_map(bytes, depth + 1);
			break;
		case PGF_THRIFT_STRUCT:
			while (pgf_thrift_next(bytes, &inner))
				skip_value(bytes, &inner, depth + 1);
			break;
		default:
			pgf_bytes_fail(bytes);
	}
}

void
pgf_thrift_skip(PgfBytes *bytes, const PgfThriftField *field)
{
	skip_value(bytes, field, 0);
}
