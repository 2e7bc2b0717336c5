/*
 * tds_handover.h
 *	  Opening a db-lib connection for a session that has already logged in.
 *
 * FreeTDS cannot log in to Fabric, yet sends queries only after a login of its own.
 * After pgf_tds_log_in(), call pgf_tds_open_dblib() to give it a dummy login.  Then
 * have pgf_tds_relay_start() join its socket to the real connection.
 */
#ifndef PGF_TDS_HANDOVER_H
#define PGF_TDS_HANDOVER_H

#include <sybdb.h>

#include "net/tds/tds_error.h"

/*
 * Returns the name of an environment variable that would make FreeTDS connect
 * elsewhere, use another protocol version, or copy queries and rows to a file; or NULL.
 * We cannot override these variables, so no connection is opened while one is set.
 */
extern const char *pgf_tds_overriding_variable(void);

/*
 * Returns a DBPROCESS in the logged-in state, with the session's settings, or NULL.
 * Its socket has no peer: the caller replaces the socket, and later calls dbclose().
 * db-lib's handlers must be installed.  Uses only loopback, and does not throw.
 */
extern DBPROCESS *pgf_tds_open_dblib(const PgfTdsSession *session, PgfTdsError *error);

#endif
