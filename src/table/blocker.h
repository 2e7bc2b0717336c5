/*
 * blocker.h
 *	  Refusing work that could destroy files or versions that are still needed.
 *
 * A check collects its reasons with pgf_add_blocker().  The caller then shows the list,
 * or raises it with pgf_refuse().  Results are palloc'd.  Every function can throw, and
 * none needs a transaction.
 */
#ifndef PGF_BLOCKER_H
#define PGF_BLOCKER_H

#include "table/table.h"

/* A reason to refuse work, which force => true cannot override. */
typedef struct PgfBlocker
{
	int sqlstate;
	const char *cause; /* a lowercase clause */
	const char *hint;
} PgfBlocker;

extern List *pgf_add_blocker(List *blockers, int sqlstate, const char *cause,
							 const char *hint);

/*
 * Raises the first blocker as "cannot VERB table".  Does nothing if the list is empty.
 */
extern void pgf_refuse(const char *verb, const PgfTable *table, List *blockers);

/* Throws unless "force" is set and the role is a member of fabric_admin. */
extern void pgf_require_force(const char *verb, const PgfTable *table, Oid role,
							  bool force, const char *cause);

#endif
