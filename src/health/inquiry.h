/*
 * inquiry.h
 *	  Asking the SQL endpoint about the health of one table, or of many at once.
 */
#ifndef PGF_INQUIRY_H
#define PGF_INQUIRY_H

#include "health/health.h"

typedef struct PgfInquiry PgfInquiry;

/*
 * Announces a list of one server's PgfTable, about which the caller will ask in that
 * order, though it may skip some.  Sends nothing yet.  The inquiry and its connections
 * last as long as the current memory context.
 */
extern PgfInquiry *pgf_inquiry_begin(const List *tables);

/*
 * Returns false if the endpoint lacks the procedure.  With an inquiry, which may be
 * NULL, the questions that follow are sent ahead.  Can throw, and the inquiry then goes
 * on.
 */
extern bool pgf_ask_endpoint(const PgfTable *table, PgfInquiry *inquiry,
							 PgfHealth *health);

#endif
