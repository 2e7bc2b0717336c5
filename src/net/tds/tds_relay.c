/*
 * tds_relay.c
 *	  A thread that carries TDS packets between FreeTDS's socket and our TLS stream.
 *
 * FreeTDS blocks in reads that a latch cannot interrupt.  So the relay holds a reply
 * back until it is complete or fills the buffer.  The backend waits on its latch for
 * the socket to become readable, and FreeTDS then reads a small reply without blocking.
 *
 * In this file the client is FreeTDS, and the server is the SQL endpoint.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* NOLINT: for dup3 */
#endif

#include "net/tds/tds_relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/thread.h"
#include "net/tds/tds_retype.h"

#define REPLY_BUFFER_SIZE (128 * 1024)

/* The bits of a DONE token's status for an error, a cancel and a severe error. */
#define DONE_FAILED 0x0122

struct PgfTdsRelay
{
	pthread_t thread;
	int client; /* our end of the socket pair */
	SSL *tls;

	/* The poll() events that each side blocked on, in this pass of the loop. */
	short client_events;
	short server_events;
	bool client_gone;
	bool server_gone;

	/* The backend's thread also reads these two flags. */
	atomic_bool awaiting_reply;
	atomic_bool reply_failed;

	size_t request_size;
	uint8_t request[PGF_TDS_MAX_PACKET_SIZE];

	/* Our position in the server's stream of packets. */
	bool inside_reply;
	size_t packet_bytes_seen;
	uint8_t header_bytes[PGF_TDS_HEADER_SIZE];
	PgfTdsHeader header;
	uint8_t last_bytes[PGF_TDS_DONE_SIZE]; /* the end of the reply so far, without
											  headers */

	bool awaiting_first_packet;
	size_t reply_size;
	size_t reply_delivered;
	uint8_t reply[REPLY_BUFFER_SIZE];
};

/*
 * Returns the bytes that a read or write on the client's socket moved.  If none, notes
 * the event to wait for, or that the client is gone. server_moved() does likewise.
 */
static size_t
client_moved(PgfTdsRelay *relay, ssize_t result, short event)
{
	if (result > 0)
		return (size_t) result;
	if (result < 0 && errno == EAGAIN)
		relay->client_events = (short) (relay->client_events | event);
	else
		relay->client_gone = true;
	return 0;
}

static size_t
server_moved(PgfTdsRelay *relay, int result)
{
	switch (SSL_get_error(relay->tls, result))
	{
		case SSL_ERROR_NONE:
			return (size_t) result;
		case SSL_ERROR_WANT_READ:
			relay->server_events |= POLLIN;
			return 0;
		case SSL_ERROR_WANT_WRITE:
			relay->server_events |= POLLOUT;
			return 0;
		default:
			relay->server_gone = true;
			return 0;
	}
}

/*
 * Reads from FreeTDS.  Like the relay's other three steps, returns true if it made
 * progress.
 */
static bool
receive_request(PgfTdsRelay *relay)
{
	size_t room = sizeof(relay->request) - relay->request_size;
	size_t moved;

	if (room == 0)
		return false;
	moved = client_moved(
		relay, recv(relay->client, relay->request + relay->request_size, room, 0),
		POLLIN);
	relay->request_size += moved;
	return moved > 0;
}

/*
 * Forwards one whole packet to the server.  That is a single write, since the server
 * needs each packet whole in one TLS record.
 */
static bool
send_request(PgfTdsRelay *relay)
{
	PgfTdsHeader header;

	if (relay->server_gone || relay->request_size < PGF_TDS_HEADER_SIZE)
		return false;
	if (!pgf_tds_read_header(relay->request, &header))
		relay->client_gone = true;
	if (relay->client_gone || relay->request_size < header.length ||
		!server_moved(relay,
					  SSL_write(relay->tls, relay->request, (int) header.length)))
		return false;

	relay->awaiting_reply = header.is_last;
	relay->awaiting_first_packet = header.is_last;
	relay->request_size -= header.length;
	memmove(relay->request, relay->request + header.length, relay->request_size);
	return true;
}

