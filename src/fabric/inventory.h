/*
 * inventory.h
 *	  Which tables there are, and which of them are not ours to maintain.
 *
 * Results are palloc'd.  Everything can throw, and needs no transaction.
 */
#ifndef PGF_INVENTORY_H
#define PGF_INVENTORY_H

#include "fabric/onelake.h"
#include "fabric/table_log.h"

/*
 * Runs the callback on each PgfListedTable that has no error yet, with a zeroed state
 * of that size, and leaves the state or an error in the entry.  Returns the list
 * without the folders that turned out to hold no commits.
 */
extern List *pgf_survey(const List *listed, PgfTableReader read, size_t state_size);

/*
 * The same for the tables in a folder of this host, or up to three levels beneath it,
 * in the order of their paths.
 */
extern List *pgf_survey_folder(const char *path, PgfTableReader read,
							   size_t state_size);

typedef enum PgfTableKind
{
	PGF_KIND_TABLE,
	PGF_KIND_ICEBERG,
	PGF_KIND_MATERIALIZED_VIEW
} PgfTableKind;

/* For callbacks on a table in OneLake, once its log is open.  Does not throw. */
extern bool pgf_read_table_kind(PgfStorage *storage, PgfTableKind *kind,
								PgfReadError *error);

/*
 * Where the REST API says that a table's shortcut, or its schema's, leads; or NULL. The
 * API lags behind changes, and its answer is kept for a minute.
 */
extern const char *pgf_shortcut_target(const PgfTable *table);

/*
 * Why a lakehouse's table must never be maintained, or NULL if it may be: it is a
 * shortcut (as every mirrored table in a lakehouse is), an Iceberg table shown as
 * Delta, a materialized lake view, or catalog-managed.  The reason is a lowercase
 * clause, such as "it is a shortcut, ...".  Opens the log's snapshot, and costs a few
 * round trips, so ask only about a table that would otherwise be acted on.  Not knowing
 * is an error.  A folder can only be catalog-managed.
 */
extern const char *pgf_never_maintain(PgfTableLog *log);

/* Raises the error for such a reason, unless it is NULL. */
extern void pgf_refuse_maintenance(const PgfTable *table, const char *reason);

/* The two parts of pgf_never_maintain(), of which the first needs no log. */
extern const char *pgf_shortcut_reason(const PgfTable *table);
extern const char *pgf_kind_reason(PgfTableKind kind, bool is_catalog_managed);

#endif
