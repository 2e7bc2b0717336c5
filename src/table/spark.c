/*
 * spark.c
 *	  A table's location, as Spark and the Delta log spell it.
 */
#include "postgres.h"

#include "fabric/rest/discovery.h"
#include "pg/quote.h"
#include "pg/text.h"
#include "table/spark.h"

char *
pgf_spark_location(const PgfTable *table)
{
	const PgfLakehouse *lakehouse = pgf_lakehouse(table->server);

	pgf_require_fabric(table->server, "Spark");
	return psprintf("abfss://%s@onelake.dfs.fabric.microsoft.com/%s/Tables/%s%s%s",
					lakehouse->workspace_id, lakehouse->id,
					lakehouse->has_schemas ? table->schema : "",
					lakehouse->has_schemas ? "/" : "", table->name);
}

const char *
pgf_table_location(const PgfTable *table)
{
	char *folder;

	if (table->folder == NULL)
		return pgf_to_utf8(pgf_spark_location(table));
	folder = pstrdup(table->folder);
	canonicalize_path(folder);
	return pgf_to_utf8(folder);
}

char *
pgf_spark_table(const PgfTable *table)
{
	return psprintf("delta.%s", pgf_spark_identifier(pgf_spark_location(table)));
}