static void
keep_last_bytes(PgfTdsRelay *relay, const uint8_t *bytes, size_t size)
{
	size_t added = size < PGF_TDS_DONE_SIZE ? size : PGF_TDS_DONE_SIZE;
	size_t kept = PGF_TDS_DONE_SIZE - added;

	memmove(relay->last_bytes, relay->last_bytes + added, kept);
	memcpy(relay->last_bytes + kept, bytes + size - added, added);
}

/*
 * Notes that the reply is complete, and whether it failed.  Every reply ends with a
 * DONE token: a type byte, and then a status.
 */
static void
end_reply(PgfTdsRelay *relay)
{
	int status = relay->last_bytes[1] | relay->last_bytes[2] << 8;

	relay->reply_failed = (status & DONE_FAILED) != 0;
	relay->inside_reply = false;
	relay->awaiting_reply = false;
}

/*
 * Tracks the packet headers in newly received bytes, to find the end of the reply.
 * Returns false if the server has broken the protocol.
 */
static bool
follow_packets(PgfTdsRelay *relay, const uint8_t *bytes, size_t size)
{
	while (size > 0)
	{
		size_t seen = relay->packet_bytes_seen;
		bool in_header = seen < PGF_TDS_HEADER_SIZE;
		size_t wanted = (in_header ? PGF_TDS_HEADER_SIZE : relay->header.length) - seen;
		size_t step = wanted < size ? wanted : size;

		/* FreeTDS would mistake unsolicited data for the next query's reply. */
		if (!relay->awaiting_reply)
			return false;
		if (in_header)
			memcpy(relay->header_bytes + seen, bytes, step);
		else
			keep_last_bytes(relay, bytes, step);
		bytes += step;
		size -= step;
		relay->packet_bytes_seen += step;
		relay->inside_reply = true;
		if (step < wanted)
			break;

		if (in_header && !pgf_tds_read_header(relay->header_bytes, &relay->header))
			return false;
		if (relay->packet_bytes_seen == relay->header.length)
		{
			relay->packet_bytes_seen = 0;
			if (relay->header.is_last)
				end_reply(relay);
		}
	}
	return true;
}

/*
 * Passes the reply's first packet through pgf_tds_retype_utf8(), once all of it has
 * arrived.  It starts the buffer, since the previous reply has been delivered.
 */
static void
edit_first_packet(PgfTdsRelay *relay)
{
	PgfTdsHeader header;
	size_t old_length;

	if (relay->reply_size < PGF_TDS_HEADER_SIZE ||
		!pgf_tds_read_header(relay->reply, &header) ||
		relay->reply_size < header.length)
		return;
	relay->awaiting_first_packet = false;
	old_length = header.length;
	header.length =
		PGF_TDS_HEADER_SIZE + pgf_tds_retype_utf8(relay->reply + PGF_TDS_HEADER_SIZE,
												  old_length - PGF_TDS_HEADER_SIZE);
	pgf_tds_write_header(relay->reply, header);
	memmove(relay->reply + header.length, relay->reply + old_length,
			relay->reply_size - old_length);
	relay->reply_size -= old_length - header.length;
}

static bool
receive_reply(PgfTdsRelay *relay)
{
	uint8_t *end = relay->reply + relay->reply_size;
	size_t room = sizeof(relay->reply) - relay->reply_size;
	size_t moved;

	if (relay->server_gone || room == 0)
		return false;
	moved = server_moved(relay, SSL_read(relay->tls, end, (int) room));
	if (follow_packets(relay, end, moved))
		relay->reply_size += moved;
	else
		relay->server_gone = true;
	if (moved > 0 && relay->awaiting_first_packet)
		edit_first_packet(relay);
	return moved > 0;
}

/*
 * Sends buffered bytes to FreeTDS, but only once the reply is complete, the buffer is
 * full or the server is gone.
 */
