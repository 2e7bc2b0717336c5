/*
 * onelake_token.h
 *	  A OneLake token that threads share, and that is renewed while they work.
 *
 * A job can outlast its token, and only the backend's thread can get a new one.  So
 * the backend initializes a PgfSharedToken, and threads under pgf_http_serve() send
 * their requests through it.  It asks the backend for a renewal when one is needed.
 */
#ifndef PGF_ONELAKE_TOKEN_H
#define PGF_ONELAKE_TOKEN_H

#include <pthread.h>

#include "fabric/auth/entra.h"

typedef struct PgfSharedToken
{
	const PgfServer *server;
	pthread_mutex_t lock; /* covers the rest, and is held during a renewal */
	PgfToken token;
	int64 trusted_until; /* an earlier refusal does not cause a renewal */
	ErrorData *failure;	 /* of the latest renewal, or NULL */
} PgfSharedToken;

/* Gets the first token.  All tokens live in the current memory context.  Can throw. */
extern void pgf_shared_token_init(PgfSharedToken *shared, const PgfServer *server);

/*
 * pgf_http_perform() with the token.  Requests that are answered with 401 were not
 * carried out, and are sent once more if a new token can be had.
 */
extern void pgf_shared_token_perform(PgfSharedToken *shared, PgfHttpRequest *requests,
									 size_t count);

/* If the token was refused and could not be replaced, raises the reason. */
extern void pgf_shared_token_raise(const PgfSharedToken *shared);

#endif
