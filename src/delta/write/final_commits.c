/*
 * final_commits.c
 *	  Making sure that Spark will not replace a commit that we are about to checkpoint.
 *
 * Spark's temporary file exists before it finds the name free, and so before our commit
 * does. Once that file is gone, the rename has either happened or never will.
 */
#include "delta/write/final_commits.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "delta/log/listing.h"

/* Spark's temporary file is ".VERSION.json.UUID.tmp". */
#define TEMPORARY_PREFIX PGF_LOG_FOLDER "/."
#define VERSION_DIGITS 20

/* An older one was left behind by a crash. */
#define ABANDONED_AFTER_MS (INT64_C(10) * 60 * 1000)

typedef struct Search
{
	const PgfDeltaSnapshot *snapshot;
	int64_t now_ms;
} Search;

/* The version that a temporary file is to become, or PGF_UNKNOWN for any other file. */
static int64_t
intended_version(const char *path)
{
	const char *digits;

	if (strncmp(path, TEMPORARY_PREFIX, strlen(TEMPORARY_PREFIX)) != 0)
		return PGF_UNKNOWN;
	digits = path + strlen(TEMPORARY_PREFIX);
	if (strspn(digits, "0123456789") != VERSION_DIGITS ||
		strncmp(digits + VERSION_DIGITS, ".json.", strlen(".json.")) != 0 ||
		strcmp(strrchr(digits, '.'), ".tmp") != 0)
		return PGF_UNKNOWN;
	return strtoll(digits, NULL, 10);
}

static bool
fail_as_contested(int64_t version, PgfReadError *error)
{
	return pgf_read_fail(error, PGF_READ_CONFLICT,
						 "another writer is committing version %" PRId64 " as well",
						 version);
}

static PgfListStep
refuse_temporary_file(void *arg, PgfStorageEntry *entry, PgfReadError *error)
{
	const Search *search = arg;
	const PgfDeltaSnapshot *snapshot = search->snapshot;
	int64_t version = intended_version(entry->path);

	if (version <= snapshot->checkpoint_version || version > snapshot->version)
		return PGF_LIST_CONTINUE;
	if (!pgf_storage_describe(snapshot->log->storage, entry, error))
		return error->kind == PGF_READ_NOT_FOUND ? PGF_LIST_CONTINUE : PGF_LIST_FAIL;
	if (entry->modified_ms < search->now_ms - ABANDONED_AFTER_MS)
		return PGF_LIST_CONTINUE;
	fail_as_contested(version, error);
	return PGF_LIST_FAIL;
}

/* A commit whose size is not known yet has not been read, and so cannot be stale. */
static bool
check_unchanged(const PgfLogFile *commit, PgfStorage *storage, PgfReadError *error)
{
	const PgfStorageEntry *seen = &commit->stored.entry;
	PgfStorageEntry now = {.path = seen->path, .size = PGF_UNKNOWN};

	if (seen->size == PGF_UNKNOWN)
		return true;
	return pgf_storage_describe(storage, &now, error) &&
		   ((now.size == seen->size && now.modified_ms == seen->modified_ms) ||
			fail_as_contested(commit->version, error));
}

bool
pgf_check_commits_final(const PgfDeltaSnapshot *snapshot, int64_t now_ms,
						PgfReadError *error)
{
	PgfStorage *storage = snapshot->log->storage;
	Search search = {snapshot, now_ms};
	PgfLogFiles commits = pgf_log_commits(
		snapshot->log, snapshot->checkpoint_version + 1, snapshot->version);
	bool is_remote = storage->request_bytes > 0;

	if (is_remote)
		return true;
	if (!storage->list(storage, PGF_LOG_FOLDER, false, refuse_temporary_file, &search,
					   error))
		return false;
	for (size_t i = 0; i < commits.count; i++)
		if (!check_unchanged(&commits.files[i], storage, error))
			return false;
	return true;
}
