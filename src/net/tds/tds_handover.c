/*
 * tds_handover.c
 *	  Opening a db-lib connection for a session that has already logged in.
 *
 * FreeTDS cannot adopt an open socket: it must connect and log in itself.  So for about
 * a millisecond a thread listens on loopback as a stub server, which accepts any login.
 * The stub has neither the token nor the connection to Fabric, so another process that
 * finds the port gains nothing.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* NOLINT: for accept4 and memfd_create */
#endif

#include "net/tds/tds_handover.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/thread.h"

#define SECTION "pg_fabric"

/*
 * The stub serves several clients at once, so that another process that connects and
 * stays silent cannot stall FreeTDS.
 */
#define MAX_CLIENTS 16

typedef struct Client
{
	size_t size;
	uint8_t packet[PGF_TDS_LOGIN_PACKET_SIZE];
} Client;

typedef struct StubServer
{
	const PgfTdsSession *session;
	int listener;
	struct sockaddr_in address;
	Client clients[MAX_CLIENTS];
	PgfTdsMessage answer;
} StubServer;

const char *
pgf_tds_overriding_variable(void)
{
	static const char *const names[] = {"TDSHOST", "TDSPORT", "TDSVER", "TDSDUMP",
										"TDSDUMPCONFIG"};

	for (size_t i = 0; i < sizeof(names) / sizeof(names[0]); i++)
		if (getenv(names[i]) != NULL)
			return names[i];
	return NULL;
}

static bool
send_answer(StubServer *stub, int socket, uint8_t request_type)
{
	PgfTdsMessage *answer = &stub->answer;
	uint8_t header[PGF_TDS_HEADER_SIZE];

	pgf_tds_build_stub_reply(answer, request_type, stub->session);

	/* Send a session id, or FreeTDS would run a query to learn it. */
	pgf_tds_write_header(header, (PgfTdsHeader){.type = PGF_TDS_REPLY,
												.is_last = true,
												.length = sizeof(header) + answer->size,
												.session_id = 1,
												.sequence = 1});
	return send(socket, header, sizeof(header), MSG_NOSIGNAL | MSG_MORE) > 0 &&
		   send(socket, answer->data, answer->size, MSG_NOSIGNAL) > 0;
}

/*
 * Reads from a client, and answers once a whole packet has arrived.  Returns false if
 * the client has disconnected, or has sent anything but one valid packet.
 */
static bool
serve_client(StubServer *stub, Client *client, int socket)
{
	PgfTdsHeader header;
	ssize_t received = recv(socket, client->packet + client->size,
							sizeof(client->packet) - client->size, 0);

	if (received <= 0)
		return false;
	client->size += (size_t) received;
	if (client->size < PGF_TDS_HEADER_SIZE)
		return true;
	if (!pgf_tds_read_header(client->packet, &header) || client->size > header.length)
		return false;
	if (client->size < header.length)
		return true;
	client->size = 0;
	return send_answer(stub, socket, header.type);
}

static void
close_client(struct pollfd *socket)
{
	if (socket->fd >= 0)
		close(socket->fd);
	socket->fd = -1;
}

/* The stub server's thread.  Runs until the listening socket is shut down. */
static void *
run_stub(void *argument)
{
	StubServer *stub = argument;
	struct pollfd sockets[MAX_CLIENTS + 1];
	struct pollfd *listener = &sockets[MAX_CLIENTS];
	int next = 0;

	for (int i = 0; i <= MAX_CLIENTS; i++)
		sockets[i] = (struct pollfd){.fd = -1, .events = POLLIN};
	listener->fd = stub->listener;

	while (poll(sockets, MAX_CLIENTS + 1, -1) > 0 && !(listener->revents & POLLHUP))
	{
		for (int i = 0; i < MAX_CLIENTS; i++)
			if (sockets[i].revents &&
				!serve_client(stub, &stub->clients[i], sockets[i].fd))
				close_client(&sockets[i]);
		if (!listener->revents)
			continue;

		close_client(&sockets[next]);
		stub->clients[next].size = 0;
		sockets[next].fd =
			accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
		if (sockets[next].fd < 0)
			break;
		next = (next + 1) % MAX_CLIENTS;
	}

	/* If the loop ended on an error, FreeTDS must not be left waiting. */
	shutdown(listener->fd, SHUT_RDWR);
	for (int i = 0; i < MAX_CLIENTS; i++)
		close_client(&sockets[i]);
	return NULL;
}

