/*
 * due_checkpoint.h
 *	  The checkpoint that falls to us after a native commit.
 *
 * Each Delta writer checkpoints only its own commits: those whose version is a multiple
 * of delta.checkpointInterval.  If we took such a version and wrote no checkpoint,
 * readers would replay twice as many commits until the next one.
 */
#ifndef PGF_DUE_CHECKPOINT_H
#define PGF_DUE_CHECKPOINT_H

#include "jobs/job.h"

/*
 * Call this when a commit reports checkpoint_due.  The commit stands whatever happens,
 * so a failure is not raised.  Returns a palloc'd remark for the job's detail.
 */
extern const char *pgf_write_due_checkpoint(const PgfJob *job, int64 version);

#endif
