/*
 * blocker.h
 *	  Refusing work that could cost a table files or versions that are needed.
 *
 * Results are palloc'd.  Everything can throw, and needs no transaction.
 */
#ifndef PGF_BLOCKER_H
#define PGF_BLOCKER_H

#include "table/table.h"

/* Something that force does not lift. */
typedef struct PgfBlocker
{
	int sqlstate;
	const char *cause; /* a lowercase clause */
	const char *hint;
} PgfBlocker;

extern List *pgf_add_blocker(List *blockers, int sqlstate, const char *cause,
							 const char *hint);

/* Raises the first, if there is any, as "cannot VERB table". */
extern void pgf_refuse(const char *verb, const PgfTable *table, List *blockers);

/* Raises an error unless force is given, and the role may give it. */
extern void pgf_require_force(const char *verb, const PgfTable *table, Oid role,
							  bool force, const char *cause);

#endif
