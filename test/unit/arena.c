/*
 * arena.c
 *	  Unit tests of slices, arenas and growing arrays.
 */
#include "base/arena.h"

#include <stdint.h>

#include "support/unit.h"

TEST(slices_order_by_unsigned_bytes_then_length)
{
	CHECK(pgf_slice_compare(pgf_slice("z"), pgf_slice("é")) < 0);
	CHECK(pgf_slice_compare(pgf_slice("ab"), pgf_slice("a")) > 0);
	CHECK_INT(pgf_slice_compare(pgf_slice("ab"), (PgfSlice){"abc", 2}), 0);
}

TEST(allocations_stay_put_and_are_aligned)
{
	PgfArena arena = {0};
	const char *first = pgf_arena_copy(&arena, pgf_slice("first"), &unit_error);

	for (size_t size = 1; size < 5000; size += 7)
	{
		char *bytes = pgf_arena_alloc(&arena, size, &unit_error);

		CHECK_OK(bytes);
		CHECK_INT((uintptr_t) bytes % 8, 0);
		memset(bytes, 'x', size);
	}
	CHECK_TEXT(first, "first");
	pgf_arena_free(&arena);
}

TEST(array_keeps_its_items_as_it_grows)
{
	PgfArray array = {0};

	for (int i = 0; i < 100000; i++)
	{
		int *item = pgf_array_extend(&array, 1, sizeof(int), &unit_error);

		CHECK_OK(item);
		*item = i;
	}
	for (int i = 0; i < 100000; i++)
		CHECK_INT(((int *) array.items)[i], i);
	pgf_array_free(&array);
}
