/*
 * refresh.c
 *	  Fabric's refreshMetadata call.
 */
#include "postgres.h"

#include "fabric/rest/discovery.h"
#include "fabric/rest/quota.h"
#include "fabric/rest/refresh.h"
#include "fabric/rest/rest.h"
#include "pg/try.h"

/*
 * Fabric may not answer until the refresh is done, so wait only this long.  Other jobs
 * are waiting for the worker.
 */
#define REFRESH_TIMEOUT_MS 2000

/* Requests the refresh, unless there is no endpoint or the rate limit is near. */
static void
request_refresh(void *server)
{
	const PgfLakehouse *lakehouse = pgf_lakehouse(server);

	if (lakehouse->sql_endpoint_id[0] == '\0' || pgf_quota_pause(server) > 0)
		return;
	pgf_rest(server,
			 (PgfRestCall){
				 .purpose = "refresh the SQL endpoint's metadata",
				 .method = "POST",
				 .path = psprintf("/v1/workspaces/%s/sqlEndpoints/%s/refreshMetadata",
								  lakehouse->workspace_id, lakehouse->sql_endpoint_id),
				 .body = "{}",
				 .at_most_once = true});
}

void
pgf_refresh_endpoint(const PgfServer *server)
{
	PgfServer *with_short_timeouts = palloc(sizeof(PgfServer));
	const ErrorData *error;

	if (server->folder != NULL)
		return;
	*with_short_timeouts = *server;
	with_short_timeouts->route.connect_timeout_ms =
		Min(server->route.connect_timeout_ms, REFRESH_TIMEOUT_MS);
	with_short_timeouts->route.request_timeout_ms = REFRESH_TIMEOUT_MS;
	with_short_timeouts->route.retry_timeout_ms = 0;
	error = pgf_try(request_refresh, with_short_timeouts);
	if (error != NULL && error->sqlerrcode != PGF_ERRCODE_ANSWER_LOST)
		ereport(LOG, errmsg_internal("%s", pgf_error_text(error)));
}
