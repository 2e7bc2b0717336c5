/*
 * writers.c
 *	  Sorts a log's recent commits into maintenance, blind appends and other writes.
 */
#include "delta/analysis/writers.h"

#include <stdlib.h>

#include "delta/log/listing.h"
#include "delta/log/operation.h"
#include "delta/snapshot/retention.h"

/* Reading a commit costs a request.  MIN_COMMITS are read even beyond MAX_BYTES. */
#define MAX_COMMITS 256
#define MIN_COMMITS 8
#define MAX_BYTES (INT64_C(64) * 1024 * 1024)

/* Enough to see a weekly rhythm. */
#define MAX_AGE_MS (35 * PGF_DAY_MS)

typedef enum CommitKind
{
	COMMIT_APPEND,
	COMMIT_MAINTENANCE,
	COMMIT_READS_TABLE
} CommitKind;

typedef struct Commit
{
	PgfWrite write;
	PgfWriterName name;
	CommitKind declared; /* by its commitInfo */
	bool has_files;
	bool changes_data;
	bool removes_data;
} Commit;

/* Delta Kernel records every commit as not blind, even a plain append. */
static bool
is_delta_kernel(PgfSlice engine)
{
	return pgf_slice_starts(engine, "Kernel-");
}

static CommitKind
declared_kind(const PgfDeltaCommitInfo *info, const PgfOperation *operation)
{
	static const struct
	{
		const char *prefix;
		CommitKind kind;
	} known[] = {{"OPTIMIZE", COMMIT_MAINTENANCE},
				 {"REORG", COMMIT_MAINTENANCE},
				 {"VACUUM", COMMIT_MAINTENANCE},
				 {"AUTOSET VORDER", COMMIT_MAINTENANCE},
				 {"SET TBLPROPERTIES", COMMIT_MAINTENANCE},
				 {"UNSET TBLPROPERTIES", COMMIT_MAINTENANCE},
				 {"MERGE", COMMIT_READS_TABLE},
				 {"UPDATE", COMMIT_READS_TABLE},
				 {"DELETE", COMMIT_READS_TABLE}};

	for (size_t i = 0; i < sizeof(known) / sizeof(known[0]); i++)
		if (pgf_slice_starts(info->operation, known[i].prefix))
			return known[i].kind;
	return operation->reads_table && !is_delta_kernel(info->engine) ? COMMIT_READS_TABLE
																	: COMMIT_APPEND;
}

/*
 * Judges by the file actions first, as many writers omit isBlindAppend or commitInfo.
 */
static CommitKind
kind_of(const Commit *commit)
{
	if (commit->removes_data)
		return COMMIT_READS_TABLE;
	if (commit->has_files && !commit->changes_data)
		return COMMIT_MAINTENANCE;
	return commit->declared;
}

/* Copies the leading words, without a version, into a zeroed buffer. */
static void
copy_words(char *buffer, size_t size, PgfSlice text)
{
	for (size_t i = 0; i < text.length && i < size - 1; i++)
	{
		char letter = (char) (text.data[i] | 0x20);

		if ((letter < 'a' || letter > 'z') && text.data[i] != ' ' &&
			text.data[i] != '-')
			break;
		buffer[i] = text.data[i];
	}
}

static void
note_action(Commit *commit, const PgfDeltaAction *action, PgfArena *arena)
{
	if (action->kind == PGF_ACTION_COMMIT_INFO)
	{
		const PgfDeltaCommitInfo *info = &action->commit_info;
		PgfOperation operation = pgf_operation(action, arena);
		PgfWriterName *name = &commit->name;

		commit->declared = declared_kind(info, &operation);
		commit->write.duration_ms =
			operation.execution_ms <= MAX_AGE_MS ? operation.execution_ms : PGF_UNKNOWN;
		copy_words(name->operation, sizeof(name->operation), info->operation);
		copy_words(name->engine, sizeof(name->engine), info->engine);
		pgf_arena_reset(arena);
		return;
	}
	commit->has_files = true;
	commit->changes_data |= action->data_change;
	commit->removes_data |= action->data_change && action->kind == PGF_ACTION_REMOVE;
}

/* Leaves in "files" those that are to be read: the newest, within the bounds. */
static bool
choose_recent(PgfLogFiles *files, int64_t since_ms, PgfReadError *error)
{
	size_t count = 0;
	int64_t bytes = 0;

	for (; count < files->count && count < MAX_COMMITS; count++)
	{
		PgfLogFile *file = &files->files[files->count - 1 - count];

		if (!pgf_log_describe((PgfLogFiles){file, 1}, error))
			return false;
		bytes +=
			file->stored.entry.size < MAX_BYTES ? file->stored.entry.size : MAX_BYTES;
		if (file->stored.entry.modified_ms < since_ms)
			break;
		if (count >= MIN_COMMITS && bytes > MAX_BYTES)
			break;
	}
	if (count > 0)
		files->files += files->count - count;
	files->count = count;
	return true;
}

