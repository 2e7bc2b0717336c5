/*
 * store.h
 *	  Queries on our private tables, run as the extension's owner.
 */
#ifndef PGF_STORE_H
#define PGF_STORE_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

#include "pg/compat.h"

typedef struct PgfRecord PgfRecord;

/*
 * pgf_store(query, argument...) returns a List of PgfRecord, palloc'd in the current
 * context.  Arguments are C strings, or NULL, and reach the query as text.  With no
 * transaction open, as in a worker, the query gets one of its own, which is committed.
 * Callers check privileges first.  Can throw.
 */
#define pgf_store(...)                                                                 \
	pgf_store_execute((const char *const[]){__VA_ARGS__},                              \
					  lengthof(((const char *const[]){__VA_ARGS__})))
extern List *pgf_store_execute(const char *const *query_and_arguments, int count);

/* The same, returning the first record or NULL. */
#define pgf_store_one(...) pgf_first_record(pgf_store(__VA_ARGS__))
extern PgfRecord *pgf_first_record(List *records);

/* Is the extension in this database, at this library's version?  Can throw. */
extern bool pgf_store_is_ready(void);

/* A column by name.  Null is NULL, -1 or false. */
extern const char *pgf_field(const PgfRecord *record, const char *column);
extern int64 pgf_field_count(const PgfRecord *record, const char *column);
extern bool pgf_field_bool(const PgfRecord *record, const char *column);

/* As arguments.  A negative count is null. */
extern const char *pgf_count_argument(int64 count);
extern const char *pgf_bool_argument(bool value);
extern const char *pgf_time_argument(TimestampTz time);

/*
 * Brackets other catalog work that may run in a worker: opens a transaction if none is
 * open, and keeps the current memory context.  Pass the result of one to the other.
 */
extern bool pgf_transaction_begin(void);
extern void pgf_transaction_end(bool began);

#endif
