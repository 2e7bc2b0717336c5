/*
 * tds_login.c
 *	  Logging in to a TDS 7.4 server with an Entra token.
 *
 * Each host, first Fabric's gateway and then the node to which it redirects, gets the
 * same exchange:
 *
 *		PRELOGIN	in the clear, to agree on encryption
 *		TLS			the handshake's records travel inside PRELOGIN packets
 *		LOGIN7		from here on, packets travel inside TLS records
 *		the token	only if this host asks for it
 *
 * The socket never blocks, so every wait is on the latch.
 */
#include "postgres.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "miscadmin.h"

#include "common/errors.h"
#include "common/wait.h"
#include "net/tds_login.h"

#define MAX_REDIRECTS 5

/* Azure's load balancers drop a connection that is idle for four minutes. */
#define KEEPALIVE_IDLE_S 30
#define KEEPALIVE_INTERVAL_S 10
#define DEAD_PEER_MS 60000

/* The state of one login, across all of its redirects. */
typedef struct Dialogue
{
	const PgfTdsLogin *login;
	PgfTdsAddress *address;
	PgfTdsStream *stream;
	PgfTdsError *error;
	int64 deadline;
	SSL_CTX *tls_context;
	bool encrypted; /* has this host's handshake finished? */
	uint8 trace_id[PGF_TDS_TRACE_ID_SIZE];
	PgfTdsMessage message; /* the message being sent or received */
} Dialogue;

/* Returns the reason for OpenSSL's error, and clears its error queue. */
static const char *
tls_problem(void)
{
	unsigned long code = ERR_peek_error();
	const char *reason = ERR_GET_LIB(code) == ERR_LIB_SYS
							 ? strerror(ERR_GET_REASON(code))
							 : ERR_reason_error_string(code);

	/* The backend's TLS connection to its client shares this queue. */
	ERR_clear_error();
	return reason ? reason : "no reason was given";
}

/*
 * Tries to move bytes once.  Returns how many moved; if none did, "wait_for" has the
 * socket event to await, or 0 if the connection is lost.
 */
static size_t
try_transfer(Dialogue *dialogue, uint8 *bytes, size_t size, int direction,
			 int *wait_for)
{
	PgfTdsStream *stream = dialogue->stream;
	bool sending = direction == WL_SOCKET_WRITEABLE;
	ssize_t moved;

	*wait_for = 0;
	if (dialogue->encrypted)
	{
		ERR_clear_error();
		moved = sending ? SSL_write(stream->tls, bytes, (int) size)
						: SSL_read(stream->tls, bytes, (int) size);
		if (SSL_get_error(stream->tls, (int) moved) == SSL_ERROR_WANT_READ)
			*wait_for = WL_SOCKET_READABLE;
		else if (SSL_get_error(stream->tls, (int) moved) == SSL_ERROR_WANT_WRITE)
			*wait_for = WL_SOCKET_WRITEABLE;
		ERR_clear_error();
	}
	else
	{
		moved = sending ? send(stream->socket, bytes, size, MSG_NOSIGNAL)
						: recv(stream->socket, bytes, size, 0);
		if (moved < 0 && (errno == EAGAIN || errno == EINTR))
			*wait_for = direction;
	}
	return (size_t) Max(moved, 0);
}

/* Sends (WL_SOCKET_WRITEABLE) or receives (WL_SOCKET_READABLE) exactly "size" bytes. */
static bool
transfer(Dialogue *dialogue, uint8 *bytes, size_t size, int direction)
{
	while (size > 0)
	{
		int wait_for;
		size_t moved = try_transfer(dialogue, bytes, size, direction, &wait_for);

		if (moved == 0 && wait_for == 0)
			return pgf_tds_fail(dialogue->error, PGF_TDS_LOST,
								"The server closed the connection during the login.");
		if (moved == 0)
			pgf_wait_socket(dialogue->stream->socket, wait_for, dialogue->deadline);

		/*
		 * Check even while bytes flow, or a peer that keeps sending could block us
		 * forever.
		 */
		CHECK_FOR_INTERRUPTS();
		if (pgf_clock_ms() >= dialogue->deadline)
			return pgf_tds_fail(dialogue->error, PGF_TDS_TIMEOUT,
								"The login did not finish within %d ms.",
								dialogue->login->route->connect_timeout_ms);
		bytes += moved;
		size -= moved;
	}
	return true;
}

