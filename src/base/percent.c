/*
 * percent.c
 *	  Percent-encoding for URLs.
 */
#include "base/percent.h"

#include <ctype.h>
#include <string.h>

#include "base/arena.h"

void
pgf_percent_encode(char *encoded, const char *text, const char *kept)
{
	static const char digits[] = "0123456789ABCDEF";

	for (; *text != '\0'; text++)
	{
		unsigned char byte = (unsigned char) *text;

		if (byte < 128 && (isalnum(byte) || strchr("-._~", byte) || strchr(kept, byte)))
			*encoded++ = *text;
		else
		{
			*encoded++ = '%';
			*encoded++ = digits[byte >> 4];
			*encoded++ = digits[byte & 15];
		}
	}
	*encoded = '\0';
}

size_t
pgf_percent_decode(char *decoded, const char *text, size_t length)
{
	size_t size = 0;

	for (size_t i = 0; i < length; i++)
	{
		int high = text[i] == '%' && i + 2 < length ? pgf_hex_digit(text[i + 1]) : -1;
		int low = high >= 0 ? pgf_hex_digit(text[i + 2]) : -1;

		if (low >= 0)
		{
			decoded[size++] = (char) (high * 16 + low);
			i += 2;
		}
		else
			decoded[size++] = text[i];
	}
	return size;
}
