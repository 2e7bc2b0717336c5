/*
 * arena.h
 *	  Memory for code that cannot use palloc: slices, arenas and growing arrays.
 *
 * Worker threads cannot call palloc, so they use these instead.  Zero a PgfArena or a
 * PgfArray, allocate from it, and free everything with pgf_arena_free() or
 * pgf_array_free().  There is no locking, so only one thread may use each at a time.
 *
 * Nothing here throws.  If malloc fails, a function returns NULL and fills in its
 * PgfReadError.
 */
#ifndef PGF_ARENA_H
#define PGF_ARENA_H

#include <stddef.h>
#include <string.h>

#include "base/read_error.h"

/* Borrowed bytes with no terminator. data is NULL for a value that is absent. */
typedef struct PgfSlice
{
	const char *data;
	size_t length;
} PgfSlice;

static inline PgfSlice
pgf_slice(const char *text)
{
	return (PgfSlice){text, strlen(text)};
}

/* The same, but absent for NULL. */
static inline PgfSlice
pgf_optional_slice(const char *text)
{
	return text ? pgf_slice(text) : (PgfSlice){0};
}

static inline bool
pgf_slice_starts(PgfSlice slice, const char *prefix)
{
	return slice.data && slice.length >= strlen(prefix) &&
		   memcmp(slice.data, prefix, strlen(prefix)) == 0;
}

static inline bool
pgf_slice_is(PgfSlice slice, const char *text)
{
	return slice.length == strlen(text) && pgf_slice_starts(slice, text);
}

/* Compares by bytes, which is code point order in UTF-8.  Neither may be absent. */
static inline int
pgf_slice_compare(PgfSlice a, PgfSlice b)
{
	size_t common = a.length < b.length ? a.length : b.length;

	/* Most slices differ so early that calling memcmp() would cost more. */
	for (size_t i = 0; i < common; i++)
		if (a.data[i] != b.data[i])
			return (unsigned char) a.data[i] - (unsigned char) b.data[i];
	return (a.length > b.length) - (a.length < b.length);
}

/* The value of a hexadecimal digit, or -1. */
static inline int
pgf_hex_digit(char c)
{
	if (c >= '0' && c <= '9')
		return c - '0';
	c |= 0x20;
	return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

/* Allocations that never move and are freed together. Start it zeroed. */
typedef struct PgfArena
{
	struct PgfArenaBlock *blocks;
	size_t used; /* bytes used in the newest block */
} PgfArena;

/* Returns uninitialised memory, aligned for pointers and 64-bit integers. */
extern void *pgf_arena_alloc(PgfArena *arena, size_t size, PgfReadError *error);

/* Returns a terminated copy. */
extern char *pgf_arena_copy(PgfArena *arena, PgfSlice text, PgfReadError *error);

/* Forgets every allocation, and keeps the newest block for the next ones. */
extern void pgf_arena_reset(PgfArena *arena);
extern void pgf_arena_free(PgfArena *arena);

/*
 * Memory in huge pages, where the system has them, for buffers of about a megabyte.
 * Faulting such a buffer in 4 KiB at a time costs as much as decompressing into
 * it. Start it zeroed, and free it after the arrays that use it.
 */
typedef struct PgfHugePool
{
	struct PgfHugeRegion *regions;
	size_t used; /* bytes used in the newest region */
} PgfHugePool;

extern void pgf_huge_pool_free(PgfHugePool *pool);

/* An array of any one type, which moves as it grows. Start it zeroed. */
typedef struct PgfArray
{
	void *items;
	size_t count;
	size_t capacity;   /* in bytes */
	PgfHugePool *pool; /* optional; set it before the array first grows */
} PgfArray;

/* Makes the capacity at least "bytes", keeping the contents. Returns the items. */
extern void *pgf_array_reserve(PgfArray *array, size_t bytes, PgfReadError *error);

/* Adds "count" uninitialised items, and returns the first of them. */
extern void *pgf_array_extend(PgfArray *array, size_t count, size_t item_size,
							  PgfReadError *error);
extern void pgf_array_free(PgfArray *array);

/* Returns a copy of an array's items that lasts as long as the arena. */
extern void *pgf_arena_keep(PgfArena *arena, const PgfArray *array, size_t item_size,
							PgfReadError *error);

#endif
