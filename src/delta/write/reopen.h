/*
 * reopen.h
 *	  Opens a table again, and checks that it is still the same table.
 *
 * Do so just before writing to it. A table that was dropped or replaced since the
 * earlier snapshot fails with PGF_READ_NOT_A_TABLE. Nothing throws.
 */
#ifndef PGF_DELTA_REOPEN_H
#define PGF_DELTA_REOPEN_H

#include "delta/snapshot/snapshot.h"

/* Lists the log afresh. Only the second step can tell every replacement. */
extern PgfDeltaLog *pgf_reopen_log(const PgfDeltaSnapshot *earlier,
								   PgfReadError *error);

/* Opens the latest version of such a log. */
extern PgfDeltaSnapshot *pgf_reopen_snapshot(const PgfDeltaSnapshot *earlier,
											 PgfDeltaLog *log, PgfReadError *error);

#endif
