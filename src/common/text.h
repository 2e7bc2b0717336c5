/*
 * text.h
 *	  Text on its way in and out.
 *
 * Code that sees PostgreSQL keeps text in the database's encoding, and converts at the
 * wire, where everything is UTF-8.  Results are palloc'd or the argument itself.
 */
#ifndef PGF_TEXT_H
#define PGF_TEXT_H

#include "common/compat.h"

extern const char *pgf_to_utf8(const char *text);

/* Throws if the text is invalid or the database cannot hold it.  NULL stays NULL. */
extern const char *pgf_from_utf8(const char *utf8);

/*
 * The same for messages, where a few question marks beat an error.  Long text is
 * clipped.  NULL stays NULL.
 */
extern const char *pgf_readable(const char *utf8);

/* A copy without the white space around it. */
extern char *pgf_trim(const char *text);

/* Drops any of these characters from the end, in place, but never the first. */
extern char *pgf_strip_end(char *text, const char *characters);

/* Is it one run of visible ASCII characters, and so safe in a header? */
extern bool pgf_is_printable_word(const char *text);

/* A form in which names that differ only in letter case or Unicode form are equal. */
extern char *pgf_fold(const char *name);

/* "2,688", and "1.2 GiB". */
extern char *pgf_format_count(int64 count);
extern char *pgf_format_bytes(int64 bytes);

#endif
