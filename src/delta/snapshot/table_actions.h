/*
 * table_actions.h
 *	  The table-wide actions that a snapshot leaves unread, and a writer must keep.
 *
 * Reading them takes another pass over the commits since the checkpoint, which a health
 * check has no use for. Nothing throws.
 */
#ifndef PGF_DELTA_TABLE_ACTIONS_H
#define PGF_DELTA_TABLE_ACTIONS_H

#include "delta/log/commits.h"
#include "delta/log/key_set.h"
#include "delta/snapshot/snapshot.h"

/* The newest action for each name: an application's id, or a domain. */
typedef struct PgfNamedActions
{
	PgfKeySet names;
	PgfArray actions; /* by the name's number */
} PgfNamedActions;

typedef struct PgfTableActions
{
	/* PGF_ACTION_METADATA. The JSON is absent if only a Parquet checkpoint has it. */
	PgfDeltaFormat format;
	PgfSlice metadata_json;

	PgfNamedActions transactions; /* PGF_ACTION_TXN: of PgfDeltaTransaction */
	PgfNamedActions domains; /* PGF_ACTION_DOMAIN: of PgfDeltaDomain, removed too */

	PgfArena memory;
} PgfTableActions;

/* "kinds" is a set of the three above. Free the result even after a failure. */
extern bool pgf_table_actions_read(PgfTableActions *actions, PgfDeltaSnapshot *snapshot,
								   unsigned kinds, PgfReadError *error);
extern void pgf_table_actions_free(PgfTableActions *actions);

#endif
