/*
 * log_values.h
 *	  Converting text from a Delta log for the SQL functions that show it.
 *
 * A log's text is unchecked UTF-8, so pass it through pgf_jsonb_string() before putting
 * it in a jsonb value.  That function can throw.
 */
#ifndef PGF_LOG_VALUES_H
#define PGF_LOG_VALUES_H

#include "utils/jsonb.h"

#include "base/arena.h"

/* Text from a log as a jsonb string, which may point into it. */
extern JsonbValue pgf_jsonb_string(PgfSlice logged);

#endif
