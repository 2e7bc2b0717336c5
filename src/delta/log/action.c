/*
 * action.c
 *	  Look-ups in the maps and lists of actions.
 */
#include "delta/log/action.h"

PgfSlice
pgf_delta_map_get(PgfDeltaMap map, const char *key)
{
	for (size_t i = 0; i < map.count; i++)
		if (pgf_slice_is(map.pairs[i].key, key))
			return map.pairs[i].value;
	return (PgfSlice){0};
}

bool
pgf_delta_names_contain(PgfDeltaNames names, const char *name)
{
	for (size_t i = 0; i < names.count; i++)
		if (strcmp(names.names[i], name) == 0)
			return true;
	return false;
}

const char *
pgf_delta_property(const PgfDeltaMetadata *metadata, const char *key)
{
	return pgf_delta_map_get(metadata->configuration, key).data;
}
