/*
 * pattern.h
 *	  Table names in whose unquoted parts "*" stands for any text.
 */
#ifndef PGF_PATTERN_H
#define PGF_PATTERN_H

#include "table/table.h"

typedef struct PgfPatternPart
{
	const char *text;
	bool is_wild;
} PgfPatternPart;

typedef struct PgfPattern
{
	List *servers; /* OIDs of those that match, and that the current user may use */
	PgfPatternPart schema;
	PgfPatternPart name;
} PgfPattern;

/* Results are palloc'd.  Both can throw, and neither asks Fabric about tables. */
extern PgfPattern pgf_parse_pattern(const char *text);

/* The one spelling under which a server's policy is stored. */
extern char *pgf_pattern_text(const char *server_name, const PgfPattern *pattern);

#endif
