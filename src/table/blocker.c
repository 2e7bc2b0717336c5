/*
 * blocker.c
 *	  Refusing work that could cost a table files or versions that are needed.
 */
#include "postgres.h"

#include "utils/acl.h"

#include "pg/store.h"
#include "table/blocker.h"

List *
pgf_add_blocker(List *blockers, int sqlstate, const char *cause, const char *hint)
{
	PgfBlocker *blocker = palloc(sizeof(PgfBlocker));

	*blocker = (PgfBlocker){sqlstate, cause, hint};
	return lappend(blockers, blocker);
}

void
pgf_refuse(const char *verb, const PgfTable *table, List *blockers)
{
	const PgfBlocker *first = blockers != NIL ? linitial(blockers) : NULL;

	if (first != NULL)
		ereport(ERROR, errcode(first->sqlstate),
				errmsg("cannot %s table \"%s\": %s", verb, table->label, first->cause),
				list_length(blockers) > 1
					? errdetail("There are %d blockers, which fabric.vacuum_summary() "
								"lists.",
								list_length(blockers))
					: 0,
				errhint("%s", first->hint));
}

void
pgf_require_force(const char *verb, const PgfTable *table, Oid role, bool force,
				  const char *cause)
{
	bool began = pgf_transaction_begin();
	bool is_admin = has_privs_of_role(role, get_role_oid("fabric_admin", false));

	pgf_transaction_end(began);
	if (!force || !is_admin)
		ereport(ERROR,
				errcode(force ? ERRCODE_INSUFFICIENT_PRIVILEGE
							  : ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot %s table \"%s\" without %s: %s", verb, table->label,
					   force ? "the role fabric_admin" : "force", cause),
				errdetail("Time travel, slow readers and writes in progress can lose "
						  "files that they need."),
				errhint("If nothing needs them, a member of fabric_admin can pass "
						"force => true."));
}