static bool
deliver_reply(PgfTdsRelay *relay)
{
	size_t size = relay->reply_size - relay->reply_delivered;
	bool is_full = relay->reply_size == sizeof(relay->reply);
	size_t moved;

	if (size == 0 || (relay->inside_reply && !is_full && !relay->server_gone))
		return false;
	moved = client_moved(
		relay,
		send(relay->client, relay->reply + relay->reply_delivered, size, MSG_NOSIGNAL),
		POLLOUT);
	relay->reply_delivered += moved;
	if (moved == size)
		relay->reply_size = relay->reply_delivered = 0;
	return moved > 0;
}

static void
wait_for_sockets(PgfTdsRelay *relay)
{
	/*
	 * poll() reports a hang-up whatever the events, so pgf_tds_relay_stop() can always
	 * wake us.
	 */
	struct pollfd sockets[] = {
		{.fd = relay->client, .events = relay->client_events},
		{.fd = relay->server_events ? SSL_get_fd(relay->tls) : -1,
		 .events = relay->server_events},
	};

	if ((poll(sockets, 2, -1) < 0 && errno != EINTR) || (sockets[0].revents & POLLHUP))
		relay->client_gone = true;
}

static bool
is_finished(const PgfTdsRelay *relay)
{
	return relay->client_gone || (relay->server_gone && relay->reply_size == 0);
}

/*
 * Sends ATTENTION, TDS's cancel request.  Failure is harmless, since the server also
 * ends the request when the connection closes.
 */
static void
send_attention(PgfTdsRelay *relay)
{
	uint8_t packet[PGF_TDS_HEADER_SIZE];

	pgf_tds_write_header(packet, (PgfTdsHeader){.type = PGF_TDS_ATTENTION,
												.is_last = true,
												.length = sizeof(packet),
												.sequence = 1});
	(void) SSL_write(relay->tls, packet, sizeof(packet));
}

static void *
run_relay(void *argument)
{
	PgfTdsRelay *relay = argument;

	while (!is_finished(relay))
	{
		bool moved = false;

		relay->client_events = relay->server_events = 0;
		moved |= receive_request(relay);
		moved |= send_request(relay);
		moved |= receive_reply(relay);
		moved |= deliver_reply(relay);
		if (!moved && !is_finished(relay))
			wait_for_sockets(relay);
	}
	if (relay->awaiting_reply && !relay->server_gone)
		send_attention(relay);
	shutdown(relay->client, SHUT_RDWR);
	return NULL;
}

/*
 * Replaces "client" with one end of a socket pair, and starts the thread on the other.
 * Returns 0 or an errno value.
 */
static int
connect_and_run(PgfTdsRelay *relay, int client)
{
	int pair[2];
	int failure;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
		return errno;
	relay->client = pair[0];
	failure = dup3(pair[1], client, O_CLOEXEC) < 0
				  ? errno
				  : pgf_thread_start(&relay->thread, run_relay, relay);
	close(pair[1]);
	if (failure != 0)
		close(pair[0]);
	return failure;
}

PgfTdsRelay *
pgf_tds_relay_start(int client, SSL *tls, PgfTdsError *error)
{
	PgfTdsRelay *relay = calloc(1, sizeof(PgfTdsRelay));
	int failure = ENOMEM;

	if (relay != NULL)
	{
		relay->tls = tls;
		failure = connect_and_run(relay, client);
	}
	if (failure == 0)
		return relay;
	free(relay);
	pgf_tds_fail(error, PGF_TDS_LOCAL, "Could not start the relay: %s.",
				 strerror(failure));
	return NULL;
}

bool
pgf_tds_relay_has_reply(const PgfTdsRelay *relay)
{
	return !relay->awaiting_reply;
}

bool
pgf_tds_relay_reply_failed(const PgfTdsRelay *relay)
{
	return !relay->awaiting_reply && relay->reply_failed;
}

void
pgf_tds_relay_stop(PgfTdsRelay *relay)
{
	shutdown(relay->client, SHUT_RDWR);
	pthread_join(relay->thread, NULL);
	close(relay->client);
	free(relay);
}
