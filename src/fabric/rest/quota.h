/*
 * quota.h
 *	  Counting calls to Fabric's API, to stay within the rate limit.
 *
 * pgf_rest() counts every request with pgf_quota_charge().  Background work checks
 * pgf_quota_pause() before it starts a call.  Fabric counts calls by identity,
 * whichever server and user mapping they come through, and so do we.
 *
 * A process counts by itself until it calls pgf_quota_share(), as a runner and its job
 * workers do.  Nothing here waits or uses the network.
 */
#ifndef PGF_QUOTA_H
#define PGF_QUOTA_H

#include "storage/spin.h"

#include "fabric/server/server.h"

/* A whole minute, and the second that is under way. */
#define PGF_QUOTA_WINDOW_S 61

/* The fields of these two are private to quota.c. */
typedef struct PgfQuota
{
	uint64 key;
	int64 quiet_until; /* by pgf_clock_ms() */
	int64 newest_s;
	int calls[PGF_QUOTA_WINDOW_S]; /* a ring, with a count for each second */
} PgfQuota;

typedef struct PgfQuotas
{
	slock_t mutex;
	PgfQuota entries[128];
} PgfQuotas;

/* Prepares counters in shared memory, and has this process use those from now on. */
extern void pgf_quota_init(PgfQuotas *memory);
extern void pgf_quota_share(PgfQuotas *memory);

/* Counts a request that was performed, and notes any pause that its answer asks for. */
extern void pgf_quota_charge(const PgfServer *server, const PgfHttpRequest *request);

/* Milliseconds until work that can wait should call again; 0 if it may now. */
extern int64 pgf_quota_pause(const PgfServer *server);

/* Like pgf_quota_pause(), but counts only a pause that Fabric asked for. */
extern int64 pgf_quota_retry_after(const PgfServer *server);

/* 0 while the quota is ample, rising to 1 as it runs out.  For spacing polls out. */
extern double pgf_quota_pressure(const PgfServer *server);

#endif
