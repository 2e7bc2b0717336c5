/*
 * options.h
 *	  The options of servers, user mappings, foreign tables and columns.
 *
 * The wrapper's validator calls pgf_options_validate().  Code that needs the values
 * calls pgf_options_apply() or pgf_table_options().  All three use one table of
 * options, so checking and reading cannot disagree.  They throw on an invalid option,
 * and their results are palloc'd.
 */
#ifndef PGF_OPTIONS_H
#define PGF_OPTIONS_H

#include "fabric/server/server.h"

/* Throws unless the current user may store these DefElems of a server or mapping. */
extern void pgf_options_validate(List *options, Oid catalog);

/*
 * Throws unless a server's option "engine" names an engine that suits its other
 * options.  _PG_init() sets it, since the engines are a higher layer.
 */
extern void (*pgf_check_engine_hook)(const PgfServer *server);

/* Raises the error for an option that a folder server cannot have. */
pg_noreturn extern void pgf_refuse_folder_option(const char *name);

/*
 * Fills in a server's fields from the DefElems of that catalog, and from defaults.
 * Returns the name of an option there that only a superuser may set, or NULL.
 */
extern const char *pgf_options_apply(List *options, Oid catalog, PgfServer *server);

/* The options of a foreign table or of one of its columns.  Absent ones are NULL. */
typedef struct PgfTableOptions
{
	const char *name;
	const char *schema_name;
	const char *query;
	bool pushdown;
} PgfTableOptions;

/* Reads the DefElems of pg_foreign_table or pg_attribute.  Throws if one is invalid. */
extern PgfTableOptions pgf_table_options(List *options, Oid catalog);

/*
 * Returns the position of a word, ignoring case, in a NULL-terminated list.  Throws if
 * the word is not there, naming "what" in the error.
 */
extern int pgf_parse_choice(const char *what, const char *word,
							const char *const *choices);

/* Is this host[:port][/path], with no user name, query or space? */
extern bool pgf_is_plain_address(const char *text);

/* Skips a leading UTF-8 byte order mark, which Windows editors may add. */
extern const char *pgf_skip_byte_order_mark(const char *text);

/* Splits "host[:port]" or "[tcp:]host[,port]".  Returns false if it is neither. */
extern bool pgf_parse_sql_host(const char *text, const char **host, int *port);

#endif
