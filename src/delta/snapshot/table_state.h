/*
 * table_state.h
 *	  Collects a snapshot's protocol, metadata and clustering.  For use within delta/.
 *
 * The readers of commits and checkpoints pass those actions to pgf_state_adopt(), and
 * then pgf_state_finish() validates the result.  Commits are read before the
 * checkpoint, so the first action of each kind to be adopted is the one in force.
 * Nothing throws.
 */
#ifndef PGF_DELTA_TABLE_STATE_H
#define PGF_DELTA_TABLE_STATE_H

#include <stdatomic.h>

#include "delta/log/commits.h"
#include "delta/snapshot/snapshot.h"
#include "storage/stored_file.h"

typedef struct PgfTableState
{
	PgfDeltaSnapshot *snapshot;
	PgfArena *memory;
	unsigned adopted;			/* a set of PgfDeltaActionKind */
	atomic_bool *sidecars_used; /* a flag for each of pgf_log_sidecars */
} PgfTableState;

extern bool pgf_is_clustering_domain(PgfSlice name);

/*
 * Takes a protocol or metadata that lies in "memory", or a clustering domain.
 * Refuses a protocol that we cannot read.
 */
extern bool pgf_state_adopt(PgfTableState *state, const PgfDeltaAction *action,
							const PgfStoredFile *source, PgfReadError *error);

/* Notes a sidecar, by its decoded path. May be called from several threads. */
extern bool pgf_state_use_sidecar(PgfTableState *state, PgfSlice path,
								  const PgfStoredFile *source, PgfReadError *error);

/* Must the checkpoint still be searched for this kind of action? */
extern bool pgf_state_lacks(const PgfTableState *state, PgfDeltaActionKind kind);

/* Checks that nothing is missing, and sets the snapshot's flags. */
extern bool pgf_state_finish(PgfTableState *state, PgfReadError *error);

#endif
