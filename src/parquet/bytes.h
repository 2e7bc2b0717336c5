/*
 * bytes.h
 *	  A bounds-checked reader of Parquet's primitives.
 *
 * Wrap a buffer with pgf_bytes(), and read from it with the pgf_bytes_*() functions.
 * The buffer is borrowed, and slices point into it.  Nothing here throws.
 *
 * Reading past the end sets "failed" and yields zeroes from then on, so a caller may
 * decode a whole structure and check once.
 */
#ifndef PGF_PARQUET_BYTES_H
#define PGF_PARQUET_BYTES_H

#include <stdint.h>

#include "base/arena.h"

typedef struct PgfBytes
{
	const char *next;
	const char *end;
	bool failed;
} PgfBytes;

static inline PgfBytes
pgf_bytes(const char *data, size_t length)
{
	return (PgfBytes){data, data + length, false};
}

static inline size_t
pgf_bytes_left(const PgfBytes *bytes)
{
	return (size_t) (bytes->end - bytes->next);
}

static inline void
pgf_bytes_fail(PgfBytes *bytes)
{
	bytes->failed = true;
	bytes->next = bytes->end;
}

/* Consumes and returns the next "length" bytes.  On failure the slice is empty. */
static inline PgfSlice
pgf_bytes_take(PgfBytes *bytes, uint64_t length)
{
	PgfSlice slice = {bytes->next, 0};

	if (length > pgf_bytes_left(bytes))
		pgf_bytes_fail(bytes);
	else
	{
		slice.length = length;
		bytes->next += length;
	}
	return slice;
}

/* A little-endian number of at most 8 bytes. */
static inline uint64_t
pgf_load_unsigned(const char *data, size_t width)
{
	uint64_t value = 0;

	memcpy(&value, data, width);
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
	value = __builtin_bswap64(value);
#endif
	return value;
}

static inline uint64_t
pgf_bytes_unsigned(PgfBytes *bytes, size_t width)
{
	PgfSlice slice = pgf_bytes_take(bytes, width);

	return slice.length == width ? pgf_load_unsigned(slice.data, width) : 0;
}

static inline uint64_t
pgf_bytes_varint(PgfBytes *bytes)
{
	uint64_t value = 0;

	for (int shift = 0; shift < 64 && bytes->next < bytes->end; shift += 7)
	{
		uint8_t byte = (uint8_t) *bytes->next++;

		value |= (uint64_t) (byte & 0x7F) << shift;
		if (byte < 0x80)
			return value;
	}
	pgf_bytes_fail(bytes);
	return 0;
}

/* Reads a signed varint, whose lowest bit is the sign ("zigzag" encoding). */
static inline int64_t
pgf_bytes_zigzag(PgfBytes *bytes)
{
	uint64_t value = pgf_bytes_varint(bytes);

	return (int64_t) ((value >> 1) ^ (0 - (value & 1)));
}

#endif
