/*
 * rest.c
 *	  Calls to Fabric's REST API.
 */
#include "postgres.h"

#include "fabric/rest/quota.h"
#include "fabric/rest/rest.h"
#include "pg/errors.h"
#include "pg/quote.h"
#include "pg/text.h"

#define MAX_PAGES 1000

bool
pgf_capacity_was_full(const char *cause)
{
	return strstr(cause, "TooManyRequestsForCapacity") || strstr(cause, "code 430");
}

PgfRestAnswer
pgf_rest(const PgfServer *server, PgfRestCall call)
{
	static const char *const headers[] = {"Content-Type: application/json",
										  "Accept: application/json", NULL};
	PgfHttpRequest *request =
		pgf_request(server, call.method, psprintf("%s%s", server->api_url, call.path));
	const PgfJson *json;

	request->headers = headers;
	request->body = call.body ? pgf_to_utf8(call.body) : NULL;
	request->at_most_once = call.at_most_once;

	/*
	 * Retry once with a new token after a 401, since a token can be revoked early.
	 * That is safe for any request, because a 401 means that nothing was done.
	 */
	for (int attempt = 0; attempt < 2; attempt++)
	{
		request->bearer = pgf_token(server, PGF_AUDIENCE_FABRIC).value;
		pgf_http_perform(request, 1);
		pgf_quota_charge(server, request);
		if (request->status != 401)
			break;
		pgf_token_forget(server, PGF_AUDIENCE_FABRIC);
	}

	if (call.missing_ok && request->outcome == PGF_HTTP_ANSWERED &&
		request->status == 404)
		return (PgfRestAnswer){.status = 404, .http = request};
	if (!pgf_request_succeeded(request))
		pgf_request_failed(server, PGF_AUDIENCE_FABRIC, request, call.purpose);

	json = pgf_answer_json(request);
	if (json == NULL && strcmp(call.method, "GET") == 0)
		pgf_unexpected_answer(server, call.purpose, false);
	return (PgfRestAnswer){request->status, json, request};
}

void
pgf_unexpected_answer(const PgfServer *server, const char *purpose, bool may_have_acted)
{
	ereport(ERROR,
			errcode(may_have_acted ? PGF_ERRCODE_ANSWER_LOST : PGF_ERRCODE_INTERRUPTED),
			errmsg("could not %s for server \"%s\": the answer is not Fabric's",
				   purpose, server->name),
			errhint("Try again, and check the server options api_url and proxy."));
}

const PgfJson *
pgf_rest_get(const PgfServer *server, const char *purpose, const char *path)
{
	return pgf_rest(server, (PgfRestCall){purpose, "GET", path}).json;
}

List *
pgf_rest_list(const PgfServer *server, const char *purpose, const char *path)
{
	List *items = NIL;
	const char *page_path = path;

	for (int pages = 0; pages < MAX_PAGES; pages++)
	{
		const PgfJson *page = pgf_rest_get(server, purpose, page_path);
		const PgfJson *values = pgf_json_member(page, "value");
		const char *token = pgf_json_member_string(page, "continuationToken");

		if (!pgf_json_is_array(values))
			pgf_unexpected_answer(server, purpose, false);
		for (size_t i = 0; i < pgf_json_length(values); i++)
			items = lappend(items, unconstify(PgfJson *, pgf_json_element(values, i)));
		if (token == NULL || token[0] == '\0')
			return items;

		/*
		 * Build the next URL from the token, and ignore continuationUri.  An answer
		 * must never choose the host that receives our access token.
		 */
		page_path =
			psprintf("%s%ccontinuationToken=%s", path, strchr(path, '?') ? '&' : '?',
					 pgf_url_component(pgf_from_utf8(token)));
	}
	ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("could not %s for server \"%s\": the listing has over %d pages",
				   purpose, server->name, MAX_PAGES),
			errhint("Give the server's workspace and lakehouse as GUIDs."));
}
