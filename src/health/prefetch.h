/*
 * prefetch.h
 *	  Asking the SQL endpoint about the health of one table, or of many at once.
 */
#ifndef PGF_HEALTH_PREFETCH_H
#define PGF_HEALTH_PREFETCH_H

#include "health/health.h"

typedef struct PgfHealthPrefetch PgfHealthPrefetch;

/*
 * Announces a list of one server's PgfTable, about which the caller will ask in that
 * order, though it may skip some.  Sends nothing yet.  The prefetch and its connections
 * last as long as the current memory context.
 */
extern PgfHealthPrefetch *pgf_health_prefetch_begin(const List *tables);

/*
 * Returns false if the endpoint lacks the procedure.  With a prefetch, which may be
 * NULL, the questions that follow are sent ahead.  Can throw, and the prefetch then
 * goes on.
 */
extern bool pgf_ask_endpoint(const PgfTable *table, PgfHealthPrefetch *prefetch,
							 PgfHealth *health);

#endif
