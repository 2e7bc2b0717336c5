/*
 * convert.h
 *	  The endpoint's types and values as PostgreSQL's.
 */
#ifndef PGF_CONVERT_H
#define PGF_CONVERT_H

#include "nodes/execnodes.h"

#include "fdw/foreign_table.h"
#include "net/tds_value.h"

typedef struct PgfConverter
{
	PgfTdsColumn remote;
	Oid type; /* that a value is read as */

	bool keeps_utf8;
	int max_length;	   /* of a varchar(n), in characters; else 0 */
	bool warns_of_cut; /* until it has done so */

	/* From there to the declared type, if that differs. */
	ExprState *cast;
	ExprContext *context;
} PgfConverter;

/* Lives in the current memory context.  Throws if there is no such conversion. */
extern PgfConverter pgf_converter(PgfTdsColumn remote, Oid type, int32 typmod);

/* The column's value in the current row, palloc'd.  Throws if it does not fit. */
extern Datum pgf_convert(PgfConverter *converter, bool *is_null);

/* Do the remote values keep their order and stay distinct as the declared type? */
extern bool pgf_compares_alike(const PgfTdsColumn *remote,
							   const PgfForeignColumn *column);

/* For messages. */
extern const char *pgf_remote_type_name(const PgfTdsColumn *remote);

#endif