/*
 * Sends the message as packets.  Each packet is a single write, since the server needs
 * it whole in one TLS record.
 */
static bool
send_message(Dialogue *dialogue, PgfTdsPacketType type)
{
	const PgfTdsMessage *message = &dialogue->message;
	uint8 packet[PGF_TDS_LOGIN_PACKET_SIZE];
	PgfTdsHeader header = {.type = type};

	if (message->failed)
		return pgf_tds_fail(dialogue->error, PGF_TDS_LOCAL,
							"The token or a name is too long, or is not valid UTF-8.");
	for (size_t sent = 0; sent < message->size;)
	{
		size_t size = Min(message->size - sent, sizeof(packet) - PGF_TDS_HEADER_SIZE);

		memcpy(packet + PGF_TDS_HEADER_SIZE, message->data + sent, size);
		sent += size;
		header.is_last = sent == message->size;
		header.length = PGF_TDS_HEADER_SIZE + size;
		header.sequence++;
		pgf_tds_write_header(packet, header);
		if (!transfer(dialogue, packet, header.length, WL_SOCKET_WRITEABLE))
			return false;
	}
	return true;
}

static bool
not_understood(Dialogue *dialogue)
{
	return pgf_tds_fail(dialogue->error, PGF_TDS_PROTOCOL,
						"Its answer to the login is not valid TDS 7.4.");
}

/* Appends a packet's contents to the message. */
static bool
receive_packet(Dialogue *dialogue, PgfTdsHeader *header)
{
	PgfTdsMessage *message = &dialogue->message;
	uint8 bytes[PGF_TDS_HEADER_SIZE];
	size_t size;

	if (!transfer(dialogue, bytes, sizeof(bytes), WL_SOCKET_READABLE))
		return false;
	if (!pgf_tds_read_header(bytes, header) ||
		(header->type != PGF_TDS_REPLY && header->type != PGF_TDS_PRELOGIN))
		return not_understood(dialogue);

	size = header->length - PGF_TDS_HEADER_SIZE;
	if (size > sizeof(message->data) - message->size)
		return not_understood(dialogue);
	message->size += size;
	return transfer(dialogue, message->data + message->size - size, size,
					WL_SOCKET_READABLE);
}

/* Sends the message, and replaces it with the reply. */
static bool
exchange(Dialogue *dialogue, PgfTdsPacketType type)
{
	PgfTdsHeader header = {0};

	if (!send_message(dialogue, type))
		return false;
	dialogue->message.size = 0;
	while (!header.is_last)
		if (!receive_packet(dialogue, &header))
			return false;
	return true;
}

static void
set_socket_option(int socket, int level, int option, int value)
{
	/* Ignore failure: the connection works without any of these options. */
	(void) setsockopt(socket, level, option, &value, sizeof(value));
}

static bool
open_socket(Dialogue *dialogue)
{
	PgfRoute route = *dialogue->login->route;
	char problem[256];
	int socket;

	route.connect_timeout_ms = (int) Max(dialogue->deadline - pgf_clock_ms(), 1);
	socket = pgf_tcp_connect(&route, dialogue->address->host, dialogue->address->port,
							 problem, sizeof(problem));
	if (socket < 0)
		return pgf_tds_fail(dialogue->error, PGF_TDS_UNREACHABLE, "%s.", problem);

	dialogue->stream->socket = socket;
	dialogue->encrypted = false;
	set_socket_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
	set_socket_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_socket_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
	set_socket_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S);
	set_socket_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, DEAD_PEER_MS);
	return true;
}

