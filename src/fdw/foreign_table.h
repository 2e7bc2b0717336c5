/*
 * foreign_table.h
 *	  A foreign table as its definition describes it.  Nothing here uses the network.
 */
#ifndef PGF_FOREIGN_TABLE_H
#define PGF_FOREIGN_TABLE_H

#include "access/attnum.h"

#include "fabric/server.h"

/* The most digits that a T-SQL decimal has. */
#define PGF_MAX_PRECISION 38

/* How the endpoint may compare a column's values, going by its declared type. */
typedef enum PgfFamily
{
	PGF_FAMILY_NONE, /* it may not */
	PGF_FAMILY_BOOLEAN,
	PGF_FAMILY_INTEGER,
	PGF_FAMILY_DECIMAL,
	PGF_FAMILY_FLOAT,
	PGF_FAMILY_TEXT,
	PGF_FAMILY_DATE,
	PGF_FAMILY_TIMESTAMP,
	PGF_FAMILY_TIMESTAMPTZ
} PgfFamily;

typedef struct PgfForeignColumn
{
	AttrNumber number;
	const char *local_name;
	const char *remote_name;
	const char *sql; /* in a query on the table's source */
	Oid type;
	int32 typmod;
	bool pushdown;
	PgfFamily family;
	int precision; /* of a decimal; 0 if it is not declared */
	int scale;
} PgfForeignColumn;

typedef struct PgfForeignTable
{
	const char *name;
	Oid server_oid;
	bool pushdown;
	const char *source; /* what follows FROM */
	const char *batch;	/* in place of a source: a query that is sent as it is */
	int column_count;
	PgfForeignColumn
		*columns; /* by attribute number less one; dropped ones are zeros */
} PgfForeignTable;

/* The caller holds a lock on the relation.  The result is palloc'd. */
extern PgfForeignTable *pgf_foreign_table(Oid relation_oid);

/* pgf_server_load(), for reading or importing foreign tables. */
extern PgfServer *pgf_foreign_server(Oid server_oid, Oid role);

/* The attribute numbers of the columns that are not dropped. */
extern List *pgf_all_columns(const PgfForeignTable *table);

extern PgfFamily pgf_family_of(Oid type);

#endif