/* Fills in a commit for each of the files. */
static bool
read_commits(PgfDeltaLog *log, PgfLogFiles files, Commit *commits, PgfReadError *error)
{
	PgfDeltaCommits *reader = pgf_delta_commits_open(
		log, files.files[0].version, log->latest_version,
		PGF_ACTION_ADD | PGF_ACTION_REMOVE | PGF_ACTION_COMMIT_INFO, 0, error);
	const PgfDeltaAction *action = NULL;
	PgfArena arena = {0};
	size_t current = 0;
	bool ok = reader != NULL;

	for (size_t i = 0; i < files.count; i++)
		commits[i].write =
			(PgfWrite){files.files[i].stored.entry.modified_ms, PGF_UNKNOWN};
	while (ok && (ok = pgf_delta_commits_next(reader, &action, error)) && action)
	{
		while (files.files[current].version < action->version)
			current++;
		note_action(&commits[current], action, &arena);
	}
	pgf_delta_commits_close(reader);
	pgf_arena_free(&arena);
	return ok;
}

/* Takes appends newest first.  Returns false for one before the series began. */
static bool
count_append(PgfAppends *appends, int64_t time_ms, int64_t long_pause_ms)
{
	int64_t pause_ms;

	if (appends->count == 0)
		appends->first_ms = appends->last_ms = time_ms;
	pause_ms = appends->first_ms - time_ms;
	if (pause_ms >= long_pause_ms)
		return false;

	appends->count++;
	if (pause_ms > appends->longest_pause_ms)
	{
		appends->second_longest_pause_ms = appends->longest_pause_ms;
		appends->longest_pause_ms = pause_ms;
		appends->resumed_ms = appends->first_ms;
	}
	else if (pause_ms > appends->second_longest_pause_ms)
		appends->second_longest_pause_ms = pause_ms;
	if (pause_ms > 0)
		appends->first_ms = time_ms;
	return true;
}

/* Takes the pauses between writes newest first. */
static void
count_pause(PgfWriters *writers, int64_t pause_ms, int64_t long_pause_ms)
{
	if (pause_ms < long_pause_ms || writers->pause_count == PGF_MAX_PAUSES)
		return;
	writers->pause_count++;
	if (pause_ms > writers->longest_pause_ms)
		writers->longest_pause_ms = pause_ms;
}

/* Takes commits newest first. */
static void
count_write(PgfWriters *writers, const Commit *commit)
{
	PgfWriter *writer = writers->writers;

	while (writer->write_count > 0 && writer < &writers->writers[PGF_MAX_WRITERS - 1] &&
		   memcmp(&writer->name, &commit->name, sizeof(PgfWriterName)) != 0)
		writer++;
	if (writer->write_count == 0)
	{
		writer->name = commit->name;
		writers->writer_count++;
	}
	writer->first_ms = commit->write.committed_ms;
	if (writer->write_count < PGF_MAX_WRITES)
		writer->writes[writer->write_count++] = commit->write;
}

/*
 * Extends the series of appends back over unread commits, using their times from the
 * listing.  The commits that we read cover only minutes of a fast stream.
 */
static bool
extend_appends(PgfDeltaLog *log, size_t unread, int64_t long_pause_ms,
			   PgfAppends *appends, PgfReadError *error)
{
	while (unread > 0 && appends->last_ms - appends->first_ms < 2 * long_pause_ms)
	{
		int64_t time_ms;

		if (!pgf_delta_log_commit_time(log, --unread, &time_ms, error))
			return false;
		if (!count_append(appends, time_ms, long_pause_ms))
			break;
	}
	return true;
}

bool
pgf_writers_read(PgfDeltaLog *log, int64_t now_ms, int64_t long_pause_ms,
				 PgfWriters *writers, PgfReadError *error)
{
	PgfLogFiles files = pgf_log_commits(log, 0, log->latest_version);
	Commit *commits;
	const Commit *later = NULL;
	bool ok;

	memset(writers, 0, sizeof(PgfWriters));
	if (!choose_recent(&files, now_ms - long_pause_ms - MAX_AGE_MS, error))
		return false;
	if (files.count == 0)
		return true;
	commits = calloc(MAX_COMMITS, sizeof(Commit));
	if (commits == NULL)
		return pgf_read_no_memory(error);

	ok = read_commits(log, files, commits, error);
	for (size_t i = files.count; ok && i > 0; i--)
	{
		const Commit *commit = &commits[i - 1];

		if (kind_of(commit) == COMMIT_MAINTENANCE)
			continue;
		if (later != NULL)
			count_pause(writers, later->write.committed_ms - commit->write.committed_ms,
						long_pause_ms);
		later = commit;

		if (kind_of(commit) == COMMIT_APPEND)
			count_append(&writers->appends, commit->write.committed_ms, long_pause_ms);
		else
			count_write(writers, commit);
	}
	free(commits);

	if (ok && writers->appends.count > (int64_t) files.count / 2)
		ok = extend_appends(log, log->commit_count - files.count, long_pause_ms,
							&writers->appends, error);
	return ok;
}
