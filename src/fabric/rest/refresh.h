/*
 * refresh.h
 *	  Telling a lakehouse's SQL endpoint that its tables have changed.
 *
 * The endpoint learns of a new table version only after a delay.  Call
 * pgf_refresh_endpoint() after changing a table to shorten that delay.
 */
#ifndef PGF_REFRESH_H
#define PGF_REFRESH_H

#include "fabric/server/server.h"

/*
 * Starts a refresh of the endpoint's metadata, and waits for it only briefly.  A
 * failure is logged, since the endpoint also catches up by itself.  Throws only on an
 * interrupt.
 */
extern void pgf_refresh_endpoint(const PgfServer *server);

#endif
