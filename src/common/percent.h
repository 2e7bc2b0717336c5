/*
 * percent.h
 *	  Percent-encoding for URLs.  Safe on any thread.
 */
#ifndef PGF_PERCENT_H
#define PGF_PERCENT_H

#include <stddef.h>

/*
 * Encodes every byte but the unreserved characters and those in "kept".  "encoded" has
 * room for three times the text's length, and a terminator.
 */
extern void pgf_percent_encode(char *encoded, const char *text, const char *kept);

/*
 * Returns the decoded length, which is no greater, and adds no terminator.  A "%" that
 * starts no escape stays.
 */
extern size_t pgf_percent_decode(char *decoded, const char *text, size_t length);

#endif
