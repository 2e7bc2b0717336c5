/*
 * sql_endpoint.h
 *	  Table health and table lists from a lakehouse's SQL analytics endpoint.
 *
 * The endpoint is the read-only T-SQL service that Fabric gives each lakehouse.  Call
 * pgf_endpoint_health() for one table.  To overlap several queries, first call
 * pgf_endpoint_prefetch_health() for each table.
 *
 * Results are palloc'd.  The calls can be cancelled, can throw, and need no
 * transaction.
 */
#ifndef PGF_SQL_ENDPOINT_H
#define PGF_SQL_ENDPOINT_H

#include "fabric/endpoint/sql_session.h"
#include "fabric/server/table_ref.h"

#define PGF_ENDPOINT_BINS 9

/* The row that sys.sp_get_table_health_metrics returns.  A null count is -1. */
typedef struct PgfEndpointHealth
{
	int anomaly_type;
	const char *anomaly; /* palloc'd, or NULL */
	int64 snapshot_version;
	int64 checkpoint_version;
	int64 physical_row_count;
	int64 deleted_row_count;
	int64 file_count;
	int64 deleted_bitmap_count;
	int64 file_size_bytes;
	int64 row_count_histogram[PGF_ENDPOINT_BINS];
	int64 deleted_row_histogram[PGF_ENDPOINT_BINS];
	int64 file_size_histogram[PGF_ENDPOINT_BINS];
} PgfEndpointHealth;

/* Sends a table's health query without waiting.  Returns NULL if it was not sent. */
extern PgfSqlStream *pgf_endpoint_prefetch_health(const PgfTable *table);

/*
 * Reads the answer to the query "asked", or runs the query now if "asked" is NULL.
 * Returns false if the endpoint lacks the health procedure.  Throws
 * ERRCODE_UNDEFINED_TABLE if the endpoint does not know the table.
 */
extern bool pgf_endpoint_health(const PgfTable *table, PgfSqlStream *asked,
								PgfEndpointHealth *health);

/* The tables that the endpoint knows, as a list of PgfTable. */
extern List *pgf_endpoint_tables(const PgfServer *server);

#endif
