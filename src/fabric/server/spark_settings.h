/*
 * spark_settings.h
 *	  The server option spark_settings.
 *
 * pgf_parse_spark_settings() checks the option when a server is read.
 * pgf_spark_settings_literal() later writes the list into the code sent to Spark.
 * Results are palloc'd.
 */
#ifndef PGF_SPARK_SETTINGS_H
#define PGF_SPARK_SETTINGS_H

#include "nodes/pg_list.h"

/*
 * Reads "key=value, ...", and throws unless each is allowed.  The entries are opaque.
 */
extern List *pgf_parse_spark_settings(const char *text);

/* Returns the settings as a Python dictionary literal. */
extern char *pgf_spark_settings_literal(const List *settings);

#endif
