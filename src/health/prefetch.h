/*
 * prefetch.h
 *	  Asking the SQL endpoint about the health of one table, or of many at once.
 *
 * For one table, call pgf_ask_endpoint() without a prefetch.  For many, first pass them
 * to pgf_health_prefetch_begin(), so that the endpoint works on the next tables while
 * the caller reads one answer.
 */
#ifndef PGF_HEALTH_PREFETCH_H
#define PGF_HEALTH_PREFETCH_H

#include "health/health.h"

typedef struct PgfHealthPrefetch PgfHealthPrefetch;

/*
 * Takes a list of PgfTable, all of one server.  The caller must ask about them in that
 * order, but may skip some.  Sends nothing yet.  The prefetch and its connections last
 * as long as the current memory context.
 */
extern PgfHealthPrefetch *pgf_health_prefetch_begin(const List *tables);

/*
 * Gets one table's health, and returns false if the endpoint lacks the health
 * procedure.  Can throw; the prefetch remains usable for the next table.
 */
extern bool pgf_ask_endpoint(const PgfTable *table, PgfHealthPrefetch *prefetch,
							 PgfHealth *health);

#endif