/* Exchanges PRELOGIN messages, and fails unless the server offers encryption. */
static bool
agree_on_encryption(Dialogue *dialogue, PgfTdsPreloginReply *reply)
{
	PgfTdsMessage *message = &dialogue->message;

	pgf_tds_build_prelogin(message, dialogue->trace_id);
	if (!exchange(dialogue, PGF_TDS_PRELOGIN))
		return false;
	if (!pgf_tds_parse_prelogin_reply(message->data, message->size, reply))
		return not_understood(dialogue);
	return reply->encrypts || pgf_tds_fail(dialogue->error, PGF_TDS_PROTOCOL,
										   "It does not offer encryption.");
}

static bool
tls_setup_failed(Dialogue *dialogue)
{
	return pgf_tds_fail(dialogue->error, PGF_TDS_LOCAL, "Could not set up TLS: %s.",
						tls_problem());
}

static void
free_tls_context(void *context)
{
	SSL_CTX_free(context);
}

static bool
create_tls_context(Dialogue *dialogue)
{
	const char *ca_file = dialogue->login->route->ca_file;
	SSL_CTX *context;

	ERR_clear_error();
	context = SSL_CTX_new(TLS_client_method());
	if (context == NULL)
		return tls_setup_failed(dialogue);
	pgf_release_with_context(free_tls_context, context);
	dialogue->tls_context = context;

	/*
	 * Allow only TLS 1.2.  With 1.3, the two sides would disagree on where the
	 * handshake inside PRELOGIN packets ends.
	 */
	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	SSL_CTX_set_max_proto_version(context, TLS1_2_VERSION);
	SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
	SSL_CTX_set_read_ahead(context, 1);
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);

	if (ca_file == NULL)
		return SSL_CTX_set_default_verify_paths(context) || tls_setup_failed(dialogue);
	return SSL_CTX_load_verify_locations(context, ca_file, NULL) ||
		   pgf_tds_fail(dialogue->error, PGF_TDS_UNTRUSTED,
						"Could not read ca_file \"%s\": %s.", ca_file, tls_problem());
}

/*
 * Prepares TLS on memory buffers, since the handshake must be wrapped in TDS packets.
 * The certificate must name the current host.
 */
