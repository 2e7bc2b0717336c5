/*
 * tds_message.c
 *	  Builders and parsers of TDS login messages.
 *
 * Writing past the end of a message, or reading past the end of a reply, only sets a
 * flag, so each function checks once, at its end.  Integers are little-endian, except
 * in packet headers and PRELOGIN.
 */
#include "net/tds/tds_message.h"

#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#define TDS_VERSION_7_4 0x74000004
#define STATUS_LAST_PACKET 0x01
#define END_OF_LIST 0xFF
#define MIN_PACKET_SIZE 512

/* The most that one TLS record holds. */
#define WANTED_PACKET_SIZE 16384

#define HOST_CHARACTERS                                                                \
	"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._"

enum PreloginOptionId
{
	OPTION_VERSION,
	OPTION_ENCRYPTION,
	OPTION_INSTANCE,
	OPTION_THREAD_ID,
	OPTION_MARS,
	OPTION_TRACE_ID,
	OPTION_FEDAUTH_REQUIRED
};

enum Encryption
{
	ENCRYPTION_ON = 1,
	ENCRYPTION_UNSUPPORTED,
	ENCRYPTION_REQUIRED
};

/*
 * Byte offsets in LOGIN7's fixed part.  A name's field holds the offset of the text,
 * and its length in characters.
 */
enum LoginField
{
	LOGIN_LENGTH = 0,
	LOGIN_CLIENT_HOST = 36,
	LOGIN_USER = 40,
	LOGIN_PASSWORD = 44,
	LOGIN_APPLICATION = 48,
	LOGIN_SERVER = 52,
	LOGIN_EXTENSION = 56,
	LOGIN_LIBRARY = 60,
	LOGIN_LANGUAGE = 64,
	LOGIN_DATABASE = 68,
	LOGIN_SSPI = 78,
	LOGIN_ATTACH_FILE = 82,
	LOGIN_NEW_PASSWORD = 86,
	LOGIN_FIXED_SIZE = 94
};

/*
 * LOGIN7's flags.  They make a failure to open the database fatal, ask for ANSI
 * defaults and unlimited TEXTSIZE, accept any collation, and announce a feature list.
 */
static const uint8_t login_flags[] = {0xE0, 0x03, 0x00, 0x18};

#define FEATURE_FEDAUTH 0x02
#define FEATURE_UTF8 0x0A
#define FEDAUTH_LIBRARY_ADAL 0x02
#define FEDAUTH_WORKFLOW_PASSWORD 0x01 /* also used for service principals */

enum Token
{
	TOKEN_ERROR = 0xAA,
	TOKEN_INFO = 0xAB,
	TOKEN_LOGINACK = 0xAD,
	TOKEN_FEATUREEXTACK = 0xAE,
	TOKEN_ENVCHANGE = 0xE3,
	TOKEN_SESSIONSTATE = 0xE4,
	TOKEN_FEDAUTHINFO = 0xEE,
	TOKEN_DONE = 0xFD,
	TOKEN_DONEPROC = 0xFE,
	TOKEN_DONEINPROC = 0xFF
};

#define DONE_SIZE (PGF_TDS_DONE_SIZE - 1) /* after the token's type */

enum Change
{
	CHANGE_PACKET_SIZE = 4,
	CHANGE_COLLATION = 7,
	CHANGE_ROUTING = 20
};

typedef struct PreloginOption
{
	uint8_t id;
	const void *value;
	size_t size;
} PreloginOption;

typedef struct Reader
{
	const uint8_t *data;
	size_t left;
	bool failed;
} Reader;

static const uint8_t zeros[LOGIN_FIXED_SIZE];

/*
 * Converts text between encodings, as far as it is valid and fits. *output_size gives
 * the room, and receives the bytes written.  Returns true if all was converted.
 */
static bool
convert(const char *to, const char *from, const void *input, size_t input_size,
		void *output, size_t *output_size)
{
	iconv_t converter = iconv_open(to, from);
	char *in = (char *) input;
	char *out = output;
	size_t room = *output_size;

	if ((intptr_t) converter != -1)
	{
		iconv(converter, &in, &input_size, &out, &room);
		iconv_close(converter);
	}
	*output_size -= room;
	return input_size == 0;
}

