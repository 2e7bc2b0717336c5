/*
 * given_token.c
 *	  Using the tokens in a user mapping's access_token option.
 *
 * A token is valid for one service and we use three, so the option may list several.
 * We read a token's claims only to choose it and to explain a refusal.  Verifying the
 * token is left to the service.
 */
#include "postgres.h"

#include <time.h>

#include <openssl/evp.h>

#include "fabric/auth/identity.h"
#include "fabric/auth/request.h"
#include "pg/text.h"

#define SEPARATORS ", \t\r\n"
#define RECHECK_S 3600

/* Decodes a token's claims without verifying them.  NULL unless the token is a JWT. */
static const PgfJson *
read_claims(const char *token)
{
	const char *dot = strchr(token, '.');
	int length = dot ? (int) strcspn(dot + 1, ".") : 0;
	char *base64 = psprintf("%.*s%.*s", length, dot ? dot + 1 : "", -length & 3, "===");
	char *text = palloc0(length + 4);

	for (char *c = base64; *c; c++)
		*c = (char) (*c == '-' ? '+' : *c == '_' ? '/' : *c);
	if (EVP_DecodeBlock((unsigned char *) text, (unsigned char *) base64,
						(int) strlen(base64)) < 0)
		return NULL;
	return pgf_json_if_valid(text);
}

static bool
names_resource(const char *claim, const char *resource)
{
	size_t length = resource ? strlen(resource) : 0;

	return length > 0 && strncmp(claim, resource, length) == 0 &&
		   claim[length + strspn(claim + length, "/")] == '\0';
}

/* The PgfAudience that the claims name, or -1 if we cannot tell. */
static int
audience_of(const PgfJson *claims)
{
	const char *claim = pgf_json_member_string(claims, "aud");

	for (int i = 0; claim != NULL && i < PGF_AUDIENCE_COUNT; i++)
		if (names_resource(claim, pgf_audiences[i].resource) ||
			names_resource(claim, pgf_audiences[i].other_resource))
			return i;
	return -1;
}

/*
 * Chooses the token issued for the audience, or else the first token whose audience is
 * unknown.  Throws if there is none, or if the chosen token has expired.
 */
PgfGrant
pgf_given_token(const PgfServer *server, PgfAudience audience)
{
	const char *chosen = NULL;
	const PgfJson *chosen_claims = NULL;
	int64 now = time(NULL);
	int64 expires_at = now + RECHECK_S;
	char *position;

	for (char *token = strtok_r(pstrdup(server->access_token), SEPARATORS, &position);
		 token != NULL; token = strtok_r(NULL, SEPARATORS, &position))
	{
		const PgfJson *claims = read_claims(token);
		int named = audience_of(claims);

		if (pg_strcasecmp(token, "Bearer") != 0 && pgf_is_printable_word(token) &&
			(named == (int) audience || (named < 0 && chosen == NULL)))
		{
			chosen = token;
			chosen_claims = claims;
		}
	}

	pgf_json_int64(pgf_json_member(chosen_claims, "exp"), &expires_at);
	if (chosen == NULL || expires_at <= now)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION),
			chosen == NULL
				? errmsg("server \"%s\" has no access token with the audience of %s",
						 server->name, pgf_audiences[audience].service)
				: errmsg("the access token of server \"%s\" for %s has expired",
						 server->name, pgf_audiences[audience].service),
			errhint("%s It can hold one for each service, separated by spaces.",
					pgf_token_hint(server, audience)));

	return (PgfGrant){chosen, expires_at - now};
}
