/*
 * tds_handover.h
 *	  A db-lib connection for a session that has already logged in.
 */
#ifndef PGF_TDS_HANDOVER_H
#define PGF_TDS_HANDOVER_H

#include <sybdb.h>

#include "net/tds_error.h"

/*
 * The name of an environment variable that would make FreeTDS dial another address,
 * speak another protocol, or copy queries and rows to a file; or NULL.  No setting of
 * ours outranks these, so no connection is opened while one is set.
 */
extern const char *pgf_tds_overriding_variable(void);

/*
 * Returns a DBPROCESS that believes itself logged in with the session's settings, or
 * NULL.  Its socket leads nowhere: the caller replaces it, and later calls dbclose().
 * db-lib's handlers must be installed.  Never touches the network, and does not throw.
 */
extern DBPROCESS *pgf_tds_open_dblib(const PgfTdsSession *session, PgfTdsError *error);

#endif
