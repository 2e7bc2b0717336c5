/*
 * onelake_token.c
 *	  Renewing a shared token before it expires, and when OneLake refuses it.
 */
#include "postgres.h"

#include "fabric/onelake/onelake_token.h"
#include "pg/try.h"
#include "pg/wait.h"

/* Keeps a host that refuses every token, or an outage, from flooding Entra. */
#define RENEWAL_PAUSE_MS 5000

void
pgf_shared_token_init(PgfSharedToken *shared, const PgfServer *server)
{
	*shared = (PgfSharedToken){.server = server,
							   .lock = PTHREAD_MUTEX_INITIALIZER,
							   .token = pgf_token(server, PGF_AUDIENCE_STORAGE)};
}

static void
fetch(void *argument)
{
	PgfSharedToken *shared = argument;

	shared->token = pgf_token(shared->server, PGF_AUDIENCE_STORAGE);
}

/* Renewal is due before the token expires, so after a failure the old one is kept. */
static void
renew_when_due(void *argument)
{
	PgfSharedToken *shared = argument;

	if (pgf_try(fetch, shared) == NULL)
		shared->failure = NULL;
	if (shared->token.renew_at <= pgf_clock_ms())
		shared->token.renew_at = pgf_clock_ms() + RENEWAL_PAUSE_MS;
}

static void
replace_refused(void *argument)
{
	PgfSharedToken *shared = argument;

	pgf_token_forget(shared->server, PGF_AUDIENCE_STORAGE);
	shared->failure = pgf_try(fetch, shared);
	shared->trusted_until = pgf_clock_ms() + RENEWAL_PAUSE_MS;
}

/*
 * Returns the token to use now.  "refused" is NULL, or an earlier result that OneLake
 * refused.  It is returned again if there is no other.
 */
static const char *
current_token(PgfSharedToken *shared, const char *refused)
{
	const char *value;

	pthread_mutex_lock(&shared->lock);
	if (refused == shared->token.value && pgf_clock_ms() >= shared->trusted_until)
		pgf_http_call_backend(replace_refused, shared);
	else if (pgf_clock_ms() >= shared->token.renew_at)
		pgf_http_call_backend(renew_when_due, shared);
	value = shared->token.value;
	pthread_mutex_unlock(&shared->lock);
	return value;
}

static void
perform_with(const char *token, PgfHttpRequest *requests, size_t count)
{
	for (size_t i = 0; i < count; i++)
		requests[i].bearer = token;
	pgf_http_perform(requests, count);
}

void
pgf_shared_token_perform(PgfSharedToken *shared, PgfHttpRequest *requests, size_t count)
{
	const char *first_token = current_token(shared, NULL);

	perform_with(first_token, requests, count);

	/* When a token expires, the refused requests are mostly one run at the end. */
	for (size_t start = 0, end = 0; start < count; start = ++end)
	{
		const char *token;

		while (end < count && requests[end].status == 401)
			end++;
		if (end == start)
			continue;
		token = current_token(shared, first_token);
		if (token == first_token)
			return;
		perform_with(token, requests + start, end - start);
	}
}

void
pgf_shared_token_raise(const PgfSharedToken *shared)
{
	if (shared->failure != NULL)
		ReThrowError(shared->failure);
}
