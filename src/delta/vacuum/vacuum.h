/*
 * vacuum.h
 *	  What Spark's VACUUM would delete from a table, and what that would break.
 *
 * A survey applies Spark's rules, which docs/vacuum.md sets out, to one snapshot.  With
 * "proof" it also reads every surviving commit, to learn which versions need each file.
 * Paths are decoded, and relative to the table.  Nothing throws.
 */
#ifndef PGF_DELTA_VACUUM_H
#define PGF_DELTA_VACUUM_H

#include "delta/log/key_set.h"
#include "delta/log/url.h"
#include "delta/snapshot/snapshot.h"

typedef struct PgfVacuumPlan
{
	const char *location; /* as absolute paths spell the table; no final slash */
	int64_t now_ms;
	int64_t cutoff_ms;
	bool lite;
	bool lacks_lite; /* the runtime does */

	bool proof;

	/*
	 * The proof holds for every cutoff up to this one, and, since LITE can fall back,
	 * for a full vacuum as well.  A file is "at risk" if any of those could take it.
	 */
	int64_t last_cutoff_ms;
} PgfVacuumPlan;

typedef enum PgfVacuumReason
{
	PGF_VACUUM_REMOVED,
	PGF_VACUUM_DELETION_VECTOR,
	PGF_VACUUM_CHANGE_DATA,
	PGF_VACUUM_UNREFERENCED
} PgfVacuumReason;

typedef struct PgfVacuumFile
{
	const char *path;
	int64_t size; /* these two may be PGF_UNKNOWN */
	int64_t modified_ms;
	PgfVacuumReason reason;
	bool spared; /* the caller sets this on a file that will stay after all */
} PgfVacuumFile;

/* The files in storage that are neither hidden nor newer than some time. */
typedef struct PgfStoredTotal
{
	int64_t files;
	int64_t bytes;
	int64_t newest_ms;
} PgfStoredTotal;

/*
 * The time in which a vacuum that fixes its cutoff would take a file that a version in
 * the window still needs.  Every writer causes some: it dates a removal, or writes a
 * change file, before it commits.  Neither end is before the plan's "now".
 */
typedef struct PgfUnsafePeriod
{
	int64_t since_ms;
	int64_t until_ms; /* inclusive */
	bool to_lite;	  /* LITE could take it too, though that goes by commits */
} PgfUnsafePeriod;

typedef struct PgfVacuumSurvey
{
	PgfVacuumPlan plan;
	PgfArray files;		  /* of PgfVacuumFile: what goes at the plan's cutoff */
	bool lite_impossible; /* so the files are those of a full vacuum */

	/* With a proof. */
	PgfStoredTotal stored;	 /* up to the last cutoff, where listings have sizes */
	bool takes_files;		 /* some file is at risk */
	PgfArray unsafe_periods; /* of PgfUnsafePeriod, in order of their beginning */
	const char *misspelled;	 /* a needed file that Spark would not recognise, or NULL */
	const char *escaping; /* a path outside the data that LITE would delete, or NULL */
	const char *nested_log; /* of another table, whose data Spark would take; or NULL */
	bool has_absolute_paths; /* or any that lead out of the folder */
} PgfVacuumSurvey;

/* Borrows the snapshot and the location.  Refuses a writer protocol that is unknown. */
extern PgfVacuumSurvey *pgf_vacuum_survey(PgfDeltaSnapshot *snapshot,
										  const PgfVacuumPlan *plan,
										  PgfReadError *error);

/* Takes a PgfVacuumSurvey, or NULL. */
extern void pgf_vacuum_close(void *survey);

/* One of the survey's files, or NULL. */
extern PgfVacuumFile *pgf_vacuum_find(PgfVacuumSurvey *survey, PgfSlice path);

/* The same, adding a file of unknown size if there is none.  That moves the others. */
extern PgfVacuumFile *pgf_vacuum_include(PgfVacuumSurvey *survey, PgfSlice path,
										 PgfReadError *error);

/* The part of an absolute path after the location; absent if it lies outside. */
extern PgfSlice pgf_vacuum_inside(const char *location, PgfSlice path);

/* Adds up the files of up to total->newest_ms again, to tell what has gone since. */
extern bool pgf_vacuum_recount(PgfDeltaSnapshot *snapshot, PgfStoredTotal *total,
							   PgfReadError *error);

/* All that follows needs a proof. */

/*
 * The version from which each can be read once the files that are not spared are gone,
 * allowing for those that are gone already.  PGF_UNKNOWN if even the latest lacks one.
 */
extern int64_t pgf_vacuum_oldest_readable(const PgfVacuumSurvey *survey);

/*
 * The same for a hold, which needs each version's change feed too.  It is past the
 * latest version if that has lost its feed.
 */
extern int64_t pgf_vacuum_oldest_holdable(const PgfVacuumSurvey *survey);

/* How many files at risk the versions from this one on need, changes included. */
extern int64_t pgf_vacuum_files_held(const PgfVacuumSurvey *survey, int64_t version);

/*
 * Adds to "missing" the files that storage lacks of the latest version, and of a hold
 * on "held" unless that is PGF_UNKNOWN.  Reads the log again if there are any.
 */
extern bool pgf_vacuum_missing(PgfVacuumSurvey *survey, int64_t held,
							   PgfKeySet *missing, PgfReadError *error);

typedef enum PgfFileStatus
{
	PGF_FILE_ELSEWHERE, /* not the surveyed table's */
	PGF_FILE_SAFE,
	PGF_FILE_AT_RISK,
	PGF_FILE_MISSING
} PgfFileStatus;

/*
 * What the survey knows of the file that a canonical path from any log may mean.  Sets
 * *relative to that file's path in the table.  Many threads may ask at once.
 */
extern PgfFileStatus pgf_vacuum_file_status(const PgfVacuumSurvey *survey,
											const char *path, PgfSlice *relative);

#endif
