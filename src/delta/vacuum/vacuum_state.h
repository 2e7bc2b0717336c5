/*
 * vacuum_state.h
 *	  What a vacuum survey knows of each path.  For use within delta/.
 */
#ifndef PGF_DELTA_VACUUM_STATE_H
#define PGF_DELTA_VACUUM_STATE_H

#include "delta/log/action_paths.h"
#include "delta/log/file_action.h"
#include "delta/vacuum/vacuum.h"

#define PGF_FOR_EVER INT64_MAX

/* Numbers in one path's record count from 1, so that 0 is none. */
typedef struct PgfKnownPath
{
	PgfFileKey key;

	/* The last cutoff at which Spark keeps it: for ever if live, else its removal. */
	int64_t kept_until_ms;
	uint32_t file; /* in the survey's files */
	uint32_t past;
	bool in_snapshot;
	bool misspelled;
	bool stored; /* the listing has it, or would not show it */
	bool at_risk;
} PgfKnownPath;

/* How the commits last needed a path.  Commits are places in the log's list. */
typedef struct PgfPathPast
{
	int64_t due_ms; /* the first cutoff at which it could go; for ever if not listed */
	uint32_t first_commit;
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
	uint32_t *slots; /* a hash table of their numbers */
	size_t slot_count;

	int64_t *commit_times; /* these two have an element for each commit */
	PgfCommitFeed *feeds;
	bool oldest_lacks_feed; /* it had one, and only its checkpoint is left */
	PgfArray pasts;			/* of PgfPathPast */
} PgfSurveyState;

/* vacuum_paths.c */

extern PgfFileKey pgf_path_key(const PgfSurveyState *state, PgfSlice path);

/* A record is valid until the next is added. */
extern PgfKnownPath *pgf_path_find(const PgfSurveyState *state, PgfFileKey key);
extern PgfKnownPath *pgf_path_add(PgfSurveyState *state, PgfFileKey key,
								  PgfReadError *error);

extern bool pgf_metadata_is_hidden(const PgfDeltaMetadata *metadata);
extern bool pgf_path_is_hidden(const PgfSurveyState *state, PgfSlice path);

/* Would Spark's listing spell this path otherwise than the log does? */
extern bool pgf_path_is_misspelled(PgfSlice logged);

/* vacuum.c */

/* Gives a path that has none a file in the survey. */
extern PgfVacuumFile *pgf_survey_add_file(PgfSurveyState *state, PgfKnownPath *known,
										  PgfSlice path, PgfReadError *error);

/*
 * Records the first cutoff at which a file is old enough, which a tombstone can put
 * off.
 */
extern void pgf_path_falls_due(PgfSurveyState *state, PgfKnownPath *known,
							   int64_t due_ms);

/* vacuum_commits.c */

/* Both need commit_times.  The first records each path's past. */
extern bool pgf_survey_trace(PgfSurveyState *state, PgfReadError *error);
extern bool pgf_survey_lite(PgfSurveyState *state, PgfReadError *error);

/* Adds the files that are missing, and that a hold on this version needs. */
extern bool pgf_survey_missing_pasts(PgfSurveyState *state, int64_t held,
									 PgfKeySet *missing, PgfReadError *error);

/* vacuum_proof.c */

/* The newest version whose hold needs a file that has this past. */
extern int64_t pgf_past_needed_until(const PgfSurveyState *state,
									 const PgfPathPast *past);

/* Fills in the unsafe periods, once each path is known to fall due or not. */
extern bool pgf_survey_unsafe_periods(PgfSurveyState *state, PgfReadError *error);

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
