/*
 * managed_identity.c
 *	  Getting tokens for the managed identity of an Azure virtual machine or App
 *	  Service.
 */
#include "postgres.h"

#include "fabric/auth/identity.h"
#include "fabric/auth/request.h"
#include "fabric/server/options.h"
#include "pg/errors.h"
#include "pg/quote.h"
#include "pg/text.h"

/*
 * The token service is on this host or its hypervisor, so it connects at once.  Outside
 * Azure nothing answers, and a short timeout reports that quickly.
 */
#define CONNECT_TIMEOUT_MS 2000

char *pgf_managed_identity_url;

typedef struct Service
{
	const char *url;
	const char *api_version;
	const char *secret; /* App Service's, or NULL */
} Service;

bool
pgf_check_managed_identity_url(char **url, void **extra, GucSource source)
{
	const char *address = pgf_trim(*url);
	const char *host = strstr(address, "://");

	GUC_check_errhint("Give http://host[:port], with no user name or query.");
	return (pg_strncasecmp(address, "http://", strlen("http://")) == 0 ||
			pg_strncasecmp(address, "https://", strlen("https://")) == 0) &&
		   pgf_is_plain_address(host + strlen("://"));
}

/*
 * Chooses App Service's token service if its environment variables are set, and
 * otherwise the one at fabric.managed_identity_url.
 */
static Service
find_service(void)
{
	const char *endpoint = getenv("IDENTITY_ENDPOINT");
	const char *secret = getenv("IDENTITY_HEADER");
	const char *address = pgf_strip_end(pgf_trim(pgf_managed_identity_url), "/");

	if (endpoint != NULL && secret != NULL && pgf_is_printable_word(pgf_trim(secret)))
		return (Service){pgf_trim(endpoint), "2019-08-01", pgf_trim(secret)};

	return (Service){psprintf("%s/metadata/identity/oauth2/token", address),
					 "2018-02-01"};
}

static const char *
describe_refusal(const Service *service, const PgfHttpRequest *request)
{
	const PgfJson *answer = pgf_answer_json(request);
	const char *words = pgf_json_member_string(
		answer, service->secret ? "message" : "error_description");

	if (words == NULL || (service->secret && strstr(words, service->secret) != NULL))
		return psprintf("HTTP %d.", request->status);
	return psprintf("HTTP %d: %s", request->status, pgf_readable(words));
}

pg_noreturn static void
request_failed(const PgfServer *server, const Service *service,
			   const PgfHttpRequest *request)
{
	int status = request->status;

	/* A virtual machine's service answers 404 and 410 while it is being updated. */
	bool is_transient = pgf_http_status_is_transient(status) || status == 404 ||
						status == 410 || status == 429;

	if (request->outcome != PGF_HTTP_ANSWERED)
		ereport(ERROR, errcode(PGF_ERRCODE_UNREACHABLE),
				errmsg("could not reach the managed identity service for server \"%s\"",
					   server->name),
				errdetail("%s: %s.", pgf_readable(service->url),
						  pgf_readable(request->problem)),
				errhint("A managed identity works only on a host in Azure. There, "
						"check %s.",
						service->secret ? "the variable IDENTITY_ENDPOINT"
										: "the setting fabric.managed_identity_url"));
	ereport(ERROR,
			errcode(is_transient ? PGF_ERRCODE_INTERRUPTED
								 : ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION),
			errmsg("the managed identity service gave no token for server \"%s\"",
				   server->name),
			errdetail("%s", describe_refusal(service, request)),
			errhint("%s a managed identity to this host. For a user-assigned one, give "
					"its client_id in the user mapping.",
					is_transient ? "Try again. If it lasts, assign" : "Assign"));
}

PgfGrant
pgf_managed_identity_token(const PgfServer *server, PgfAudience audience)
{
	Service service = find_service();
	const char *headers[] = {
		"Metadata: true",
		service.secret ? psprintf("X-IDENTITY-HEADER: %s", service.secret) : NULL,
		NULL};
	PgfRoute route = server->route;
	PgfHttpRequest *request = pgf_request(
		server, "GET",
		psprintf("%s?api-version=%s&resource=%s%s%s", service.url, service.api_version,
				 pgf_url_component(pgf_audiences[audience].resource),
				 server->client_id ? "&client_id=" : "",
				 server->client_id ? pgf_url_component(server->client_id) : ""));
	const PgfJson *answer;
	int64 expires_on;

	route.connect_timeout_ms = Min(route.connect_timeout_ms, CONNECT_TIMEOUT_MS);
	request->route = &route;
	request->is_local = true;
	request->headers = headers;
	request->max_bytes = PGF_MAX_TOKEN_ANSWER_BYTES;
	pgf_http_perform(request, 1);
	if (!pgf_request_succeeded(request))
		request_failed(server, &service, request);

	/* The service caches tokens, so use the absolute expiry time, not the lifetime. */
	answer = pgf_answer_json(request);
	if (!pgf_json_int64(pgf_json_member(answer, "expires_on"), &expires_on))
		return (PgfGrant){0};
	return (PgfGrant){pgf_json_member_string(answer, "access_token"),
					  pgf_seconds_until(expires_on)};
}
