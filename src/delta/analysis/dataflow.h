/*
 * dataflow.h
 *	  The signs that Dataflow Gen2 leaves in the log of a table that it writes.
 *
 * An incremental refresh finds the files to replace by their tags.  Rewritten files
 * have lost those, so the next refresh would add their rows again.  Nothing throws.
 */
#ifndef PGF_DELTA_DATAFLOW_H
#define PGF_DELTA_DATAFLOW_H

#include "delta/log/action.h"
#include "delta/log/log.h"

/* Do a file's tags hold the pair COLUMN_Start and COLUMN_End, which bound a bucket? */
extern bool pgf_has_bucket_tags(PgfDeltaMap tags);

/* Does the log have a dataflow's temporary folder, or one of its recent commits? */
extern bool pgf_delta_find_dataflow(PgfDeltaLog *log, bool *found, PgfReadError *error);

#endif
