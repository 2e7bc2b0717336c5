/*
 * application.c
 *	  Signing in to Microsoft Entra as an application: the client credentials grant.
 */
#include "postgres.h"

#include "fabric/auth/identity.h"
#include "fabric/auth/request.h"
#include "fabric/server/credential_file.h"
#include "pg/quote.h"
#include "pg/text.h"

#define SECRET_FIELD "client_secret"
#define ASSERTION_FIELD                                                                \
	"client_assertion_type="                                                           \
	"urn%3Aietf%3Aparams%3Aoauth%3Aclient-assertion-type%3Ajwt-bearer"                 \
	"&client_assertion"

/* The credential that proves the application's identity to Entra. */
typedef struct Credential
{
	const char *field; /* form fields, up to the last "=" */
	const char *secret;
	const char *hint; /* for the error, if Entra refuses */
} Credential;

/*
 * Reads the credential that the user mapping names.  "url" is the token endpoint, to
 * which a certificate's assertion is bound.
 */
static Credential
load_credential(const PgfServer *server, const char *url)
{
	if (server->client_certificate_file != NULL)
		return (Credential){
			ASSERTION_FIELD, pgf_certificate_assertion(server, url),
			"See that the certificate is uploaded to the application and "
			"has not expired, and that this host's clock is right."};
	if (server->federated_token_file != NULL)
		return (Credential){
			ASSERTION_FIELD,
			pgf_read_credential_word("federated_token_file",
									 server->federated_token_file, "token"),
			"See that the application has a federated credential for the "
			"token's issuer and subject, and that the file is renewed."};
	return (Credential){SECRET_FIELD,
						server->client_secret
							? server->client_secret
							: pgf_read_credential_word("client_secret_file",
													   server->client_secret_file,
													   "secret"),
						"Use the secret's value, not its id, and see that it has not "
						"expired."};
}

/* Raises Entra's refusal as an error, leaving out any text that may hold a secret. */
pg_noreturn static void
sign_in_refused(const PgfServer *server, int status, const PgfJson *answer,
				const Credential *credential)
{
	const char *description = pgf_json_member_string(answer, "error_description");

	/*
	 * Entra's message quotes the client id, which is the secret if the user swapped the
	 * two options.
	 */
	if (description == NULL || strstr(description, credential->secret) != NULL)
		description = pgf_json_member_string(answer, "error");
	else if (strstr(description, "AADSTS700016") != NULL)
		description =
			"AADSTS700016: the tenant has no application with this client_id.";

	ereport(
		ERROR, errcode(ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION),
		errmsg("Microsoft Entra refused the credentials of server \"%s\"",
			   server->name),
		errdetail("HTTP %d: %s", status,
				  pgf_readable(pnstrdup(description, strcspn(description, "\r\n")))),
		errhint("Check tenant_id and client_id. %s", credential->hint));
}

PgfGrant
pgf_application_token(const PgfServer *server, PgfAudience audience)
{
	const char *url =
		psprintf("%s/%s/oauth2/v2.0/token", server->authority_url, server->tenant_id);
	Credential credential = load_credential(server, url);
	PgfHttpRequest *request = pgf_request(server, "POST", url);
	const PgfJson *answer;
	PgfGrant grant = {0};

	request->max_bytes = PGF_MAX_TOKEN_ANSWER_BYTES;
	request->body = psprintf(
		"grant_type=client_credentials&client_id=%s&%s=%s&scope=%s",
		pgf_url_component(server->client_id), credential.field,
		pgf_url_component(credential.secret),
		pgf_url_component(psprintf("%s/.default", pgf_audiences[audience].resource)));
	pgf_http_perform(request, 1);

	answer = pgf_answer_json(request);
	if ((request->status == 400 || request->status == 401) &&
		pgf_json_member_string(answer, "error") != NULL)
		sign_in_refused(server, request->status, answer, &credential);
	if (!pgf_request_succeeded(request))
		pgf_request_failed(server, audience, request, "sign in to Microsoft Entra");

	if (pgf_json_int64(pgf_json_member(answer, "expires_in"), &grant.lifetime_s))
		grant.token = pgf_json_member_string(answer, "access_token");
	return grant;
}