static void
start_message(PgfTdsMessage *message)
{
	message->size = 0;
	message->failed = false;
}

static void
put_bytes(PgfTdsMessage *message, const void *bytes, size_t size)
{
	if (size > sizeof(message->data) - message->size)
	{
		message->failed = true;
		return;
	}
	memcpy(message->data + message->size, bytes, size);
	message->size += size;
}

/* Overwrites an integer that is already part of the message. */
static void
set_integer(PgfTdsMessage *message, size_t offset, size_t value, size_t width)
{
	for (size_t i = 0; i < width && !message->failed; i++)
		message->data[offset + i] = (uint8_t) (value >> (8 * i));
}

static void
put_integer(PgfTdsMessage *message, size_t value, size_t width)
{
	put_bytes(message, zeros, width);
	set_integer(message, message->size - width, value, width);
}

static void
put_big_endian(PgfTdsMessage *message, size_t value, size_t width)
{
	while (width-- > 0)
		put_integer(message, value >> (8 * width), 1);
}

/* Appends text as UTF-16, and returns the number of bytes written. */
static size_t
put_text(PgfTdsMessage *message, const char *text)
{
	size_t size = sizeof(message->data) - message->size;

	if (!convert("UTF-16LE", "UTF-8", text, strlen(text), message->data + message->size,
				 &size))
		message->failed = true;
	message->size += size;
	return size;
}

static Reader
take_part(Reader *reader, size_t size)
{
	Reader part = {.data = reader->data, .left = size};

	if (reader->failed || size > reader->left)
	{
		*reader = (Reader){.data = zeros, .failed = true};
		return *reader;
	}
	reader->data += size;
	reader->left -= size;
	return part;
}

static uint32_t
take_integer(Reader *reader, size_t width)
{
	Reader bytes = take_part(reader, width);
	uint32_t value = 0;

	for (size_t i = 0; i < bytes.left; i++)
		value |= (uint32_t) bytes.data[i] << (8 * i);
	return value;
}

static size_t
take_big_endian_16(Reader *reader)
{
	size_t high = take_integer(reader, 1);

	return high << 8 | take_integer(reader, 1);
}

/* Reads a length of "width" bytes, and returns a reader of that many bytes. */
static Reader
take_counted(Reader *reader, size_t width)
{
	return take_part(reader, take_integer(reader, width));
}

/*
 * Reads a character count of "width" bytes, then that much UTF-16 text, as UTF-8.
 * Returns false if only a part was copied.
 */
static bool
take_text(Reader *reader, size_t width, char *text, size_t capacity)
{
	Reader bytes = take_part(reader, 2 * (size_t) take_integer(reader, width));
	size_t size = capacity - 1;
	bool whole = convert("UTF-8", "UTF-16LE", bytes.data, bytes.left, text, &size);

	text[size] = '\0';
	return whole && !bytes.failed && strlen(text) == size;
}

void
pgf_tds_write_header(uint8_t *bytes, PgfTdsHeader header)
{
	bytes[0] = header.type;
	bytes[1] = header.is_last ? STATUS_LAST_PACKET : 0;
	bytes[2] = (uint8_t) (header.length >> 8);
	bytes[3] = (uint8_t) header.length;
	bytes[4] = (uint8_t) (header.session_id >> 8);
	bytes[5] = (uint8_t) header.session_id;
	bytes[6] = header.sequence;
	bytes[7] = 0;
}

bool
pgf_tds_read_header(const uint8_t *bytes, PgfTdsHeader *header)
{
	Reader reader = {.data = bytes, .left = PGF_TDS_HEADER_SIZE};

	header->type = (uint8_t) take_integer(&reader, 1);
	header->is_last = take_integer(&reader, 1) & STATUS_LAST_PACKET;
	header->length = take_big_endian_16(&reader);
	header->session_id = (uint16_t) take_big_endian_16(&reader);
	header->sequence = (uint8_t) take_integer(&reader, 1);
	return header->length >= PGF_TDS_HEADER_SIZE &&
		   header->length <= PGF_TDS_MAX_PACKET_SIZE;
}

