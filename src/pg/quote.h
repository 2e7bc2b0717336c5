/*
 * quote.h
 *	  Quoting text for T-SQL, Spark SQL, JSON, URLs and table names.
 *
 * Pass every name or value through the matching function before putting it in a
 * command.  Results are palloc'd.  pgf_spark_identifier() throws for a name that Spark
 * cannot read, and pgf_url_component() for text that has no UTF-8 form.
 */
#ifndef PGF_QUOTE_H
#define PGF_QUOTE_H

#include "pg/compat.h"

extern char *pgf_tsql_identifier(const char *name); /* [name] */
extern char *pgf_tsql_literal(const char *text);	/* N'text' */
extern char *pgf_backticked(const char *name);		/* for people to read */
extern char *pgf_spark_identifier(const char *name);
extern char *pgf_spark_literal(const char *text);

/* Returns a JSON string literal, which is also valid in Python. */
extern char *pgf_json_literal(const char *text);

/* A path segment, query value or form value: converted to UTF-8 and percent-encoded. */
extern char *pgf_url_component(const char *text);

/* A part of a table name, quoted if pgf_name_parse() needs that to read it back. */
extern char *pgf_name_part(const char *part);

#endif
