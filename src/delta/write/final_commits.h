/*
 * final_commits.h
 *	  Making sure that Spark will not replace a commit that we are about to checkpoint.
 *
 * On a local disk Spark writes a commit to a temporary file, tests that its name is
 * free, and renames it. A commit of ours that takes the name in between is overwritten.
 * That alone loses no row. But a checkpoint made from our commit would hide Spark's
 * from every reader, so call this between replaying a snapshot and publishing its
 * checkpoint. Nothing throws.
 */
#ifndef PGF_DELTA_FINAL_COMMITS_H
#define PGF_DELTA_FINAL_COMMITS_H

#include "delta/snapshot/snapshot.h"

/*
 * Fails with PGF_READ_CONFLICT if one of the snapshot's commits may yet be replaced, or
 * has been since the snapshot was opened. Remote stores always pass, without a request.
 */
extern bool pgf_check_commits_final(const PgfDeltaSnapshot *snapshot, int64_t now_ms,
									PgfReadError *error);

#endif
