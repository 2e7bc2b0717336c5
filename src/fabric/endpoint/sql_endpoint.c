/*
 * sql_endpoint.c
 *	  The health procedure and the list of tables of a SQL analytics endpoint.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "fabric/endpoint/sql_endpoint.h"
#include "pg/quote.h"
#include "pg/text.h"

#define HEALTH_PROCEDURE "sys.sp_get_table_health_metrics"

/* The procedure's parameter is an nvarchar(256), which silently cuts a longer name. */
#define MAX_NAME_UNITS 256

#define INVALID_OBJECT_NAME 208
#define NO_SUCH_PROCEDURE 2812

static const char *const row_bins[PGF_ENDPOINT_BINS] = {
	"[0]",		  "[1,10)",	   "[10,100)", "[100,1k)", "[1k,10k)",
	"[10k,100k)", "[100k,1M)", "[1M,10M)", "[10M+)"};

static const char *const size_bins[PGF_ENDPOINT_BINS] = {
	"[0]",			"[1,1KiB)",		"[1KiB,16KiB)", "[16KiB,256KiB)", "[256KiB,4MiB)",
	"[4MiB,64MiB)", "[64MiB,1GiB)", "[1GiB,16GiB)", "[16GiB+)"};

typedef struct HealthQuery
{
	const PgfTable *table;
	PgfEndpointHealth *health;
	int rows;
} HealthQuery;

typedef struct TablesQuery
{
	const PgfServer *server;
	List *tables;
} TablesQuery;

pg_noreturn static void
raise_unexpected_health(const PgfTable *table, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_FDW_INVALID_DATA_TYPE),
			errmsg("unexpected result from %s for table \"%s\"", HEALTH_PROCEDURE,
				   table->label),
			errdetail_internal("%s", detail),
			errhint("Pass source => 'delta_log' to read the table's log instead."));
}

/* Returns the value of the column named prefix + suffix, or a null if it is absent. */
static PgfTdsValue
value_named(const PgfTds *tds, const char *prefix, const char *suffix)
{
	size_t length = strlen(prefix);
	int count = pgf_tds_column_count(tds);

	for (int column = 0; column < count; column++)
	{
		const char *name = pgf_tds_column_name(tds, column);

		if (strncmp(name, prefix, length) == 0 && strcmp(name + length, suffix) == 0)
			return pgf_tds_value(tds, column);
	}
	return (PgfTdsValue){.kind = PGF_TDS_NULL};
}

/* Reads an integer column, and returns -1 if the value is null or absent. */
static int64
read_count(const PgfTds *tds, const PgfTable *table, const char *prefix,
		   const char *suffix)
{
	PgfTdsValue value = value_named(tds, prefix, suffix);

	if (value.kind == PGF_TDS_NULL)
		return -1;
	if (value.kind != PGF_TDS_INTEGER)
		raise_unexpected_health(
			table, psprintf("Column \"%s%s\" is not an integer.", prefix, suffix));

	/* A negative count is an overflow or a marker, so report it as unknown. */
	return Max(value.integer, -1);
}

static char *
copy_text(PgfTdsValue value)
{
	return value.kind == PGF_TDS_TEXT ? pnstrdup(value.text, value.length) : NULL;
}

static void
read_health_row(const PgfTds *tds, const PgfTable *table, PgfEndpointHealth *health)
{
	int64 anomaly_type = read_count(tds, table, "PotentialAnomalyType", "");

	if (anomaly_type < 0 || anomaly_type > PG_INT32_MAX)
		raise_unexpected_health(table, "It has no PotentialAnomalyType.");
	health->anomaly_type = (int) anomaly_type;
	health->anomaly =
		pgf_readable(copy_text(value_named(tds, "PotentialAnomalyDescription", "")));

	health->snapshot_version = read_count(tds, table, "SnapshotVersion", "");
	health->checkpoint_version = read_count(tds, table, "CheckpointVersion", "");
	health->physical_row_count = read_count(tds, table, "PhysicalRowCount", "");
	health->deleted_row_count = read_count(tds, table, "DeletedRowCount", "");
	health->file_count = read_count(tds, table, "FileCount", "");
	health->deleted_bitmap_count = read_count(tds, table, "DeletedBitmapCount", "");
	health->file_size_bytes = read_count(tds, table, "FileSizeInBytes", "");
	for (int bin = 0; bin < PGF_ENDPOINT_BINS; bin++)
	{
		health->row_count_histogram[bin] =
			read_count(tds, table, "FileRowCount", row_bins[bin]);
		health->deleted_row_histogram[bin] =
			read_count(tds, table, "FileDeletedRowCount", row_bins[bin]);
		health->file_size_histogram[bin] =
			read_count(tds, table, "FileSize", size_bins[bin]);
	}
}

