/*
 * retention.h
 *	  A table's retention periods and commit times, as Spark interprets them.
 *
 * The periods come from a snapshot's metadata.  To turn a time into a version, call
 * pgf_delta_commit_times() and then pgf_delta_version_at().  Times are in milliseconds.
 * Nothing throws.
 */
#ifndef PGF_DELTA_RETENTION_H
#define PGF_DELTA_RETENTION_H

#include "delta/snapshot/snapshot.h"

#define PGF_HOUR_MS INT64_C(3600000)
#define PGF_DAY_MS (24 * PGF_HOUR_MS)

#define PGF_FILE_RETENTION_KEY "delta.deletedFileRetentionDuration"
#define PGF_LOG_RETENTION_KEY "delta.logRetentionDuration"

/* Parses a property's value, such as "interval 1 week 12 hours". */
extern bool pgf_delta_parse_duration(const char *text, int64_t *duration);

/* These give Spark's default for a property that is not set. */
extern bool pgf_delta_file_retention(const PgfDeltaMetadata *metadata,
									 int64_t *duration, PgfReadError *error);
extern bool pgf_delta_log_retention(const PgfDeltaMetadata *metadata, int64_t *duration,
									PgfReadError *error);

/* Spark writes a checkpoint after each of its commits that is a multiple of this. */
extern int64_t pgf_delta_checkpoint_interval(const PgfDeltaMetadata *metadata);

/* Whether a boolean property has this value, "true" or "false". */
extern bool pgf_delta_property_is(const PgfDeltaMetadata *metadata, const char *key,
								  const char *value);

/*
 * Fills "times", which has an element for each of the log's commit_versions, with the
 * time from which time travel reaches that commit or a later one.  The times never
 * decrease.
 */
extern bool pgf_delta_commit_times(PgfDeltaSnapshot *snapshot, int64_t *times,
								   PgfReadError *error);

/* The version that was current at a time, or PGF_UNKNOWN before the first commit. */
extern int64_t pgf_delta_version_at(const PgfDeltaLog *log, const int64_t *times,
									int64_t time);

#endif
