/*
 * tds_retype.h
 *	  Hiding UTF-8 columns from FreeTDS's character conversion.
 *
 * The relay passes the first packet of each reply through pgf_tds_retype_utf8(), so
 * FreeTDS sees such columns as binary and skips its slow conversion.
 * pgf_tds_describe() recognizes the mark, and reports them as text again.  Nothing here
 * throws, allocates, does I/O, or depends on PostgreSQL or FreeTDS.
 */
#ifndef PGF_TDS_RETYPE_H
#define PGF_TDS_RETYPE_H

#include <stddef.h>
#include <stdint.h>

/* The user type that marks a varbinary as text.  Real user types are small numbers. */
#define PGF_TDS_UTF8_USER_TYPE 0x38465455

/*
 * Edits the contents of a reply's first packet in place.  Each UTF-8 varchar column
 * that is described before the first row becomes a marked varbinary.  Returns the new
 * size, which is no larger.
 */
extern size_t pgf_tds_retype_utf8(uint8_t *data, size_t size);

#endif
