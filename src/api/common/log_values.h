/*
 * log_values.h
 *	  What the functions that show a table's log have in common.  Can throw.
 */
#ifndef PGF_LOG_VALUES_H
#define PGF_LOG_VALUES_H

#include "utils/jsonb.h"

#include "base/arena.h"

/* Text from a log as a jsonb string, which may point into it. */
extern JsonbValue pgf_jsonb_string(PgfSlice logged);

#endif
