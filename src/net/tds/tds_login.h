/*
 * tds_login.h
 *	  The part of a connection that FreeTDS cannot do: logging in with an Entra token.
 *
 * Set a PgfTdsStream's socket to -1, and pass it to pgf_tds_log_in().  On success the
 * stream is a TLS connection that is ready for queries.  The caller must call
 * pgf_tds_stream_close() in every case, even after an error is thrown.
 */
#ifndef PGF_TDS_LOGIN_H
#define PGF_TDS_LOGIN_H

#include <openssl/ssl.h>

#include "net/tds/tds.h"

typedef struct PgfTdsStream
{
	int socket; /* non-blocking, or -1 */
	SSL *tls;	/* on that socket, or NULL */
	PgfTdsSession session;
} PgfTdsStream;

/*
 * Connects, follows redirects and logs in, all within the route's connect timeout.
 * "address" gives the first host, and is updated on each redirect.  Returns false and
 * sets "error" on failure.  Throws on an interrupt.
 */
extern bool pgf_tds_log_in(const PgfTdsLogin *login, PgfTdsAddress *address,
						   PgfTdsStream *stream, PgfTdsError *error);

/* Closes the stream.  Neither waits nor throws, and may be called again. */
extern void pgf_tds_stream_close(PgfTdsStream *stream);

#endif
