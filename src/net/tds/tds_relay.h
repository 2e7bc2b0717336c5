/*
 * tds_relay.h
 *	  A thread that carries TDS packets between FreeTDS's socket and our TLS stream.
 *
 * After logging in, call pgf_tds_relay_start() with FreeTDS's socket and the TLS
 * stream.  Call pgf_tds_relay_stop() before closing either.  Nothing here throws, or
 * depends on PostgreSQL or FreeTDS.
 */
#ifndef PGF_TDS_RELAY_H
#define PGF_TDS_RELAY_H

#include <openssl/ssl.h>

#include "net/tds/tds_error.h"

typedef struct PgfTdsRelay PgfTdsRelay;

/*
 * Connects the descriptor "client" to "tls", closing its previous connection.  The
 * caller still owns both, but must not use "tls" until the relay has stopped.  Returns
 * NULL on failure.
 */
extern PgfTdsRelay *pgf_tds_relay_start(int client, SSL *tls, PgfTdsError *error);

/* Has the server sent the whole reply?  Valid only once the reply has begun. */
extern bool pgf_tds_relay_has_reply(const PgfTdsRelay *relay);

/* Did the reply end with a failure status?  Valid only once the reply has begun. */
extern bool pgf_tds_relay_reply_failed(const PgfTdsRelay *relay);

/*
 * Cancels any unanswered request and frees the relay, without waiting for the server.
 */
extern void pgf_tds_relay_stop(PgfTdsRelay *relay);

#endif
