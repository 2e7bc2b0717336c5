/*
 * vacuum_state.h
 *	  The inside of a vacuum's survey, shared by the files of this folder.
 *
 * A survey is an index with a record for each path.  The snapshot fills it first, with
 * how long each path is protected; then the commits, with when each was last needed;
 * and then the listing of storage, which picks the files that may go.  The index holds
 * hashes, so only those files cost the memory of their paths.
 */
#ifndef PGF_DELTA_VACUUM_STATE_H
#define PGF_DELTA_VACUUM_STATE_H

#include "delta/log/action_paths.h"
#include "delta/log/commits.h"
#include "delta/log/file_action.h"
#include "delta/vacuum/vacuum.h"

#define PGF_FOR_EVER INT64_MAX

typedef struct PgfKnownPath
{
	PgfFileKey key;
	uint32_t file; /* its place in the survey's files, from 1; or 0 */

	/* The last cutoff at which Spark keeps it: for ever if live, else its removal. */
	int64_t kept_until_ms;
	int64_t live_size; /* by the log; for a file of vectors, the least that will do */
	uint32_t past;	   /* its place in the pasts, from 1; or 0 */
	bool is_vector : 1;
	bool in_snapshot : 1;
	bool misspelled : 1;
	bool stored : 1; /* the listing has it, or it is hidden and so was not looked for */
	bool at_risk : 1;
	bool counted : 1; /* scratch, for a count that meets a path more than once */
} PgfKnownPath;

/* The commits that removed a path, or named it as a change file. */
typedef struct PgfPathPast
{
	int64_t due_ms; /* the first cutoff at which it could go; for ever if not listed */
	uint32_t first_commit; /* these two index the log's commit_versions */
	uint32_t last_commit;
	bool is_change_file; /* else the last commit removed it */
	bool changes_data;
} PgfPathPast;

/* What decides which files a commit's change feed is read from. */
typedef struct PgfCommitFeed
{
	bool is_set; /* by the commit itself */
	bool is_on;
	bool has_change_files;
} PgfCommitFeed;

typedef struct PgfSurveyState
{
	PgfVacuumSurvey public; /* first */
	PgfDeltaSnapshot *snapshot;
	bool hides_metadata;
	PgfArena names;

	PgfKeySeed seed;
	PgfArray paths;	 /* of PgfKnownPath */
	uint32_t *slots; /* a hash table of their places, from 1 */
	size_t slot_count;

	/* Live files that the listing has not shown with the right size. */
	int64_t unconfirmed;

	int64_t *commit_times; /* these two have an element for each commit */
	PgfCommitFeed *feeds;
	bool oldest_lacks_feed; /* it had one, but only its checkpoint is left */
	PgfArray pasts;			/* of PgfPathPast */
} PgfSurveyState;

/* vacuum_paths.c */

extern PgfFileKey pgf_path_key(const PgfSurveyState *state, PgfSlice path);

/* A record is valid until the next is added.  An absent path finds none. */
extern PgfKnownPath *pgf_path_find(const PgfSurveyState *state, PgfSlice path);
extern PgfKnownPath *pgf_path_add(PgfSurveyState *state, PgfFileKey key,
								  PgfReadError *error);

/* Whether folders named "metadata" hold the table's Iceberg metadata. */
extern bool pgf_metadata_is_hidden(const PgfDeltaSnapshot *snapshot);
extern bool pgf_path_is_hidden(const PgfSurveyState *state, PgfSlice path);

/* Would Spark's listing spell this path otherwise than the log does? */
extern bool pgf_path_is_misspelled(PgfSlice logged);

/* vacuum.c */

/* Refuses a writer feature that may keep files where a vacuum would not leave them. */
extern bool pgf_check_vacuum_protocol(const PgfDeltaProtocol *protocol,
									  PgfReadError *error);

/* Puts a path in the survey's files, which must not have it yet. */
extern PgfVacuumFile *pgf_survey_add_file(PgfSurveyState *state, PgfKnownPath *known,
										  PgfSlice path, PgfReadError *error);

/* Records the first cutoff at which a file is old enough.  A tombstone can delay it. */
extern void pgf_path_falls_due(PgfSurveyState *state, PgfKnownPath *known,
							   int64_t due_ms);

/* vacuum_listing.c */

/* Lists storage.  It does not use the log, so another thread may meanwhile. */
extern bool pgf_survey_list(PgfSurveyState *state, PgfReadError *error);

/* vacuum_commits.c */

/* A file that a commit removed or recorded changes in, or that file's vector. */
typedef struct PgfDeparture
{
	const PgfDeltaAction *action;
	uint32_t commit; /* indexes the log's commit_versions */
	PgfSlice path;
	int64_t size;
	void *arg; /* the visitor's own */
} PgfDeparture;

typedef bool (*PgfDepartureVisitor)(PgfSurveyState *state,
									const PgfDeparture *departure, PgfReadError *error);

/* Visits those of the commits from "first" to "last", inclusive. */
extern bool pgf_survey_departures(PgfSurveyState *state, int64_t first, int64_t last,
								  PgfDepartureVisitor visit, void *arg,
								  PgfReadError *error);

/* Records each path's past.  Needs commit_times. */
extern bool pgf_survey_trace(PgfSurveyState *state, PgfReadError *error);

/* vacuum_lite.c */

/* Finds the files of a LITE vacuum, or that it is impossible.  Needs commit_times. */
extern bool pgf_survey_lite(PgfSurveyState *state, PgfReadError *error);

/* vacuum_proof.c */

/* One of these ends a proof, once storage has been listed. */
extern bool pgf_survey_unsafe_periods(PgfSurveyState *state, PgfReadError *error);
extern void pgf_survey_make_exact(PgfSurveyState *state);

static inline PgfPathPast *
pgf_path_past(const PgfSurveyState *state, const PgfKnownPath *known)
{
	return known->past ? (PgfPathPast *) state->pasts.items + known->past - 1 : NULL;
}

static inline PgfVacuumFile *
pgf_path_file(const PgfSurveyState *state, const PgfKnownPath *known)
{
	return known && known->file
			   ? (PgfVacuumFile *) state->public.files.items + known->file - 1
			   : NULL;
}

#endif
