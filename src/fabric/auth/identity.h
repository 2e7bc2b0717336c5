/*
 * identity.h
 *	  The authentication methods: one function for each way to get a token.
 *
 * entra.c calls the PgfAuthMethod that matches the user mapping, and caches the token.
 * Other code should call pgf_token().
 *
 * Results are palloc'd.  Every method can be cancelled and can throw, and no error
 * repeats a secret.
 */
#ifndef PGF_IDENTITY_H
#define PGF_IDENTITY_H

#include "utils/guc.h"

#include "fabric/auth/entra.h"

#define PGF_MAX_TOKEN_ANSWER_BYTES ((size_t) 1 << 20)

/* A token as its issuer returned it, before validation. */
typedef struct PgfGrant
{
	const char *token; /* NULL if the answer lacked a token or a lifetime */
	int64 lifetime_s;
} PgfGrant;

typedef PgfGrant PgfAuthMethod(const PgfServer *server, PgfAudience audience);

extern PgfAuthMethod pgf_given_token;
extern PgfAuthMethod pgf_application_token; /* by secret, certificate or federation */
extern PgfAuthMethod pgf_environment_token;
extern PgfAuthMethod pgf_managed_identity_token;
extern PgfAuthMethod pgf_azure_cli_token;

/* Seconds from now until a time in seconds since 1970; 0 if that has passed. */
extern int64 pgf_seconds_until(int64 epoch_s);

/* Returns a JWT signed with the client certificate, valid only at the given URL. */
extern const char *pgf_certificate_assertion(const PgfServer *server, const char *url);

/* The setting fabric.managed_identity_url, and its check hook. */
extern char *pgf_managed_identity_url;
extern bool pgf_check_managed_identity_url(char **url, void **extra, GucSource source);

#endif
