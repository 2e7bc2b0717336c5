/*
 * remedy_options.h
 *	  The options of the actions optimize, purge and checkpoint.
 *
 * A job stores them as a JSON object, in which every member may be absent:
 *
 *	vorder			true or false; else rewritten files keep the table's V-Order
 *	zorder_by		optimize: ["column", "struct.field"]
 *	partitions		optimize, purge: see partition_filter.h
 *	full			optimize: true for OPTIMIZE FULL
 *
 * An engine must apply those options or refuse the job.  Only the action reads these:
 *
 *	then_vacuum		optimize, purge: true to queue a plain vacuum job on success
 *	table_id		the table's Delta id, if its log could be read
 *	endpoint_saw	otherwise, the figures on which the SQL endpoint decided alone
 *	files_saved		the gain expected of a conditional job, which is skipped once
 *	rows_purged		less than half of that gain remains
 *	checkpoint_from	a checkpoint of this version or a later one makes the job needless
 *	bytes_per_file	how much may be rewritten to save one file, if not the default
 *
 * Text is in the database's encoding.  Results are palloc'd.  Everything can throw.
 *
 * pgf_options_read() and pgf_options_write() convert between the JSON and the struct.
 * Call pgf_options_check() before building a command.
 */
#ifndef PGF_REMEDY_OPTIONS_H
#define PGF_REMEDY_OPTIONS_H

#include "planner/partition_filter.h"

typedef enum PgfVorder
{
	PGF_VORDER_KEEP,
	PGF_VORDER_ON,
	PGF_VORDER_OFF
} PgfVorder;

/* Zeroes stand for absent members. */
typedef struct PgfRemedyOptions
{
	PgfVorder vorder;
	List *zorder_by; /* of strings */
	const PgfJson *partitions;
	bool full;

	bool then_vacuum;
	const char *table_id;
	const char *endpoint_saw;
	int64 files_saved;
	int64 rows_purged;
	int64 checkpoint_from;
	int64 bytes_per_file;
} PgfRemedyOptions;

/* A NULL "json" is read as an empty object. */
extern PgfRemedyOptions pgf_options_read(const PgfJson *json);
extern const char *pgf_options_write(const PgfRemedyOptions *options);

/*
 * Throws if the table's columns or properties make the options impossible.  "layout" is
 * NULL if the log cannot be read.  Only "partitions" is refused then, because its
 * values cannot be parsed without their columns' types.
 */
extern void pgf_options_check(const PgfTable *table, const PgfLayout *layout,
							  const PgfRemedyOptions *options);

/* For each Z-order column, a List of the names in its path.  The layout may be NULL. */
extern List *pgf_zorder_paths(const PgfTable *table, const PgfLayout *layout,
							  const PgfRemedyOptions *options);

/* Returns zorder_by in UTF-8, as delta/analysis/zorder.h takes it. */
extern PgfDeltaNames pgf_zorder_names(const PgfRemedyOptions *options);

#endif
