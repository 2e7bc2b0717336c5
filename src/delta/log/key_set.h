/*
 * key_set.h
 *	  Numbers distinct byte strings from 0, in order of arrival.
 *
 * Zero a set, call pgf_key_set_add() for each key, and use the numbers as array
 * indexes.  The set owns copies of its keys until pgf_key_set_free().  Nothing throws.
 */
#ifndef PGF_DELTA_KEY_SET_H
#define PGF_DELTA_KEY_SET_H

#include "delta/log/file_action.h"

/* Start it zeroed. */
typedef struct PgfKeySet
{
	PgfArray keys; /* of PgfSlice, by number */
	PgfArena arena;
	PgfKeySeed seed;
	uint32_t *slots; /* a key's number plus one, or 0 */
	size_t slot_count;
} PgfKeySet;

/* Gives the key's number, first adding a copy of it if it is new. */
extern bool pgf_key_set_add(PgfKeySet *set, PgfSlice key, uint32_t *number,
							PgfReadError *error);

/* The key's number, or PGF_UNKNOWN. */
extern int64_t pgf_key_set_find(const PgfKeySet *set, PgfSlice key);
extern void pgf_key_set_free(PgfKeySet *set);

static inline PgfSlice
pgf_key_set_key(const PgfKeySet *set, size_t number)
{
	return ((const PgfSlice *) set->keys.items)[number];
}

/* A key of several parts is built in an array of char, and taken apart in order. */
extern bool pgf_key_append(PgfArray *key, PgfSlice part, PgfReadError *error);
extern PgfSlice pgf_key_take(PgfSlice *key);

#endif
