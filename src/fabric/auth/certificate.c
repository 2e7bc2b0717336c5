/*
 * certificate.c
 *	  Signing the JWT that an application with a certificate sends in place of a secret.
 *
 * OpenSSL's objects are freed with the current memory context.  OpenSSL's error queue
 * is shared with the client's TLS connection, so we leave the queue empty.
 */
#include "postgres.h"

#include <time.h>

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>

#include "utils/fmgrprotos.h"

#include "fabric/auth/identity.h"
#include "fabric/server/credential_file.h"
#include "pg/errors.h"
#include "pg/quote.h"

#define OPTION "client_certificate_file"
#define ASSERTION_LIFETIME_S 600

typedef struct Signer
{
	const char *password; /* or NULL */
	bool is_encrypted;
	EVP_PKEY *key;
	X509 *certificate; /* the one that matches the key */
} Signer;

static void
release_signer(void *argument)
{
	Signer *signer = argument;

	EVP_PKEY_free(signer->key);
	X509_free(signer->certificate);
}

/* OpenSSL's password callback.  Without it, OpenSSL would prompt on the terminal. */
static int
supply_password(char *buffer, int size, int is_writing, void *argument)
{
	Signer *signer = argument;

	signer->is_encrypted = true;
	if (signer->password == NULL || strlen(signer->password) >= (size_t) size)
		return -1;
	return (int) strlcpy(buffer, signer->password, size);
}

/*
 * Reads the private key and its certificate.  The file may hold a whole chain, in any
 * order.
 */
static void
read_pem(Signer *signer, BIO *file)
{
	signer->key = PEM_read_bio_PrivateKey(file, NULL, supply_password, signer);
	if (signer->key == NULL || BIO_reset(file) != 1)
		return;

	while ((signer->certificate =
				PEM_read_bio_X509(file, NULL, supply_password, signer)) != NULL &&
		   X509_check_private_key(signer->certificate, signer->key) != 1)
		X509_free(signer->certificate);
}

static void
read_pkcs12(Signer *signer, BIO *file)
{
	PKCS12 *archive = d2i_PKCS12_bio(file, NULL);

	signer->is_encrypted =
		archive != NULL && !PKCS12_parse(archive, signer->password, &signer->key,
										 &signer->certificate, NULL);
	PKCS12_free(archive);
}

pg_noreturn static void
unusable(const PgfServer *server, const char *problem, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_CONFIG_FILE_ERROR),
			errmsg("%s \"%s\" %s", OPTION, server->client_certificate_file, problem),
			errhint("%s", hint));
}

/* Loads the key and certificate from a PEM or PKCS #12 file, or throws. */
static const Signer *
load_signer(const PgfServer *server)
{
	size_t size;
	const char *bytes =
		pgf_read_credential(OPTION, server->client_certificate_file, &size);
	Signer *signer = palloc0(sizeof(Signer));
	BIO *file;

	pgf_release_with_context(release_signer, signer);
	signer->password = server->client_certificate_password;
	if ((file = BIO_new_mem_buf(bytes, (int) size)) == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	if (strstr(bytes, "-----BEGIN") != NULL)
		read_pem(signer, file);
	else
		read_pkcs12(signer, file);
	BIO_free(file);
	ERR_clear_error();

	if (signer->key == NULL && signer->is_encrypted)
		unusable(server, "is encrypted, and could not be decrypted",
				 "Save it without a password, with \"openssl pkey\" or \"openssl "
				 "pkcs12 -noenc\", where only PostgreSQL's user can read it.");
	if (signer->key == NULL)
		unusable(server, "holds no private key",
				 "Put the key and its certificate in one file, as PKCS #12 or "
				 "as " PGF_PEM_FORM ".");
	if (signer->certificate == NULL)
		unusable(server, "holds no certificate for its private key",
				 "Add the certificate that was uploaded to the application.");
	if (EVP_PKEY_base_id(signer->key) != EVP_PKEY_RSA)
		unusable(server, "holds a key that is not RSA",
				 "Make a certificate with an RSA key of 2,048 bits or more.");
	return signer;
}

static char *
base64url(const void *bytes, size_t size)
{
	char *text = palloc((size + 2) / 3 * 4 + 1);

	EVP_EncodeBlock((unsigned char *) text, bytes, (int) size);
	text[strcspn(text, "=")] = '\0';
	for (char *c = text; *c; c++)
		*c = (char) (*c == '+' ? '-' : *c == '/' ? '_' : *c);
	return text;
}

pg_noreturn static void
signing_failed(const PgfServer *server)
{
	const char *reason = ERR_reason_error_string(ERR_get_error());

	ERR_clear_error();
	unusable(server, psprintf("could not sign: %s", reason ? reason : "unknown error"),
			 "Check that the key has 2,048 bits or more.");
}

/* Builds the JWT's header, which identifies the certificate by its thumbprint. */
static char *
encode_header(const PgfServer *server, const Signer *signer)
{
	unsigned char digest[EVP_MAX_MD_SIZE];
	unsigned int size;
	const char *header;

	if (!X509_digest(signer->certificate, EVP_sha256(), digest, &size))
		signing_failed(server);
	header = psprintf("{\"alg\":\"PS256\",\"typ\":\"JWT\",\"x5t#S256\":\"%s\"}",
					  base64url(digest, size));
	return base64url(header, strlen(header));
}

static char *
encode_claims(const PgfServer *server, const char *url)
{
	const char *client = pgf_json_literal(server->client_id);
	const char *id = DatumGetCString(
		DirectFunctionCall1(uuid_out, DirectFunctionCall1(gen_random_uuid, (Datum) 0)));
	long long now = time(NULL);
	const char *claims = psprintf("{\"aud\":%s,\"iss\":%s,\"sub\":%s,\"jti\":\"%s\","
								  "\"iat\":%lld,\"nbf\":%lld,\"exp\":%lld}",
								  pgf_json_literal(url), client, client, id, now, now,
								  now + ASSERTION_LIFETIME_S);

	return base64url(claims, strlen(claims));
}

/* Signs the text with PS256: RSA-PSS with SHA-256, and a salt as long as the digest. */
static char *
sign(const PgfServer *server, const Signer *signer, const char *text)
{
	size_t size = EVP_PKEY_size(signer->key);
	unsigned char *signature = palloc(size);
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	EVP_PKEY_CTX *scheme;
	bool is_signed =
		context != NULL &&
		EVP_DigestSignInit(context, &scheme, EVP_sha256(), NULL, signer->key) > 0 &&
		EVP_PKEY_CTX_set_rsa_padding(scheme, RSA_PKCS1_PSS_PADDING) > 0 &&
		EVP_PKEY_CTX_set_rsa_pss_saltlen(scheme, RSA_PSS_SALTLEN_DIGEST) > 0 &&
		EVP_DigestSign(context, signature, &size, (const unsigned char *) text,
					   strlen(text)) > 0;

	EVP_MD_CTX_free(context);
	if (!is_signed)
		signing_failed(server);
	return base64url(signature, size);
}

const char *
pgf_certificate_assertion(const PgfServer *server, const char *url)
{
	const Signer *signer = load_signer(server);
	const char *text =
		psprintf("%s.%s", encode_header(server, signer), encode_claims(server, url));

	return psprintf("%s.%s", text, sign(server, signer, text));
}
