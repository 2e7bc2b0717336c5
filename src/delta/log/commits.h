/*
 * commits.h
 *	  The actions of a range of commits, oldest first, in the order of their lines.
 *
 * Call pgf_delta_commits_open(), pgf_delta_commits_next() until it yields NULL, and
 * pgf_delta_commits_close(); or let pgf_delta_commits_each() do all three.  Nothing
 * throws.
 */
#ifndef PGF_DELTA_COMMITS_H
#define PGF_DELTA_COMMITS_H

#include "delta/log/action.h"
#include "delta/log/log.h"

typedef enum PgfDeltaActionKind
{
	PGF_ACTION_ADD = 1 << 0,
	PGF_ACTION_REMOVE = 1 << 1,
	PGF_ACTION_CDC = 1 << 2,
	PGF_ACTION_METADATA = 1 << 3,
	PGF_ACTION_PROTOCOL = 1 << 4,
	PGF_ACTION_COMMIT_INFO = 1 << 5,
	PGF_ACTION_DOMAIN = 1 << 6,
	PGF_ACTION_SIDECAR = 1 << 7, /* in checkpoints only */
	PGF_ACTION_TXN = 1 << 8
} PgfDeltaActionKind;

/* A commitInfo action.  It is optional, and its contents are up to the writer. */
typedef struct PgfDeltaCommitInfo
{
	int64_t timestamp_ms; /* the writer's clock */
	int64_t in_commit_timestamp_ms;
	PgfSlice operation;
	PgfSlice engine;
	PgfSlice txn_id;
} PgfDeltaCommitInfo;

typedef struct PgfDeltaDomain
{
	PgfSlice name;
	PgfSlice configuration;
	bool removed;
} PgfDeltaDomain;

/* How far an application, such as a stream, has got with writing to the table. */
typedef struct PgfDeltaTransaction
{
	PgfSlice app_id;
	int64_t version; /* the application's own number, which may be negative */
	int64_t updated_ms;
} PgfDeltaTransaction;

typedef struct PgfDeltaAction
{
	PgfDeltaActionKind kind;
	int64_t version;
	PgfSlice json; /* the action's whole object, validated */

	/* Only those of its kind are set. */
	PgfDeltaFile file; /* add, remove, cdc; of a sidecar, the path */
	bool data_change;  /* add, remove, cdc */
	PgfDeltaMetadata metadata;
	PgfDeltaProtocol protocol;
	PgfDeltaCommitInfo commit_info;
	PgfDeltaDomain domain;
	PgfDeltaTransaction transaction;
} PgfDeltaAction;

typedef struct PgfDeltaCommits PgfDeltaCommits;

/*
 * Reads those commits from "first" to "last", inclusive, that the log lists, in
 * batches of bounded size. "kinds" is a set of PgfDeltaActionKind to yield, and
 * "fields" a set of PgfDeltaField. The protocol is not checked: a snapshot does
 * that. No thread is started, so the caller may throw between calls, provided
 * that its cleanup closes the reader.
 */
extern PgfDeltaCommits *pgf_delta_commits_open(PgfDeltaLog *log, int64_t first,
											   int64_t last, unsigned kinds,
											   unsigned fields, PgfReadError *error);

/* Sets *action, valid until the next call, or to NULL at the end. */
extern bool pgf_delta_commits_next(PgfDeltaCommits *commits,
								   const PgfDeltaAction **action, PgfReadError *error);
extern void pgf_delta_commits_close(PgfDeltaCommits *commits);

/* Opens, reads and closes, passing each action to "visit", which must not throw. */
extern bool pgf_delta_commits_each(
	PgfDeltaLog *log, int64_t first, int64_t last, unsigned kinds, unsigned fields,
	bool (*visit)(void *arg, const PgfDeltaAction *action, PgfReadError *error),
	void *arg, PgfReadError *error);

#endif
