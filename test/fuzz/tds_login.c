/*
 * tds_login.c
 *	  libFuzzer target: whatever a server sends during a login, the parsers stay inside
 *	  it, and accept only what is safe to act on.  So does the editor of later replies.
 */
#include <stdlib.h>
#include <string.h>

#include "net/tds/tds_message.h"
#include "net/tds/tds_retype.h"

extern int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void
require(bool condition)
{
	if (!condition)
		abort();
}

/* FreeTDS must be told exactly what the server said. */
static void
check_session(const PgfTdsSession *session)
{
	static PgfTdsMessage greeting;
	PgfTdsLoginReply again;

	require(session->packet_size >= 512 &&
			session->packet_size <= PGF_TDS_MAX_PACKET_SIZE);
	pgf_tds_build_stub_reply(&greeting, PGF_TDS_LOGIN, session);
	pgf_tds_parse_login_reply(greeting.data, greeting.size, &again);
	require(again.verdict == PGF_TDS_VERDICT_ACCEPTED &&
			again.session.packet_size == session->packet_size &&
			again.session.has_collation == session->has_collation);
	if (session->has_collation)
		require(memcmp(again.session.collation, session->collation,
					   sizeof(session->collation)) == 0);
}

/* The host goes into a URL, and the server name into the next login. */
static void
check_redirect(const PgfTdsAddress *address)
{
	static PgfTdsMessage login;

	require(address->port > 0 && address->port <= UINT16_MAX);
	require(address->host[0] != '\0' &&
			strpbrk(address->host, "/\\@:?#%[ \r\n") == NULL);
	pgf_tds_build_login(&login,
						&(PgfTdsLoginRequest){.server_name = address->server_name,
											  .database = "lakehouse",
											  .application = "fuzz"});
	require(!login.failed);
}

static void
check_retyping(const uint8_t *data, size_t size)
{
	uint8_t *copy = malloc(size);
	size_t new_size;

	require(copy != NULL);
	new_size = pgf_tds_retype_utf8(memcpy(copy, data, size), size);
	require(new_size <= size);
	require(new_size < size || memcmp(copy, data, size) == 0);
	free(copy);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	PgfTdsHeader header;
	PgfTdsPreloginReply prelogin;
	PgfTdsLoginReply reply;

	if (size >= PGF_TDS_HEADER_SIZE && pgf_tds_read_header(data, &header))
		require(header.length >= PGF_TDS_HEADER_SIZE);
	pgf_tds_parse_prelogin_reply(data, size, &prelogin);
	check_retyping(data, size);

	pgf_tds_parse_login_reply(data, size, &reply);
	if (reply.verdict == PGF_TDS_VERDICT_ACCEPTED)
		check_session(&reply.session);
	else if (reply.verdict == PGF_TDS_VERDICT_REDIRECTED)
		check_redirect(&reply.redirect);
	else if (reply.verdict == PGF_TDS_VERDICT_REFUSED)
		require(strlen(reply.error_text) < sizeof(reply.error_text));
	return 0;
}
