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

#include "net/tds/tds_login.h"
#include "pg/errors.h"
#include "pg/wait.h"

#define MAX_REDIRECTS 5

/* Azure's load balancers drop a connection that is idle for four minutes. */
#define KEEPALIVE_IDLE_S 30
#define KEEPALIVE_INTERVAL_S 10
#define DEAD_PEER_MS 60000

/* The state of one login, across all of its redirects. */
typedef struct LoginState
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
} LoginState;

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
try_transfer(LoginState *state, uint8 *bytes, size_t size, int direction, int *wait_for)
{
	PgfTdsStream *stream = state->stream;
	bool sending = direction == WL_SOCKET_WRITEABLE;
	ssize_t moved;

	*wait_for = 0;
	if (state->encrypted)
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
transfer(LoginState *state, uint8 *bytes, size_t size, int direction)
{
	while (size > 0)
	{
		int wait_for;
		size_t moved = try_transfer(state, bytes, size, direction, &wait_for);

		if (moved == 0 && wait_for == 0)
			return pgf_tds_fail(state->error, PGF_TDS_LOST,
								"The server closed the connection during the login.");
		if (moved == 0)
			pgf_wait_socket(state->stream->socket, wait_for, state->deadline);

		/*
		 * Check even while bytes flow, or a peer that keeps sending could block us
		 * forever.
		 */
		CHECK_FOR_INTERRUPTS();
		if (pgf_clock_ms() >= state->deadline)
			return pgf_tds_fail(state->error, PGF_TDS_TIMEOUT,
								"The login did not finish within %d ms.",
								state->login->route->connect_timeout_ms);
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
send_message(LoginState *state, PgfTdsPacketType type)
{
	const PgfTdsMessage *message = &state->message;
	uint8 packet[PGF_TDS_LOGIN_PACKET_SIZE];
	PgfTdsHeader header = {.type = type};

	if (message->failed)
		return pgf_tds_fail(state->error, PGF_TDS_LOCAL,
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
		if (!transfer(state, packet, header.length, WL_SOCKET_WRITEABLE))
			return false;
	}
	return true;
}

static bool
invalid_reply(LoginState *state)
{
	return pgf_tds_fail(state->error, PGF_TDS_PROTOCOL,
						"Its answer to the login is not valid TDS 7.4.");
}

/* Appends a packet's contents to the message. */
static bool
receive_packet(LoginState *state, PgfTdsHeader *header)
{
	PgfTdsMessage *message = &state->message;
	uint8 bytes[PGF_TDS_HEADER_SIZE];
	size_t size;

	if (!transfer(state, bytes, sizeof(bytes), WL_SOCKET_READABLE))
		return false;
	if (!pgf_tds_read_header(bytes, header) ||
		(header->type != PGF_TDS_REPLY && header->type != PGF_TDS_PRELOGIN))
		return invalid_reply(state);

	size = header->length - PGF_TDS_HEADER_SIZE;
	if (size > sizeof(message->data) - message->size)
		return invalid_reply(state);
	message->size += size;
	return transfer(state, message->data + message->size - size, size,
					WL_SOCKET_READABLE);
}

/* Sends the message, and replaces it with the reply. */
static bool
exchange(LoginState *state, PgfTdsPacketType type)
{
	PgfTdsHeader header = {0};

	if (!send_message(state, type))
		return false;
	state->message.size = 0;
	while (!header.is_last)
		if (!receive_packet(state, &header))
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
open_socket(LoginState *state)
{
	PgfRoute route = *state->login->route;
	char problem[256];
	int socket;

	route.connect_timeout_ms = (int) Max(state->deadline - pgf_clock_ms(), 1);
	socket = pgf_tcp_connect(&route, state->address->host, state->address->port,
							 problem, sizeof(problem));
	if (socket < 0)
		return pgf_tds_fail(state->error, PGF_TDS_UNREACHABLE, "%s.", problem);

	state->stream->socket = socket;
	state->encrypted = false;
	set_socket_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
	set_socket_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_socket_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
	set_socket_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S);
	set_socket_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, DEAD_PEER_MS);
	return true;
}

/* Exchanges PRELOGIN messages, and fails unless the server offers encryption. */
static bool
agree_on_encryption(LoginState *state, PgfTdsPreloginReply *reply)
{
	PgfTdsMessage *message = &state->message;

	pgf_tds_build_prelogin(message, state->trace_id);
	if (!exchange(state, PGF_TDS_PRELOGIN))
		return false;
	if (!pgf_tds_parse_prelogin_reply(message->data, message->size, reply))
		return invalid_reply(state);
	return reply->encrypts || pgf_tds_fail(state->error, PGF_TDS_PROTOCOL,
										   "It does not offer encryption.");
}

static bool
tls_setup_failed(LoginState *state)
{
	return pgf_tds_fail(state->error, PGF_TDS_LOCAL, "Could not set up TLS: %s.",
						tls_problem());
}

static void
free_tls_context(void *context)
{
	SSL_CTX_free(context);
}

static bool
create_tls_context(LoginState *state)
{
	const char *ca_file = state->login->route->ca_file;
	SSL_CTX *context;

	ERR_clear_error();
	context = SSL_CTX_new(TLS_client_method());
	if (context == NULL)
		return tls_setup_failed(state);
	pgf_release_with_context(free_tls_context, context);
	state->tls_context = context;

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
		return SSL_CTX_set_default_verify_paths(context) || tls_setup_failed(state);
	return SSL_CTX_load_verify_locations(context, ca_file, NULL) ||
		   pgf_tds_fail(state->error, PGF_TDS_UNTRUSTED,
						"Could not read ca_file \"%s\": %s.", ca_file, tls_problem());
}

/*
 * Prepares TLS on memory buffers, since the handshake must be wrapped in TDS packets.
 * The certificate must name the current host.
 */
static bool
create_tls(LoginState *state)
{
	char *host = state->address->host;
	SSL *tls = SSL_new(state->tls_context);

	if (tls == NULL)
		return tls_setup_failed(state);
	state->stream->tls = tls;
	SSL_set_bio(tls, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
	if (SSL_get_rbio(tls) == NULL || SSL_get_wbio(tls) == NULL)
		return tls_setup_failed(state);

	SSL_set_hostflags(tls, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host) ||
		   (SSL_set1_host(tls, host) && SSL_set_tlsext_host_name(tls, host)) ||
		   tls_setup_failed(state);
}

static bool
handshake_failed(LoginState *state)
{
	long verdict = SSL_get_verify_result(state->stream->tls);
	const char *problem = tls_problem();

	if (verdict != X509_V_OK)
		return pgf_tds_fail(state->error, PGF_TDS_UNTRUSTED,
							"The certificate was refused: %s.",
							X509_verify_cert_error_string(verdict));
	return pgf_tds_fail(state->error, PGF_TDS_PROTOCOL, "The TLS handshake failed: %s.",
						problem);
}

/* Runs the TLS handshake inside PRELOGIN packets, then attaches TLS to the socket. */
static bool
run_tls_handshake(LoginState *state)
{
	PgfTdsMessage *message = &state->message;
	SSL *tls = state->stream->tls;

	for (;;)
	{
		PgfTdsHeader header;
		int result;
		int pending;

		ERR_clear_error();
		result = SSL_connect(tls);
		if (result != 1 && SSL_get_error(tls, result) != SSL_ERROR_WANT_READ)
			return handshake_failed(state);

		pending = BIO_read(SSL_get_wbio(tls), message->data, sizeof(message->data));
		message->size = (size_t) Max(pending, 0);
		if (!send_message(state, PGF_TDS_PRELOGIN))
			return false;
		if (result == 1)
			break;

		message->size = 0;
		if (!receive_packet(state, &header))
			return false;
		BIO_write(SSL_get_rbio(tls), message->data, (int) message->size);
	}
	state->encrypted = true;
	return SSL_set_fd(tls, state->stream->socket) || tls_setup_failed(state);
}

static bool
exchange_login_message(LoginState *state, PgfTdsPacketType type,
					   PgfTdsLoginReply *reply)
{
	if (!exchange(state, type))
		return false;
	pgf_tds_parse_login_reply(state->message.data, state->message.size, reply);
	return true;
}

/*
 * Runs the whole exchange with one host.  "reply" says whether the host accepted,
 * refused or redirected the login.
 */
static bool
log_in_to_host(LoginState *state, PgfTdsLoginReply *reply)
{
	PgfTdsPreloginReply prelogin;
	PgfTdsLoginRequest request = {.server_name = state->address->server_name,
								  .database = state->login->database,
								  .application = "pg_fabric"};

	if (!open_socket(state) || !agree_on_encryption(state, &prelogin) ||
		!create_tls(state) || !run_tls_handshake(state))
		return false;

	request.echo_fedauth = prelogin.requires_fedauth;
	pgf_tds_build_login(&state->message, &request);
	if (!exchange_login_message(state, PGF_TDS_LOGIN, reply))
		return false;
	if (reply->verdict != PGF_TDS_VERDICT_WANTS_TOKEN)
		return true;

	pgf_tds_build_token(&state->message, state->login->token);
	return exchange_login_message(state, PGF_TDS_FEDAUTH_TOKEN, reply);
}

bool
pgf_tds_log_in(const PgfTdsLogin *login, PgfTdsAddress *address, PgfTdsStream *stream,
			   PgfTdsError *error)
{
	LoginState *state = palloc0(sizeof(LoginState));
	PgfTdsLoginReply reply;

	state->login = login;
	state->address = address;
	state->stream = stream;
	state->error = error;
	state->deadline = pgf_clock_ms() + login->route->connect_timeout_ms;

	/* A trace id is two random ids, followed by a sequence number of zero. */
	if (!pg_strong_random(state->trace_id, PGF_TDS_TRACE_ID_SIZE - 4))
		return pgf_tds_fail(error, PGF_TDS_LOCAL, "Could not generate a trace id.");
	if (!create_tls_context(state))
		return false;

	for (int redirects = 0; redirects <= MAX_REDIRECTS; redirects++)
	{
		if (!log_in_to_host(state, &reply))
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
				return invalid_reply(state);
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