static bool
listen_on_loopback(StubServer *stub)
{
	struct sockaddr *address = (struct sockaddr *) &stub->address;
	socklen_t size = sizeof(stub->address);

	stub->address.sin_family = AF_INET;
	stub->address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	stub->listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	return stub->listener >= 0 && bind(stub->listener, address, size) == 0 &&
		   getsockname(stub->listener, address, &size) == 0 &&
		   listen(stub->listener, MAX_CLIENTS) == 0;
}

/*
 * Has FreeTDS connect to the stub.  "configuration" is an in-memory freetds.conf, used
 * because the host's own file could send FreeTDS elsewhere.
 */
static DBPROCESS *
connect_dblib(int configuration)
{
	LOGINREC *login = dblogin();
	DBPROCESS *process = NULL;
	char path[32];

	/* If it could not read the file, FreeTDS would treat SECTION as a host name. */
	(void) snprintf(path, sizeof(path), "/proc/self/fd/%d", configuration);
	if (access(path, R_OK) == 0 && login != NULL && DBSETLUSER(login, SECTION) &&
		DBSETLCHARSET(login, "UTF-8") && DBSETLVERSION(login, DBVERSION_74))
	{
		dbsetifile(path);
		process = tdsdbopen(login, SECTION, 1);
		dbsetifile(""); /* FreeTDS 1.3 crashes on NULL */
	}
	dbloginfree(login);
	return process;
}

static void
handover_failed(PgfTdsError *error, const char *reason)
{
	pgf_tds_fail(error, PGF_TDS_LOCAL, "Could not hand the session to FreeTDS: %s.",
				 reason);
}

/* Starts the stub, has FreeTDS log in to it, and stops the stub again. */
static DBPROCESS *
log_in_to_stub(StubServer *stub, int configuration, PgfTdsError *error)
{
	DBPROCESS *process;
	pthread_t thread;
	int failure;

	if (!listen_on_loopback(stub) ||
		dprintf(configuration,
				"[" SECTION "]\nhost = 127.0.0.1\nport = %d\nencryption = off\n",
				ntohs(stub->address.sin_port)) < 0)
	{
		handover_failed(error, strerror(errno));
		return NULL;
	}
	failure = pgf_thread_start(&thread, run_stub, stub);
	if (failure != 0)
	{
		handover_failed(error, strerror(failure));
		return NULL;
	}

	process = connect_dblib(configuration);
	shutdown(stub->listener, SHUT_RDWR);
	pthread_join(thread, NULL);
	if (process == NULL)
		handover_failed(error, "it needs /proc and 127.0.0.1");
	return process;
}

DBPROCESS *
pgf_tds_open_dblib(const PgfTdsSession *session, PgfTdsError *error)
{
	StubServer *stub = calloc(1, sizeof(StubServer));
	int configuration = memfd_create("freetds.conf", MFD_CLOEXEC);
	const char *variable = pgf_tds_overriding_variable();
	DBPROCESS *process = NULL;

	if (stub == NULL || configuration < 0)
		handover_failed(error, strerror(errno));
	else if (variable != NULL)
		pgf_tds_fail(error, PGF_TDS_LOCAL,
					 "Other code in this process has set the environment variable %s, "
					 "which FreeTDS would obey. Unset it, or start a new session.",
					 variable);
	else
	{
		stub->session = session;
		process = log_in_to_stub(stub, configuration, error);
		if (stub->listener >= 0)
			close(stub->listener);
	}
	if (configuration >= 0)
		close(configuration);
	free(stub);
	return process;
}