/* Writes PRELOGIN's options: a table of ids, offsets and sizes, and then the values. */
static void
put_options(PgfTdsMessage *message, const PreloginOption *options, size_t count)
{
	size_t offset = 5 * count + 1;

	for (size_t i = 0; i < count; i++)
	{
		put_integer(message, options[i].id, 1);
		put_big_endian(message, offset, 2);
		put_big_endian(message, options[i].size, 2);
		offset += options[i].size;
	}
	put_integer(message, END_OF_LIST, 1);
	for (size_t i = 0; i < count; i++)
		put_bytes(message, options[i].value, options[i].size);
}

void
pgf_tds_build_prelogin(PgfTdsMessage *message, const uint8_t *trace_id)
{
	/* Fabric's gateway disconnects a client that sends no trace id. */
	const PreloginOption options[] = {
		{OPTION_VERSION, (const uint8_t[6]){1}, 6},
		{OPTION_ENCRYPTION, (const uint8_t[]){ENCRYPTION_ON}, 1},
		{OPTION_INSTANCE, zeros, 1},
		{OPTION_THREAD_ID, zeros, 4},
		{OPTION_MARS, zeros, 1},
		{OPTION_TRACE_ID, trace_id, PGF_TDS_TRACE_ID_SIZE},
		{OPTION_FEDAUTH_REQUIRED, (const uint8_t[]){1}, 1},
	};

	start_message(message);
	put_options(message, options, sizeof(options) / sizeof(options[0]));
}

static void
put_login_name(PgfTdsMessage *message, enum LoginField field, const char *name)
{
	set_integer(message, field, message->size, 2);
	set_integer(message, field + 2, put_text(message, name) / 2, 2);
}

static void
put_feature(PgfTdsMessage *message, uint8_t id, const uint8_t *data, size_t size)
{
	put_integer(message, id, 1);
	put_integer(message, size, 4);
	put_bytes(message, data, size);
}

void
pgf_tds_build_login(PgfTdsMessage *message, const PgfTdsLoginRequest *request)
{
	/* With this workflow the token is sent only when a server asks, after redirects. */
	const uint8_t fedauth[] = {FEDAUTH_LIBRARY_ADAL << 1 | request->echo_fedauth,
							   FEDAUTH_WORKFLOW_PASSWORD};
	size_t features_pointer;

	start_message(message);
	put_integer(message, 0, 4); /* the length, set below */
	put_integer(message, TDS_VERSION_7_4, 4);
	put_integer(message, WANTED_PACKET_SIZE, 4);
	put_bytes(message, zeros, 12); /* program version, process and connection ids */
	put_bytes(message, login_flags, sizeof(login_flags));
	put_bytes(message, zeros, LOGIN_FIXED_SIZE - message->size);

	put_login_name(message, LOGIN_CLIENT_HOST, "");
	put_login_name(message, LOGIN_USER, "");
	put_login_name(message, LOGIN_PASSWORD, "");
	put_login_name(message, LOGIN_APPLICATION, request->application);
	put_login_name(message, LOGIN_SERVER, request->server_name);

	features_pointer = message->size;
	set_integer(message, LOGIN_EXTENSION, features_pointer, 2);
	set_integer(message, LOGIN_EXTENSION + 2, 4, 2);
	put_integer(message, 0, 4);

	put_login_name(message, LOGIN_LIBRARY, "DB-Library");
	put_login_name(message, LOGIN_LANGUAGE, "");
	put_login_name(message, LOGIN_DATABASE, request->database);
	put_login_name(message, LOGIN_SSPI, "");
	put_login_name(message, LOGIN_ATTACH_FILE, "");
	put_login_name(message, LOGIN_NEW_PASSWORD, "");

	/* Fabric accepts the feature list only at the end of the message. */
	set_integer(message, features_pointer, message->size, 4);
	put_feature(message, FEATURE_FEDAUTH, fedauth, sizeof(fedauth));
	put_feature(message, FEATURE_UTF8, (const uint8_t[]){1}, 1);
	put_integer(message, END_OF_LIST, 1);
	set_integer(message, LOGIN_LENGTH, message->size, 4);
}

void
pgf_tds_build_token(PgfTdsMessage *message, const char *token)
{
	size_t size;

	start_message(message);
	put_bytes(message, zeros, 8);
	size = put_text(message, token);
	set_integer(message, 0, size + 4, 4);
	set_integer(message, 4, size, 4);
}

