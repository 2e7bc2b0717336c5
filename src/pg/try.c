/*
 * try.c
 *	  Catching pg_fabric's own errors without a subtransaction.
 */
#include "postgres.h"

#include "pg/try.h"

ErrorData *
pgf_try(void (*step)(void *), void *argument)
{
	MemoryContext context = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		step(argument);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		if (!pgf_error_is_ours(error))
			PG_RE_THROW();
		FlushErrorState();
	}
	PG_END_TRY();
	return error;
}
