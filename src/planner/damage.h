/*
 * damage.h
 *	  What a damaged table means for its maintenance: which jobs stop, and what to say.
 *
 * delta/damage.h finds the damage.  Results are palloc'd.  Everything can throw, and
 * needs no transaction.
 */
#ifndef PGF_DAMAGE_H
#define PGF_DAMAGE_H

#include "delta/damage/damage.h"
#include "table/blocker.h"
#include "table/table_log.h"

/* Checks the latest snapshot, against every surviving commit. */
extern PgfDamage *pgf_find_damage(PgfTableLog *log);

/* A decision's reason, for that or for a rewrite that changed rows; NULL if neither. */
extern const char *pgf_damage_reason(const PgfTable *table, const PgfDamage *damage);

/* A PgfBlocker for each kind of damage.  Any of them stops rewrites and vacuums. */
extern List *pgf_damage_blockers(const PgfDamage *damage);

/*
 * Those that stop a checkpoint too: Spark would copy a wrong one into the next, and
 * then clean up the commits that show the truth.
 */
extern List *pgf_checkpoint_blockers(const PgfDamage *damage);

/* What a rewrite did to the number of rows, while the version before is held; or NULL.
 */
extern const char *pgf_changed_rows(const PgfTable *table);

/* One kind of damage that was found, as the kind of a finding and in words. */
extern const char *pgf_damage_name(PgfDamageKind kind);
extern PgfBlocker *pgf_damage_blocker(const PgfDamage *damage, PgfDamageKind kind);

#endif