static void
put_change(PgfTdsMessage *message, enum Change change, const void *value, size_t size,
		   size_t count)
{
	put_integer(message, TOKEN_ENVCHANGE, 1);
	put_integer(message, size + 3, 2);
	put_integer(message, change, 1);
	put_integer(message, count, 1);
	put_bytes(message, value, size);
	put_integer(message, 0, 1); /* no old value */
}

/* Writes the tokens of a successful login, with the real session's settings. */
static void
put_acceptance(PgfTdsMessage *message, const PgfTdsSession *session)
{
	uint8_t digits[10] = {0}; /* five, in UTF-16 */
	size_t first = sizeof(digits);

	for (size_t rest = session->packet_size; rest > 0 && first > 0; rest /= 10)
		digits[first -= 2] = (uint8_t) ('0' + rest % 10);
	put_change(message, CHANGE_PACKET_SIZE, digits + first, sizeof(digits) - first,
			   (sizeof(digits) - first) / 2);
	if (session->has_collation)
		put_change(message, CHANGE_COLLATION, session->collation,
				   sizeof(session->collation), sizeof(session->collation));

	put_integer(message, TOKEN_LOGINACK, 1);
	put_integer(message, 10, 2);
	put_integer(message, 1, 1); /* the language is T-SQL */
	put_big_endian(message, TDS_VERSION_7_4, 4);
	put_integer(message, 0, 1); /* no product name */
	put_bytes(message, (const uint8_t[4]){12},
			  4); /* the server version that Fabric reports */
}

void
pgf_tds_build_stub_reply(PgfTdsMessage *message, uint8_t request_type,
						 const PgfTdsSession *session)
{
	const PreloginOption options[] = {
		{OPTION_VERSION, (const uint8_t[6]){12}, 6},
		{OPTION_ENCRYPTION, (const uint8_t[]){ENCRYPTION_UNSUPPORTED}, 1},
	};

	start_message(message);
	if (request_type == PGF_TDS_PRELOGIN)
	{
		put_options(message, options, sizeof(options) / sizeof(options[0]));
		return;
	}
	if (request_type == PGF_TDS_LOGIN)
		put_acceptance(message, session);
	put_integer(message, TOKEN_DONE, 1);
	put_bytes(message, zeros, DONE_SIZE);
}

bool
pgf_tds_parse_prelogin_reply(const uint8_t *data, size_t size,
							 PgfTdsPreloginReply *reply)
{
	Reader table = {.data = data, .left = size};
	uint32_t id;

	*reply = (PgfTdsPreloginReply){0};
	while ((id = take_integer(&table, 1)) != END_OF_LIST)
	{
		Reader whole = {.data = data, .left = size};
		Reader value;
		uint32_t first_byte;

		take_part(&whole, take_big_endian_16(&table));
		value = take_part(&whole, take_big_endian_16(&table));
		if (table.failed || value.failed)
			return false;

		first_byte = take_integer(&value, 1);
		if (id == OPTION_ENCRYPTION)
			reply->encrypts =
				first_byte == ENCRYPTION_ON || first_byte == ENCRYPTION_REQUIRED;
		else if (id == OPTION_FEDAUTH_REQUIRED)
			reply->requires_fedauth = first_byte == 1;
	}
	return true;
}

/* Returns -1 unless the text is a number, and no more than "limit". */
static long
parse_number(const char *text, long limit)
{
	char *end;
	long number = strtol(text, &end, 10);

	return end > text && *end == '\0' && number <= limit ? number : -1;
}

/*
 * Parses a redirect.  The name is host[\instance][:port], and a port in the name
 * overrides the separate port field.
 */
static bool
parse_routing(Reader route, PgfTdsAddress *address)
{
	bool is_tcp = take_integer(&route, 1) == 0;
	char *name = address->server_name;
	char *colon;
	size_t host_length;

	address->port = (int) take_integer(&route, 2);
	if (!is_tcp || !take_text(&route, 2, name, sizeof(address->server_name)))
		return false;
	colon = strrchr(name, ':');
	if (colon != NULL)
	{
		address->port = (int) parse_number(colon + 1, UINT16_MAX);
		*colon = '\0';
	}
	host_length = strcspn(name, "\\");
	memcpy(address->host, name, host_length);
	address->host[host_length] = '\0';

	/* OpenSSL would let an empty name, or one with a leading dot, match other hosts. */
	return address->port > 0 && host_length > 0 && name[0] != '.' &&
		   strspn(name, HOST_CHARACTERS) == host_length;
}

