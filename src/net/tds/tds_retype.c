/*
 * tds_retype.c
 *	  Hiding UTF-8 columns from FreeTDS's character conversion.
 *
 * FreeTDS passes every varchar through its converter, even from UTF-8 to UTF-8, and
 * db-lib cannot turn that off.  On a table of text, this takes a quarter of a scan's
 * time.  A varbinary has the same layout on the wire and is only copied, so it is
 * enough to change the column's type in the result's description.
 *
 * Each column is changed independently.  We stop at anything unknown or truncated, and
 * FreeTDS converts the remaining columns as usual.
 */
#include "net/tds/tds_retype.h"

#include <stdbool.h>
#include <string.h>

#include "net/tds/tds_message.h"

#define COLUMNS_TOKEN 0x81
#define NO_COLUMNS 0xFFFF

#define VARBINARY 0xA5
#define VARCHAR 0xA7

/*
 * A column: user type (4 bytes), flags (2), type (1), the type's details, and a name.
 */
#define TYPE_OFFSET 6
#define DETAILS_OFFSET 7
#define COLLATION_OFFSET 9
#define COLLATION_SIZE 5
#define UTF8_OFFSET (COLLATION_OFFSET + 3)
#define UTF8_FLAG 0x04

typedef struct Packet
{
	uint8_t *next;
	size_t left;
} Packet;

static bool
skip(Packet *packet, size_t size)
{
	if (size > packet->left)
		return false;
	packet->next += size;
	packet->left -= size;
	return true;
}

/* Returns the size of the details that follow a type byte, or -1 if it is unknown. */
static int
details_size(uint8_t type)
{
	switch (type)
	{
		case 0x28: /* date, and the types of fixed size that Fabric stores */
		case 0x30:
		case 0x32:
		case 0x34:
		case 0x38:
		case 0x3B:
		case 0x3E:
		case 0x7F:
			return 0;
		case 0x24: /* a size or a scale */
		case 0x26:
		case 0x29:
		case 0x2A:
		case 0x2B:
		case 0x68:
		case 0x6D:
		case 0x6E:
		case 0x6F:
			return 1;
		case VARBINARY:
			return 2;
		case 0x6A: /* decimal and numeric: size, precision and scale */
		case 0x6C:
			return 3;
		case VARCHAR:
		case 0xAF: /* char, nvarchar and nchar */
		case 0xE7:
		case 0xEF:
			return 2 + COLLATION_SIZE;
		default:
			return -1;
	}
}

/* Rewrites a varchar column as a marked varbinary, and removes its collation. */
static void
retype(Packet *packet)
{
	uint8_t *column = packet->next;

	for (int i = 0; i < 4; i++)
		column[i] = (uint8_t) (PGF_TDS_UTF8_USER_TYPE >> 8 * i);
	column[TYPE_OFFSET] = VARBINARY;
	packet->left -= COLLATION_SIZE;
	memmove(column + COLLATION_OFFSET, column + COLLATION_OFFSET + COLLATION_SIZE,
			packet->left - COLLATION_OFFSET);
}

/* Steps over a column, retyping it if it is a UTF-8 varchar.  False means stop. */
static bool
pass_column(Packet *packet)
{
	const uint8_t *column = packet->next;
	int details;

	if (packet->left > COLLATION_OFFSET + COLLATION_SIZE &&
		column[TYPE_OFFSET] == VARCHAR && (column[UTF8_OFFSET] & UTF8_FLAG))
		retype(packet);

	details = packet->left > TYPE_OFFSET ? details_size(column[TYPE_OFFSET]) : -1;
	return details >= 0 && skip(packet, DETAILS_OFFSET + details) && packet->left > 0 &&
		   skip(packet, 1 + 2 * packet->next[0]);
}

/* Steps over a token that can come before the first row.  False means stop. */
static bool
pass_token(Packet *packet)
{
	int number;

	if (packet->left < 3)
		return false;
	number = packet->next[1] | packet->next[2] << 8;
	switch (packet->next[0])
	{
		case 0xA9: /* ORDER, INFO and ENVCHANGE give their size */
		case 0xAB:
		case 0xE3:
			return skip(packet, 3 + number);
		case 0xFD:
		case 0xFE:
		case 0xFF:
			return skip(packet, PGF_TDS_DONE_SIZE);
		case COLUMNS_TOKEN:
			if (number == NO_COLUMNS || !skip(packet, 3))
				return false;
			while (number > 0 && pass_column(packet))
				number--;
			return number == 0;
		default:
			return false;
	}
}

size_t
pgf_tds_retype_utf8(uint8_t *data, size_t size)
{
	Packet packet = {data, size};

	while (pass_token(&packet))
		continue;
	return (size_t) (packet.next - data) + packet.left;
}
