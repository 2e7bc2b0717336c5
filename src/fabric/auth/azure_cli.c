/*
 * azure_cli.c
 *	  Getting tokens from Azure CLI, after "az login" as PostgreSQL's operating system
 *	  user.
 */
#include "postgres.h"

#include <sys/wait.h>
#include <time.h>

#include "fabric/auth/identity.h"
#include "fabric/auth/request.h"
#include "pg/program.h"
#include "pg/text.h"

/* How every JWT begins. */
#define TOKEN_PREFIX "eyJ"

/*
 * Returns the line of standard error that explains the failure, or else the exit
 * status.  Standard output is never shown, because it may hold a token.
 */
static const char *
describe_failure(const PgfProgramResult *result)
{
	const char *marked = strstr(result->errors, "ERROR: ");
	const char *start = marked ? marked + strlen("ERROR: ") : pgf_trim(result->errors);
	const char *line = pnstrdup(start, strcspn(start, "\r\n"));

	if (line[0] != '\0' && strstr(line, TOKEN_PREFIX) == NULL)
		return pgf_readable(line);

	/*
	 * Avoid wait_result_to_str(): log monitors mistake its wording for a server crash.
	 */
	if (WIFSIGNALED(result->status))
		return psprintf("It ended on signal %d.", WTERMSIG(result->status));
	return psprintf("It ended with exit code %d.", WEXITSTATUS(result->status));
}

static bool
read_expiry(const PgfJson *answer, int64 *expires_on)
{
	const char *local_time = pgf_json_member_string(answer, "expiresOn");
	struct tm parts = {.tm_isdst = -1};

	if (pgf_json_int64(pgf_json_member(answer, "expires_on"), expires_on))
		return true;

	/*
	 * Older versions give only a local time, in the zone inherited from this process.
	 */
	if (local_time == NULL || strptime(local_time, "%Y-%m-%d %H:%M:%S", &parts) == NULL)
		return false;
	*expires_on = mktime(&parts);
	return true;
}

PgfGrant
pgf_azure_cli_token(const PgfServer *server, PgfAudience audience)
{
	const char *const command[] = {"az",
								   "account",
								   "get-access-token",
								   "--output",
								   "json",
								   "--resource",
								   pgf_audiences[audience].resource,
								   server->tenant_id ? "--tenant" : NULL,
								   server->tenant_id,
								   NULL};
	PgfProgramResult result = pgf_run_program(command, server->route.request_timeout_ms,
											  PGF_MAX_TOKEN_ANSWER_BYTES);
	const PgfJson *answer;
	int64 expires_on;

	if (result.status != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION),
				errmsg("Azure CLI gave no token for server \"%s\"", server->name),
				errdetail("%s", describe_failure(&result)),
				errhint("Run \"az login\" as the user that PostgreSQL runs as."));

	answer = pgf_json_if_valid(result.output);
	if (!read_expiry(answer, &expires_on))
		return (PgfGrant){0};
	return (PgfGrant){pgf_json_member_string(answer, "accessToken"),
					  pgf_seconds_until(expires_on)};
}
