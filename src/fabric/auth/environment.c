/*
 * environment.c
 *	  Signing in with credentials from the environment variables that Azure's SDKs read.
 */
#include "postgres.h"

#include "catalog/pg_user_mapping.h"
#include "nodes/makefuncs.h"

#include "fabric/auth/identity.h"
#include "fabric/server/options.h"
#include "pg/text.h"

static void
variable_error_context(void *variable)
{
	errcontext("environment variable %s", (const char *) variable);
}

/*
 * Validates and stores an environment variable as if it were the given user mapping
 * option.  Returns false if the variable is unset or blank.
 */
static bool
apply_variable(PgfServer *server, const char *variable, const char *option)
{
	char *value = getenv(variable);
	ErrorContextCallback context = {error_context_stack, variable_error_context,
									unconstify(char *, variable)};

	if (value == NULL || pgf_trim(value)[0] == '\0')
		return false;

	error_context_stack = &context;
	pgf_options_apply(
		list_make1(makeDefElem(pstrdup(option), (Node *) makeString(value), -1)),
		UserMappingRelationId, server);
	error_context_stack = context.previous;
	return true;
}

pg_noreturn static void
not_set(const PgfServer *server, const char *variables)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION),
			errmsg("server \"%s\" signs in from the environment, which lacks %s",
				   server->name, variables),
			errhint("Set it where PostgreSQL is started, and restart PostgreSQL."));
}

/* Fills a copy of the server from the environment, and signs in as an application. */
PgfGrant
pgf_environment_token(const PgfServer *server, PgfAudience audience)
{
	PgfServer *filled = palloc(sizeof(PgfServer));

	*filled = *server;
	if (!server->tenant_id && !apply_variable(filled, "AZURE_TENANT_ID", "tenant_id"))
		not_set(server, "AZURE_TENANT_ID");
	if (!server->client_id && !apply_variable(filled, "AZURE_CLIENT_ID", "client_id"))
		not_set(server, "AZURE_CLIENT_ID");

	if (!apply_variable(filled, "AZURE_CLIENT_SECRET", "client_secret") &&
		!apply_variable(filled, "AZURE_CLIENT_CERTIFICATE_PATH",
						"client_certificate_file") &&
		!apply_variable(filled, "AZURE_FEDERATED_TOKEN_FILE", "federated_token_file"))
		not_set(server, "AZURE_CLIENT_SECRET, AZURE_CLIENT_CERTIFICATE_PATH or "
						"AZURE_FEDERATED_TOKEN_FILE");

	filled->client_certificate_password = getenv("AZURE_CLIENT_CERTIFICATE_PASSWORD");
	return pgf_application_token(filled, audience);
}