static bool
create_tls(Dialogue *dialogue)
{
	char *host = dialogue->address->host;
	SSL *tls = SSL_new(dialogue->tls_context);

	if (tls == NULL)
		return tls_setup_failed(dialogue);
	dialogue->stream->tls = tls;
	SSL_set_bio(tls, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
	if (SSL_get_rbio(tls) == NULL || SSL_get_wbio(tls) == NULL)
		return tls_setup_failed(dialogue);

	SSL_set_hostflags(tls, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host) ||
		   (SSL_set1_host(tls, host) && SSL_set_tlsext_host_name(tls, host)) ||
		   tls_setup_failed(dialogue);
}

static bool
handshake_failed(Dialogue *dialogue)
{
	long verdict = SSL_get_verify_result(dialogue->stream->tls);
	const char *problem = tls_problem();

	if (verdict != X509_V_OK)
		return pgf_tds_fail(dialogue->error, PGF_TDS_UNTRUSTED,
							"The certificate was refused: %s.",
							X509_verify_cert_error_string(verdict));
	return pgf_tds_fail(dialogue->error, PGF_TDS_PROTOCOL,
						"The TLS handshake failed: %s.", problem);
}

/* Runs the TLS handshake inside PRELOGIN packets, then attaches TLS to the socket. */
static bool
shake_hands(Dialogue *dialogue)
{
	PgfTdsMessage *message = &dialogue->message;
	SSL *tls = dialogue->stream->tls;

	for (;;)
	{
		PgfTdsHeader header;
		int result;
		int pending;

		ERR_clear_error();
		result = SSL_connect(tls);
		if (result != 1 && SSL_get_error(tls, result) != SSL_ERROR_WANT_READ)
			return handshake_failed(dialogue);

		pending = BIO_read(SSL_get_wbio(tls), message->data, sizeof(message->data));
		message->size = (size_t) Max(pending, 0);
		if (!send_message(dialogue, PGF_TDS_PRELOGIN))
			return false;
		if (result == 1)
			break;

		message->size = 0;
		if (!receive_packet(dialogue, &header))
			return false;
		BIO_write(SSL_get_rbio(tls), message->data, (int) message->size);
	}
	dialogue->encrypted = true;
	return SSL_set_fd(tls, dialogue->stream->socket) || tls_setup_failed(dialogue);
}

static bool
ask(Dialogue *dialogue, PgfTdsPacketType type, PgfTdsLoginReply *reply)
{
	if (!exchange(dialogue, type))
		return false;
	pgf_tds_parse_login_reply(dialogue->message.data, dialogue->message.size, reply);
	return true;
}

/*
 * Runs the whole exchange with one host.  "reply" says whether the host accepted,
 * refused or redirected the login.
 */
static bool
visit(Dialogue *dialogue, PgfTdsLoginReply *reply)
{
	PgfTdsPreloginReply prelogin;
	PgfTdsLoginRequest request = {.server_name = dialogue->address->server_name,
								  .database = dialogue->login->database,
								  .application = "pg_fabric"};

	if (!open_socket(dialogue) || !agree_on_encryption(dialogue, &prelogin) ||
		!create_tls(dialogue) || !shake_hands(dialogue))
		return false;

	request.echo_fedauth = prelogin.requires_fedauth;
	pgf_tds_build_login(&dialogue->message, &request);
	if (!ask(dialogue, PGF_TDS_LOGIN, reply))
		return false;
	if (reply->verdict != PGF_TDS_VERDICT_WANTS_TOKEN)
		return true;

	pgf_tds_build_token(&dialogue->message, dialogue->login->token);
	return ask(dialogue, PGF_TDS_FEDAUTH_TOKEN, reply);
}

bool
pgf_tds_log_in(const PgfTdsLogin *login, PgfTdsAddress *address, PgfTdsStream *stream,
			   PgfTdsError *error)
{
	Dialogue *dialogue = palloc0(sizeof(Dialogue));
	PgfTdsLoginReply reply;

	dialogue->login = login;
	dialogue->address = address;
	dialogue->stream = stream;
	dialogue->error = error;
	dialogue->deadline = pgf_clock_ms() + login->route->connect_timeout_ms;

	/* A trace id is two random ids, followed by a sequence number of zero. */
	if (!pg_strong_random(dialogue->trace_id, PGF_TDS_TRACE_ID_SIZE - 4))
		return pgf_tds_fail(error, PGF_TDS_LOCAL, "Could not generate a trace id.");
	if (!create_tls_context(dialogue))
		return false;

	for (int redirects = 0; redirects <= MAX_REDIRECTS; redirects++)
	{
		if (!visit(dialogue, &reply))
			return false;
		switch (reply.verdict)
		{
			case PGF_TDS_VERDICT_ACCEPTED:
				stream->session = reply.session;
				return true;
			case PGF_TDS_VERDICT_REFUSED:
				return pgf_tds_refused(error, reply.error_number, reply.error_text);
			case PGF_TDS_VERDICT_REDIRECTED:
				pgf_tds_stream_close(stream);
				*address = reply.redirect;
				break;
			default:
				return not_understood(dialogue);
		}
	}
	return pgf_tds_fail(error, PGF_TDS_PROTOCOL,
						"It redirected the login more than %d times.", MAX_REDIRECTS);
}

void
pgf_tds_stream_close(PgfTdsStream *stream)
{
	SSL_free(stream->tls);
	if (stream->socket >= 0)
		close(stream->socket);
	*stream = (PgfTdsStream){.socket = -1};
}