static void
read_health(PgfTds *tds, void *argument)
{
	HealthQuery *query = argument;

	for (query->rows = 0; pgf_tds_next_row(tds); query->rows++)
		if (query->rows == 0)
			read_health_row(tds, query->table, query->health);
}

/* Counts UTF-16 code units, in which T-SQL measures an nvarchar. */
static int
utf16_length(const char *text)
{
	int units = 0;

	for (const char *c = pgf_to_utf8(text); *c;)
	{
		int bytes = pg_encoding_mblen(PG_UTF8, c);

		units += bytes == 4 ? 2 : 1;
		c += bytes;
	}
	return units;
}

static char *
health_batch(const PgfTable *table)
{
	char *name = psprintf("%s.%s", pgf_tsql_identifier(table->schema),
						  pgf_tsql_identifier(table->name));

	if (utf16_length(name) > MAX_NAME_UNITS)
		ereport(ERROR, errcode(ERRCODE_NAME_TOO_LONG),
				errmsg("name of table \"%s\" is too long for %s", table->label,
					   HEALTH_PROCEDURE),
				errdetail("It takes %d characters, with the schema and brackets.",
						  MAX_NAME_UNITS),
				errhint("Pass source => 'delta_log' to read the table's log instead."));
	return psprintf("EXEC %s %s", HEALTH_PROCEDURE, pgf_tsql_literal(name));
}

PgfSqlStream *
pgf_endpoint_prefetch_health(const PgfTable *table)
{
	return pgf_sql_send(table->server, health_batch(table));
}

bool
pgf_endpoint_health(const PgfTable *table, PgfSqlStream *asked,
					PgfEndpointHealth *health)
{
	const char *batch = health_batch(table);
	HealthQuery query = {.table = table, .health = health};
	PgfTdsError error;

	if (asked ? pgf_sql_receive(asked, batch, read_health, &query, &error)
			  : pgf_sql_run(table->server, batch, read_health, &query, &error))
	{
		if (query.rows != 1)
			raise_unexpected_health(table,
									psprintf("It has %d rows, not 1.", query.rows));
		return true;
	}

	/*
	 * Microsoft documents no error numbers for a missing table or a missing procedure,
	 * so match the messages as well.
	 */
	if (error.number == INVALID_OBJECT_NAME ||
		strstr(error.text, "Cannot find the object"))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("table \"%s\" is not known to the SQL endpoint", table->label),
				errdetail_internal("%s", pgf_sql_detail(&error)),
				errhint("A new table can take minutes to appear there. Pass source => "
						"'delta_log' to read its log instead."));
	if (error.number == NO_SUCH_PROCEDURE ||
		strstr(error.text, "is not available in this version"))
		return false;
	pgf_sql_raise(table->server,
				  psprintf("check the health of table \"%s\"", table->label), &error);
}

static void
read_tables(PgfTds *tds, void *argument)
{
	TablesQuery *query = argument;

	query->tables = NIL;
	while (pgf_tds_next_row(tds))
	{
		const char *schema = copy_text(value_named(tds, "schema_name", ""));
		const char *name = copy_text(value_named(tds, "name", ""));

		/*
		 * SCHEMA_NAME() is NULL for a schema that this identity may not see.  A name
		 * that our encoding cannot hold must fail only when its own table is asked for.
		 */
		if (schema != NULL && name != NULL)
			query->tables =
				lappend(query->tables, pgf_table(query->server, pgf_readable(schema),
												 pgf_readable(name)));
	}
}

List *
pgf_endpoint_tables(const PgfServer *server)
{
	TablesQuery query = {.server = server};
	PgfTdsError error;

	if (!pgf_sql_run(
			server,
			"SELECT SCHEMA_NAME(schema_id) AS schema_name, name FROM sys.tables",
			read_tables, &query, &error))
		pgf_sql_raise(server, "list the tables", &error);
	return query.tables;
}