static void
raise_verdict(PgfTdsLoginReply *reply, PgfTdsVerdict verdict)
{
	if (verdict > reply->verdict)
		reply->verdict = verdict;
}

/* Parses an ENVCHANGE token, which gives a packet size, a collation or a redirect. */
static bool
parse_change(Reader change, PgfTdsLoginReply *reply)
{
	PgfTdsSession *session = &reply->session;
	char digits[8];
	long packet_size;
	Reader collation;

	switch (take_integer(&change, 1))
	{
		case CHANGE_PACKET_SIZE:
			if (!take_text(&change, 1, digits, sizeof(digits)))
				return false;
			packet_size = parse_number(digits, PGF_TDS_MAX_PACKET_SIZE);
			session->packet_size = (size_t) packet_size;
			return packet_size >= MIN_PACKET_SIZE;
		case CHANGE_COLLATION:
			collation = take_counted(&change, 1);
			session->has_collation = collation.left == sizeof(session->collation);
			if (session->has_collation)
				memcpy(session->collation, collation.data, collation.left);
			return !change.failed;
		case CHANGE_ROUTING:
			raise_verdict(reply, PGF_TDS_VERDICT_REDIRECTED);
			return parse_routing(take_counted(&change, 2), &reply->redirect);
		default:
			return !change.failed;
	}
}

static bool
parse_error(Reader error, PgfTdsLoginReply *reply)
{
	reply->verdict = PGF_TDS_VERDICT_REFUSED;
	reply->error_number = (int) take_integer(&error, 4);
	take_part(&error, 2); /* state and severity */
	take_text(&error, 2, reply->error_text, sizeof(reply->error_text));
	return !error.failed;
}

/* Parses one token, TDS's unit of a reply.  Returns false if it is bad or unknown. */
static bool
parse_token(Reader *reader, PgfTdsLoginReply *reply)
{
	Reader body;

	switch (take_integer(reader, 1))
	{
		case TOKEN_ERROR:
			return parse_error(take_counted(reader, 2), reply);
		case TOKEN_ENVCHANGE:
			return parse_change(take_counted(reader, 2), reply);
		case TOKEN_LOGINACK:
			raise_verdict(reply, PGF_TDS_VERDICT_ACCEPTED);
			body = take_counted(reader, 2);
			take_part(&body, 1); /* the language */
			return take_integer(&body, 1) == TDS_VERSION_7_4 >> 24;
		case TOKEN_FEDAUTHINFO:
			/*
			 * Ignore the authority that the server suggests.  Only the configured
			 * authority may receive our secret.
			 */
			raise_verdict(reply, PGF_TDS_VERDICT_WANTS_TOKEN);
			take_counted(reader, 4);
			break;
		case TOKEN_SESSIONSTATE:
			take_counted(reader, 4);
			break;
		case TOKEN_INFO:
			take_counted(reader, 2);
			break;
		case TOKEN_FEATUREEXTACK:
			while (!reader->failed && take_integer(reader, 1) != END_OF_LIST)
				take_counted(reader, 4);
			break;
		case TOKEN_DONE:
		case TOKEN_DONEPROC:
		case TOKEN_DONEINPROC:
			take_part(reader, DONE_SIZE);
			break;
		default:
			return false;
	}
	return !reader->failed;
}

void
pgf_tds_parse_login_reply(const uint8_t *data, size_t size, PgfTdsLoginReply *reply)
{
	Reader reader = {.data = data, .left = size};

	*reply = (PgfTdsLoginReply){.session.packet_size = PGF_TDS_LOGIN_PACKET_SIZE};

	/* The first error gives the cause; a later one says only that the login failed. */
	while (reader.left > 0 && reply->verdict != PGF_TDS_VERDICT_REFUSED)
	{
		if (!parse_token(&reader, reply))
		{
			reply->verdict = PGF_TDS_VERDICT_MALFORMED;
			return;
		}
	}
}
