/*
 * quota.c
 *	  Counting this process's calls to Fabric's API, to stay within the rate limit.
 */
#include "postgres.h"

#include "fabric/auth/request.h"
#include "fabric/rest/quota.h"
#include "pg/wait.h"

#define DEFAULT_PAUSE_S 60

/* A whole minute, and the second that is under way. */
#define WINDOW_S 61

/*
 * Shares of calls_per_minute.  Work pauses at USABLE_SHARE, which leaves room for a
 * step already begun and for other processes with the same identity.  Polling slows
 * down from AMPLE_SHARE.
 */
#define USABLE_SHARE 0.9
#define AMPLE_SHARE 0.5

typedef struct Quota
{
	char identity[NAMEDATALEN];
	int64 quiet_until; /* by pgf_clock_ms() */
	int64 newest_s;
	int calls[WINDOW_S]; /* a ring, with a count for each second */
} Quota;

/*
 * Names the identity that Fabric counts calls against, from the options alone.  A token
 * from access_token could claim any identity, so it is counted by user mapping.
 */
static const char *
identity_of(const PgfServer *server)
{
	if (server->auth == PGF_AUTH_GIVEN_TOKEN)
		return psprintf("mapping %u", server->mapping_oid);
	return server->client_id ? server->client_id : pgf_identity_name(server);
}

/* Returns the identity's counters, after clearing the seconds that have expired. */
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

/*
 * Returns the end of the pause for a full capacity.  This is kept for each server,
 * since the identity's other workspaces may be on other capacities.
 */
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

/* Returns the time at which the last minute's calls fall below the limit, or 0. */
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
pgf_quota_retry_after(const PgfServer *server)
{
	int64 until = Max(quota_of(server)->quiet_until, *capacity_full_until(server));
	int64 pause = until - pgf_clock_ms();

	return Max(pause, 0);
}

int64
pgf_quota_pause(const PgfServer *server)
{
	int64 asked = pgf_quota_retry_after(server);
	int64 room = room_at(quota_of(server), server->calls_per_minute * USABLE_SHARE);
	int64 pause = room - pgf_clock_ms();

	return Max(pause, asked);
}

double
pgf_quota_pressure(const PgfServer *server)
{
	const Quota *quota = quota_of(server);
	double share = 0;
	double excess;

	for (int age_s = 0; age_s < WINDOW_S; age_s++)
		share += (double) calls_at_age(quota, age_s) / server->calls_per_minute;
	excess = (share - AMPLE_SHARE) / (USABLE_SHARE - AMPLE_SHARE);
	return excess > 0 ? Min(excess * excess, 1) : 0;
}
