/*
 * quota.c
 *	  How much this process has lately asked of Fabric's API, and when it may ask again.
 */
#include "postgres.h"

#include "common/wait.h"
#include "fabric/quota.h"
#include "fabric/request.h"

#define DEFAULT_PAUSE_S 60

/* A whole minute, and the second that is under way. */
#define WINDOW_S 61

/* The rest is for a step that has begun, and for the identity's other processes. */
#define USABLE_SHARE 0.9
#define AMPLE_SHARE 0.5

typedef struct Quota
{
	char identity[NAMEDATALEN];
	int64 quiet_until; /* by pgf_clock_ms() */
	int64 newest_s;
	int calls[WINDOW_S]; /* by that clock's second, modulo the window */
} Quota;

/* The options tell without a token.  Given ones could claim to be anybody's. */
static const char *
identity_of(const PgfServer *server)
{
	if (server->auth == PGF_AUTH_GIVEN_TOKEN)
		return psprintf("mapping %u", server->mapping_oid);
	return server->client_id ? server->client_id : pgf_identity_name(server);
}

/* The identity's entry, with its window moved up to now. */
static Quota *
quota_of(const PgfServer *server)
{
	static HTAB *quotas;
	int64 now_s = pgf_clock_ms() / 1000;
	Quota *quota;
	bool found;

	if (quotas == NULL)
	{
		HASHCTL control = {.keysize = NAMEDATALEN, .entrysize = sizeof(Quota)};

		quotas = hash_create("pg_fabric quotas", 8, &control, HASH_ELEM | HASH_STRINGS);
	}

	quota = hash_search(quotas, identity_of(server), HASH_ENTER, &found);
	if (!found)
		quota->quiet_until = 0;
	if (!found || quota->newest_s < now_s - WINDOW_S)
		quota->newest_s = now_s - WINDOW_S;
	for (; quota->newest_s < now_s; quota->newest_s++)
		quota->calls[(quota->newest_s + 1 + WINDOW_S) % WINDOW_S] = 0;
	return quota;
}

static int
calls_at_age(const Quota *quota, int age_s)
{
	return quota->calls[(quota->newest_s - age_s + WINDOW_S) % WINDOW_S];
}

/* A full capacity says nothing of the identity's other workspaces. */
static int64 *
capacity_full_until(const PgfServer *server)
{
	static PgfCache cache = {"pg_fabric full capacities", sizeof(int64)};

	return pgf_cache_entry(&cache, server);
}

void
pgf_quota_charge(const PgfServer *server, const PgfHttpRequest *request)
{
	Quota *quota = quota_of(server);
	int64 until =
		pgf_clock_ms() +
		1000L * (request->retry_after_s ? request->retry_after_s : DEFAULT_PAUSE_S);

	quota->calls[quota->newest_s % WINDOW_S] += request->sendings;
	if (request->status == 429)
		quota->quiet_until = until;
	if (request->status == PGF_HTTP_CAPACITY_EXHAUSTED)
		*capacity_full_until(server) = until;
}

/* When enough calls will have left the window to make room for another. */
static int64
room_at(const Quota *quota, double limit)
{
	int64 calls = 0;

	for (int age_s = 0; age_s < WINDOW_S; age_s++)
		if ((double) (calls += calls_at_age(quota, age_s)) >= limit)
			return (quota->newest_s - age_s + WINDOW_S) * 1000;
	return 0;
}

int64
pgf_quota_asked_pause(const PgfServer *server)
{
	int64 until = Max(quota_of(server)->quiet_until, *capacity_full_until(server));
	int64 pause = until - pgf_clock_ms();

	return Max(pause, 0);
}

int64
pgf_quota_pause(const PgfServer *server)
{
	int64 asked = pgf_quota_asked_pause(server);
	int64 room = room_at(quota_of(server), server->calls_per_minute * USABLE_SHARE);
	int64 pause = room - pgf_clock_ms();

	return Max(pause, asked);
}

double
pgf_quota_strain(const PgfServer *server)
{
	const Quota *quota = quota_of(server);
	double share = 0;
	double excess;

	for (int age_s = 0; age_s < WINDOW_S; age_s++)
		share += (double) calls_at_age(quota, age_s) / server->calls_per_minute;
	excess = (share - AMPLE_SHARE) / (USABLE_SHARE - AMPLE_SHARE);
	return excess > 0 ? Min(excess * excess, 1) : 0;
}
