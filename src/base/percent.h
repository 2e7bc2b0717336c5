/*
 * percent.h
 *	  Percent-encoding for URLs.
 *
 * The caller provides the output buffer.  Nothing here allocates or throws, so both
 * functions are safe on any thread.
 */
#ifndef PGF_PERCENT_H
#define PGF_PERCENT_H

#include <stddef.h>

/*
 * Encodes every byte except the unreserved characters and those in "kept".  "encoded"
 * must have room for three times the text's length, plus a terminator.
 */
extern void pgf_percent_encode(char *encoded, const char *text, const char *kept);

/*
 * Decodes text, and returns the decoded length, which is at most "length".  Adds no
 * terminator.  A "%" that starts no valid escape is copied as it is.
 */
extern size_t pgf_percent_decode(char *decoded, const char *text, size_t length);

#endif
