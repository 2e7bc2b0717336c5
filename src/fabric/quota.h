/*
 * quota.h
 *	  How much this process has lately asked of Fabric's API, and when it may ask again.
 *
 * Fabric counts calls by identity, whichever server and mapping they come through.
 * Nothing here waits or uses the network.
 */
#ifndef PGF_QUOTA_H
#define PGF_QUOTA_H

#include "fabric/server.h"

/* Counts a request that was performed, and notes any pause that its answer asks for. */
extern void pgf_quota_charge(const PgfServer *server, const PgfHttpRequest *request);

/* Milliseconds until work that can wait should call again; 0 if it may now. */
extern int64 pgf_quota_pause(const PgfServer *server);

/* The same, but only as far as Fabric has asked for a pause. */
extern int64 pgf_quota_asked_pause(const PgfServer *server);

/* 0 while the quota is ample, rising to 1 as it runs out.  For spacing polls out. */
extern double pgf_quota_strain(const PgfServer *server);

#endif
