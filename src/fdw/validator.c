/*
 * validator.c
 *	  fabric_fdw's option validator.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "catalog/pg_attribute.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_user_mapping.h"

#include "fabric/server/options.h"

PG_FUNCTION_INFO_V1(pgf_fdw_validator);

/*
 * Keeps a failed user mapping statement out of the server log, since the statement may
 * hold a secret.
 */
static void
hide_mapping_statement(void *catalog)
{
	if (*(Oid *) catalog == UserMappingRelationId)
		errhidestmt(true);
}

Datum
pgf_fdw_validator(PG_FUNCTION_ARGS)
{
	List *options = untransformRelOptions(PG_GETARG_DATUM(0));
	Oid catalog = PG_GETARG_OID(1);
	ErrorContextCallback context = {error_context_stack, hide_mapping_statement,
									&catalog};

	error_context_stack = &context;
	if (catalog == ForeignTableRelationId || catalog == AttributeRelationId)
		pgf_table_options(options, catalog);
	else
		pgf_options_validate(options, catalog);
	error_context_stack = context.previous;
	PG_RETURN_VOID();
}
