/*
 * references.h
 *	  The files that a table names by absolute path, as a shallow clone does.
 *
 * Nothing throws.
 */
#ifndef PGF_DELTA_REFERENCES_H
#define PGF_DELTA_REFERENCES_H

#include "delta/log.h"

typedef struct PgfHeldVersion
{
	const char *table_id; /* from the log, so it follows a table that is renamed */
	int64_t version;
} PgfHeldVersion;

/* Which versions count, besides the latest. */
typedef struct PgfNeededVersions
{
	int64_t now_ms; /* those in the table's retention then, unless PGF_UNKNOWN */
	const PgfHeldVersion *holds;
	size_t hold_count;
} PgfNeededVersions;

/* Gets a data or vector file's decoded path, valid during the call, once or more. */
typedef bool (*PgfReferenceVisitor)(void *arg, const char *path, PgfReadError *error);

extern bool pgf_delta_references(PgfDeltaLog *log, const PgfNeededVersions *needed,
								 PgfReferenceVisitor visit, void *arg,
								 PgfReadError *error);

#endif
