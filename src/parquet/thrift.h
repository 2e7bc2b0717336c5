/*
 * thrift.h
 *	  Thrift's compact protocol, in which Parquet writes footers and page headers.
 *
 * To read a struct, zero a PgfThriftField and loop on pgf_thrift_next().  Read each
 * field that you know by its id, and pass the others to pgf_thrift_skip().
 *
 * Any fault, such as a field of the wrong type, sets the PgfBytes's "failed" flag,
 * which the caller checks at the end.  Nothing here allocates or throws.
 */
#ifndef PGF_PARQUET_THRIFT_H
#define PGF_PARQUET_THRIFT_H

#include "parquet/bytes.h"

typedef enum PgfThriftType
{
	PGF_THRIFT_TRUE = 1,
	PGF_THRIFT_FALSE,
	PGF_THRIFT_BYTE,
	PGF_THRIFT_INT16,
	PGF_THRIFT_INT32,
	PGF_THRIFT_INT64,
	PGF_THRIFT_DOUBLE,
	PGF_THRIFT_BINARY,
	PGF_THRIFT_LIST,
	PGF_THRIFT_SET,
	PGF_THRIFT_MAP,
	PGF_THRIFT_STRUCT,
	PGF_THRIFT_UUID
} PgfThriftType;

/* The position in one struct. Start it zeroed. */
typedef struct PgfThriftField
{
	int id;
	int type;
} PgfThriftField;

/*
 * Moves to the next field, whose value must then be read or skipped.  Returns false at
 * the end of the struct, and on a fault.
 */
extern bool pgf_thrift_next(PgfBytes *bytes, PgfThriftField *field);

extern void pgf_thrift_skip(PgfBytes *bytes, const PgfThriftField *field);
extern bool pgf_thrift_bool(PgfBytes *bytes, const PgfThriftField *field);
extern int32_t pgf_thrift_int32(PgfBytes *bytes, const PgfThriftField *field);
extern int64_t pgf_thrift_int64(PgfBytes *bytes, const PgfThriftField *field);
extern PgfSlice pgf_thrift_binary(PgfBytes *bytes, const PgfThriftField *field);

/* Checks that the value is a struct. Its fields follow. */
extern void pgf_thrift_struct(PgfBytes *bytes, const PgfThriftField *field);

/* Returns the length of a list, and describes its elements as a field. */
extern size_t pgf_thrift_list(PgfBytes *bytes, const PgfThriftField *field,
							  PgfThriftField *element);

#endif
