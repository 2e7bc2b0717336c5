/*
 * key_set.c
 *	  An open-addressing hash table of byte strings.
 */
#include "delta/log/key_set.h"

#include <stdlib.h>

#define FIRST_SLOT_COUNT 16

/* The slot that holds the key, or the free one where it belongs. */
static uint32_t *
slot_of(const PgfKeySet *set, PgfSlice key)
{
	size_t mask = set->slot_count - 1;
	size_t i = pgf_file_key(&set->seed, &(PgfDeltaFile){.path = key}).low & mask;

	while (set->slots[i] != 0 &&
		   pgf_slice_compare(pgf_key_set_key(set, set->slots[i] - 1), key) != 0)
		i = (i + 1) & mask;
	return &set->slots[i];
}

static bool
grow(PgfKeySet *set, PgfReadError *error)
{
	size_t count = set->slots ? set->slot_count * 2 : FIRST_SLOT_COUNT;
	uint32_t *slots;

	if (!set->slots && !pgf_key_seed_init(&set->seed, error))
		return false;
	slots = count <= UINT32_MAX ? calloc(count, sizeof(*slots)) : NULL;
	if (!slots)
		return pgf_read_no_memory(error);
	free(set->slots);
	set->slots = slots;
	set->slot_count = count;
	for (size_t i = 0; i < set->keys.count; i++)
		*slot_of(set, pgf_key_set_key(set, i)) = (uint32_t) i + 1;
	return true;
}

bool
pgf_key_set_add(PgfKeySet *set, PgfSlice key, uint32_t *number, PgfReadError *error)
{
	uint32_t *slot;

	if (set->keys.count * 2 >= set->slot_count && !grow(set, error))
		return false;
	slot = slot_of(set, key);
	if (*slot == 0)
	{
		const char *copy = pgf_arena_copy(&set->arena, key, error);
		PgfSlice *kept =
			copy ? pgf_array_extend(&set->keys, 1, sizeof(PgfSlice), error) : NULL;

		if (!kept)
			return false;
		*kept = (PgfSlice){copy, key.length};
		*slot = (uint32_t) set->keys.count;
	}
	*number = *slot - 1;
	return true;
}

int64_t
pgf_key_set_find(const PgfKeySet *set, PgfSlice key)
{
	return set->slots ? (int64_t) *slot_of(set, key) - 1 : PGF_UNKNOWN;
}

void
pgf_key_set_free(PgfKeySet *set)
{
	pgf_array_free(&set->keys);
	pgf_arena_free(&set->arena);
	free(set->slots);
	*set = (PgfKeySet){0};
}

/* Each part is its length, its bytes and a terminator. */
bool
pgf_key_append(PgfArray *key, PgfSlice part, PgfReadError *error)
{
	uint32_t length = (uint32_t) part.length;
	char *room = pgf_array_extend(key, sizeof(length) + length + 1, 1, error);

	if (!room)
		return false;
	memcpy(room, &length, sizeof(length));
	if (length > 0)
		memcpy(room + sizeof(length), part.data, length);
	room[sizeof(length) + length] = '\0';
	return true;
}

PgfSlice
pgf_key_take(PgfSlice *key)
{
	uint32_t length;
	PgfSlice part;

	memcpy(&length, key->data, sizeof(length));
	part = (PgfSlice){key->data + sizeof(length), length};
	key->data += sizeof(length) + length + 1;
	key->length -= sizeof(length) + length + 1;
	return part;
}
