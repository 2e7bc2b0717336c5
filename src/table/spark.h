/*
 * spark.h
 *	  A table's location, as Spark and the Delta log spell it.  Results are palloc'd.
 */
#ifndef PGF_SPARK_H
#define PGF_SPARK_H

#include "table/table.h"

/* The table's abfss:// location, not percent-encoded.  Can throw. */
extern char *pgf_spark_location(const PgfTable *table);

/* The same, or a folder's path, in UTF-8: how absolute paths in a log start. */
extern const char *pgf_table_location(const PgfTable *table);

/*
 * The table in Spark SQL.  By location, because Spark's catalog ignores letter case,
 * and a command must reach the very folder whose log we checked.  Can throw.
 */
extern char *pgf_spark_table(const PgfTable *table);

#endif
