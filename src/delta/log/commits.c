/*
 * commits.c
 *	  The actions of a range of commits, one batch after another.
 */
#include "delta/log/commits.h"

#include <stdlib.h>

#include "delta/log/commit_batch.h"

struct PgfDeltaCommits
{
	PgfArray batches;
	size_t started;
	PgfBatchReader reader;
};

PgfDeltaCommits *
pgf_delta_commits_open(PgfDeltaLog *log, int64_t first, int64_t last, unsigned kinds,
					   unsigned fields, PgfReadError *error)
{
	PgfLogFiles files = pgf_log_commits(log, first, last);
	PgfDeltaCommits *commits = calloc(1, sizeof(PgfDeltaCommits));

	if (!commits)
	{
		pgf_read_no_memory(error);
		return NULL;
	}
	commits->reader.kinds = kinds;
	commits->reader.fields = fields;
	if (pgf_log_stat_files(files, error) &&
		pgf_plan_batches(files, &commits->batches, error))
		return commits;
	pgf_delta_commits_close(commits);
	return NULL;
}

bool
pgf_delta_commits_next(PgfDeltaCommits *commits, const PgfDeltaAction **action,
					   PgfReadError *error)
{
	const PgfCommitBatch *batches = commits->batches.items;

	*action = NULL;
	for (;;)
	{
		if (commits->started > 0 && !pgf_batch_next(&commits->reader, action, error))
			return false;
		if (*action || commits->started == commits->batches.count)
			return true;
		if (!pgf_batch_start(&commits->reader, &batches[commits->started++], error))
			return false;
	}
}

void
pgf_delta_commits_close(PgfDeltaCommits *commits)
{
	if (!commits)
		return;
	pgf_batch_reader_free(&commits->reader);
	pgf_array_free(&commits->batches);
	free(commits);
}

bool
pgf_delta_commits_each(PgfDeltaLog *log, int64_t first, int64_t last, unsigned kinds,
					   unsigned fields,
					   bool (*visit)(void *, const PgfDeltaAction *, PgfReadError *),
					   void *arg, PgfReadError *error)
{
	PgfDeltaCommits *commits =
		pgf_delta_commits_open(log, first, last, kinds, fields, error);
	const PgfDeltaAction *action;
	bool ok = commits != NULL;

	while (ok && (ok = pgf_delta_commits_next(commits, &action, error)) && action)
		ok = visit(arg, action, error);
	pgf_delta_commits_close(commits);
	return ok;
}
