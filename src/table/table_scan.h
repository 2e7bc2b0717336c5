/*
 * table_scan.h
 *	  Reading many tables at once.
 *
 * To run a callback on every table, pass a listing to pgf_read_listed_tables() or a
 * local path to pgf_read_folder_tables().  Results are palloc'd.  Both can throw, and
 * need no transaction.
 */
#ifndef PGF_TABLE_SCAN_H
#define PGF_TABLE_SCAN_H

#include "fabric/onelake/onelake.h"
#include "table/table_log.h"

/*
 * Runs the callback on each PgfListedTable that has no error yet, with a zeroed state
 * of that size, and leaves the state or an error in the entry.  Returns the list
 * without the folders that turned out to hold no commits.
 */
extern List *pgf_read_listed_tables(const List *listed, PgfTableReader read,
									size_t state_size);

/*
 * The same for the tables in a folder of this host, or up to three levels beneath it,
 * in the order of their paths.  A folder server's schema or table gives that server's
 * tables, and any other folder gives bare ones.
 */
extern List *pgf_read_folder_tables(const char *path, PgfTableReader read,
									size_t state_size);

/* A PgfTableReader that only lists the log, and needs no state. */
extern bool pgf_has_commits(PgfStorage *storage, void *state, PgfReadError *error);

#endif
