/*
 * tds_message.h
 *	  Building and parsing the messages of a TDS 7.4 login, as [MS-TDS] defines them.
 *
 * A login sends PRELOGIN, LOGIN7 and, if the server asks, the Entra token.  Build each
 * in a PgfTdsMessage, check its "failed" flag, send it in packets that start with
 * pgf_tds_write_header(), and parse the reply.
 *
 * The caller owns all memory.  Nothing here throws, does I/O or depends on PostgreSQL,
 * so it can be fuzzed and run on any thread.  Text is UTF-8 in these structs, and
 * UTF-16 on the wire.
 */
#ifndef PGF_TDS_MESSAGE_H
#define PGF_TDS_MESSAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PGF_TDS_HEADER_SIZE 8
#define PGF_TDS_DONE_SIZE 13 /* the DONE token ends each statement's reply */
#define PGF_TDS_LOGIN_PACKET_SIZE 4096
#define PGF_TDS_MAX_PACKET_SIZE 32767
#define PGF_TDS_MAX_MESSAGE_SIZE 65536
#define PGF_TDS_TRACE_ID_SIZE 36
#define PGF_TDS_NAME_SIZE 256
#define PGF_TDS_TEXT_SIZE 2048

typedef enum PgfTdsPacketType
{
	PGF_TDS_REPLY = 0x04,
	PGF_TDS_ATTENTION = 0x06,
	PGF_TDS_FEDAUTH_TOKEN = 0x08,
	PGF_TDS_LOGIN = 0x10,
	PGF_TDS_PRELOGIN = 0x12
} PgfTdsPacketType;

typedef struct PgfTdsHeader
{
	uint8_t type;
	bool is_last;  /* the last packet of its message */
	size_t length; /* including the header */
	uint16_t session_id;
	uint8_t sequence;
} PgfTdsHeader;

/* The contents of a message, without packet headers. */
typedef struct PgfTdsMessage
{
	size_t size;
	bool failed; /* it did not fit, or its text was not UTF-8 */
	uint8_t data[PGF_TDS_MAX_MESSAGE_SIZE];
} PgfTdsMessage;

typedef struct PgfTdsPreloginReply
{
	bool encrypts;
	bool requires_fedauth;
} PgfTdsPreloginReply;

typedef struct PgfTdsLoginRequest
{
	const char *server_name; /* with its instance, after a redirect */
	const char *database;
	const char *application;
	bool echo_fedauth; /* copy of the PRELOGIN reply's requires_fedauth */
} PgfTdsLoginRequest;

/* The settings that a login establishes for the rest of the connection. */
typedef struct PgfTdsSession
{
	size_t packet_size;
	bool has_collation;
	uint8_t collation[5];
} PgfTdsSession;

typedef struct PgfTdsAddress
{
	char host[PGF_TDS_NAME_SIZE];
	int port;
	char server_name[PGF_TDS_NAME_SIZE]; /* the host, or host\instance */
} PgfTdsAddress;

/* The outcome of a login message.  If a reply implies several, the highest wins. */
typedef enum PgfTdsVerdict
{
	PGF_TDS_VERDICT_MALFORMED,
	PGF_TDS_VERDICT_WANTS_TOKEN,
	PGF_TDS_VERDICT_ACCEPTED,
	PGF_TDS_VERDICT_REDIRECTED,
	PGF_TDS_VERDICT_REFUSED
} PgfTdsVerdict;

typedef struct PgfTdsLoginReply
{
	PgfTdsVerdict verdict;
	PgfTdsSession session;	/* if accepted */
	PgfTdsAddress redirect; /* if redirected; its host is a plain DNS name */
	int error_number;		/* if refused */
	char error_text[PGF_TDS_TEXT_SIZE];
} PgfTdsLoginReply;

/* Both take PGF_TDS_HEADER_SIZE bytes.  Reading fails on an impossible length. */
extern void pgf_tds_write_header(uint8_t *bytes, PgfTdsHeader header);
extern bool pgf_tds_read_header(const uint8_t *bytes, PgfTdsHeader *header);

/* What we send to Fabric.  Each replaces the message's contents. */
extern void pgf_tds_build_prelogin(PgfTdsMessage *message, const uint8_t *trace_id);
extern void pgf_tds_build_login(PgfTdsMessage *message,
								const PgfTdsLoginRequest *request);
extern void pgf_tds_build_token(PgfTdsMessage *message, const char *token);

/* Builds the stub server's answer to one of FreeTDS's login messages. */
extern void pgf_tds_build_stub_reply(PgfTdsMessage *message, uint8_t request_type,
									 const PgfTdsSession *session);

extern bool pgf_tds_parse_prelogin_reply(const uint8_t *data, size_t size,
										 PgfTdsPreloginReply *reply);
extern void pgf_tds_parse_login_reply(const uint8_t *data, size_t size,
									  PgfTdsLoginReply *reply);

#endif
