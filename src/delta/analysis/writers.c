/*
 * writers.c
 *	  Sorts a log's recent commits into maintenance, blind appends and other writes.
 */
#include "delta/analysis/writers.h"

#include "delta/log/listing.h"
#include "delta/log/operation.h"
#include "delta/snapshot/retention.h"

/*
 * Reading a commit costs a request.  MAX_COMMITS covers two nights of an append every
 * ten seconds.  MIN_COMMITS are read even beyond MAX_BYTES.
 */
#define MAX_COMMITS 20000
#define MIN_COMMITS 8
#define MAX_BYTES (INT64_C(256) * 1024 * 1024)

/* Enough to see a weekly rhythm. */
#define MAX_AGE_MS (35 * PGF_DAY_MS)

/* Appends that went on for longer were a stream, whatever came after them. */
#define MAX_LOAD_MS (PGF_DAY_MS / 3)

/* The letters are stored. */
typedef enum CommitKind
{
	COMMIT_APPEND = 'a',
	COMMIT_STREAMING_APPEND = 's',
	COMMIT_MAINTENANCE = 'm',
	COMMIT_READS_TABLE = 'r'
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
	if (operation->reads_table && !is_delta_kernel(info->engine))
		return COMMIT_READS_TABLE;
	return pgf_slice_starts(info->operation, "STREAMING") ? COMMIT_STREAMING_APPEND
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

		if (!pgf_log_stat_files((PgfLogFiles){file, 1}, error))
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

/* Returns the writer of this name, making room for it if it is new. */
static PgfWriter *
find_writer(PgfWriteHistory *history, const Commit *commit)
{
	PgfWriter *slot = history->writers;

	for (int i = 0; i < history->writer_count; i++)
	{
		PgfWriter *writer = &history->writers[i];

		if (strcmp(writer->name.operation, commit->name.operation) == 0 &&
			strcmp(writer->name.engine, commit->name.engine) == 0)
			return writer;
		if (writer->write_count < slot->write_count ||
			(writer->write_count == slot->write_count &&
			 writer->writes[0].committed_ms < slot->writes[0].committed_ms))
			slot = writer;
	}
	if (history->writer_count < PGF_MAX_WRITERS)
		slot = &history->writers[history->writer_count++];
	*slot = (PgfWriter){commit->name, commit->write.committed_ms};
	return slot;
}

static void
add_write(PgfWriteHistory *history, const Commit *commit, int64_t long_pause_ms)
{
	PgfWriter *writer = find_writer(history, commit);
	PgfWrite write = commit->write;
	int64_t began_ms =
		write.committed_ms - (write.duration_ms > 0 ? write.duration_ms : 0);

	memmove(&writer->writes[1], writer->writes,
			(PGF_MAX_WRITES - 1) * sizeof(PgfWrite));
	writer->writes[0] = write;
	if (writer->write_count < PGF_MAX_WRITES)
		writer->write_count++;
	if (began_ms - history->series.last_ms < long_pause_ms)
		history->series.is_followed = true;
}

static void
add_append(PgfWriteHistory *history, int64_t time_ms, int64_t long_pause_ms)
{
	PgfAppendSeries *series = &history->series;
	int64_t length_ms = series->last_ms - series->first_ms;

	if (series->count == 0 || time_ms - series->last_ms >= long_pause_ms)
	{
		if (series->is_followed && series->count >= PGF_MIN_SERIES_APPENDS &&
			length_ms <= MAX_LOAD_MS &&
			length_ms >= history->load.last_ms - history->load.first_ms)
			history->load = *series;
		*series = (PgfAppendSeries){.first_ms = time_ms};
	}
	series->count++;
	series->last_ms = time_ms;
	series->is_followed = false;
}

/* Takes commits oldest first. */
static void
add_commit(PgfWriteHistory *history, const Commit *commit, int64_t long_pause_ms)
{
	CommitKind kind = kind_of(commit);

	memmove(&history->kinds[1], history->kinds, PGF_MAX_KINDS - 1);
	history->kinds[0] = (char) kind;
	if (kind == COMMIT_READS_TABLE)
		add_write(history, commit, long_pause_ms);
	else if (kind != COMMIT_MAINTENANCE)
		add_append(history, commit->write.committed_ms, long_pause_ms);
}

static int64_t
first_unread(const PgfWriteHistory *history)
{
	return history->committed_ms != 0 ? history->version + 1 : 0;
}

/* On failure, the history has the commits before the one that could not be read. */
static bool
add_commits(PgfDeltaLog *log, PgfLogFiles files, int64_t long_pause_ms,
			PgfWriteHistory *history, PgfReadError *error)
{
	PgfDeltaCommits *reader = pgf_delta_commits_open(
		log, files.files[0].version, log->latest_version,
		PGF_ACTION_ADD | PGF_ACTION_REMOVE | PGF_ACTION_COMMIT_INFO, 0, error);
	const PgfDeltaAction *action = NULL;
	PgfArena arena = {0};
	bool ok = reader != NULL && pgf_delta_commits_next(reader, &action, error);

	/* Across commits that go unread, only the writers and the load still hold. */
	if (files.files[0].version != first_unread(history))
	{
		memset(history->kinds, 0, sizeof(history->kinds));
		history->series = (PgfAppendSeries){0};
	}
	for (size_t i = 0; ok && i < files.count; i++)
	{
		const PgfLogFile *file = &files.files[i];
		Commit commit = {.write = {file->stored.entry.modified_ms, PGF_UNKNOWN},
						 .declared = COMMIT_APPEND};

		while (ok && action != NULL && action->version == file->version)
		{
			note_action(&commit, action, &arena);
			ok = pgf_delta_commits_next(reader, &action, error);
		}
		add_commit(history, &commit, long_pause_ms);
		history->version = file->version;
		history->committed_ms = commit.write.committed_ms;
	}
	pgf_delta_commits_close(reader);
	pgf_arena_free(&arena);
	return ok;
}

/*
 * A sound table may have corrupt commits before its checkpoint, and cleanup may be
 * deleting them.  Step over those, in ever longer strides.
 */
static bool
add_readable_commits(PgfDeltaLog *log, PgfLogFiles files, int64_t long_pause_ms,
					 PgfWriteHistory *history, PgfReadError *error)
{
	PgfLogFiles checkpoint = pgf_log_checkpoint(log, log->latest_version);

	for (size_t stride = 1; !add_commits(log, files, long_pause_ms, history, error);
		 stride *= 2)
	{
		size_t skipped = 0;

		if (error->kind != PGF_READ_CORRUPT && error->kind != PGF_READ_NOT_FOUND)
			return false;
		if (first_unread(history) > files.files[0].version)
			files = pgf_log_commits(log, first_unread(history), log->latest_version);
		while (skipped < stride && skipped + 1 < files.count && checkpoint.count > 0 &&
			   files.files[skipped].version <= checkpoint.files->version)
			skipped++;
		if (skipped == 0)
			return false;
		files = (PgfLogFiles){files.files + skipped, files.count - skipped};
	}
	return true;
}

/* The commit read last must still be the same, unless cleanup has removed it. */
static bool
forget_if_replaced(PgfDeltaLog *log, PgfWriteHistory *history, PgfReadError *error)
{
	PgfLogFiles last = pgf_log_commits(log, history->version, history->version);

	if (!pgf_log_stat_files(last, error))
		return false;
	if (history->version > log->latest_version ||
		(last.count > 0 &&
		 last.files->stored.entry.modified_ms != history->committed_ms))
		memset(history, 0, sizeof(PgfWriteHistory));
	return true;
}

static void
forget_before(PgfWriteHistory *history, int64_t since_ms)
{
	int kept = 0;

	for (int i = 0; i < history->writer_count; i++)
	{
		PgfWriter *writer = &history->writers[i];

		while (writer->write_count > 0 &&
			   writer->writes[writer->write_count - 1].committed_ms < since_ms)
			writer->write_count--;
		if (writer->write_count > 0)
			history->writers[kept++] = *writer;
	}
	history->writer_count = kept;
	if (history->load.last_ms < since_ms)
		history->load = (PgfAppendSeries){0};
}

static bool
update_history(PgfDeltaLog *log, int64_t since_ms, int64_t long_pause_ms,
			   PgfWriteHistory *history, PgfReadError *error)
{
	PgfLogFiles files;

	if (!forget_if_replaced(log, history, error))
		return false;
	forget_before(history, since_ms);
	files = pgf_log_commits(log, first_unread(history), log->latest_version);
	if (!choose_recent(&files, since_ms, error))
		return false;
	return files.count == 0 ||
		   add_readable_commits(log, files, long_pause_ms, history, error);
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

/*
 * A fast stream fills the commits of known kind within minutes.  Its pace before them
 * shows in the times of the older ones, which the listing has.  Twice a long pause is
 * enough to show whether its own pauses recur.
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

/* Finds the recent appends and pauses, in the listing.  No commit is read. */
static bool
measure_pace(PgfDeltaLog *log, int64_t long_pause_ms, PgfWriters *writers,
			 PgfReadError *error)
{
	PgfAppends *appends = &writers->appends;
	size_t older = log->commit_count;
	int64_t later_ms = PGF_UNKNOWN;

	for (const char *kind = writers->history.kinds; *kind && older > 0; kind++)
	{
		int64_t time_ms;

		if (!pgf_delta_log_commit_time(log, --older, &time_ms, error))
			return false;
		if (*kind == COMMIT_MAINTENANCE)
			continue;
		if (later_ms != PGF_UNKNOWN)
			count_pause(writers, later_ms - time_ms, long_pause_ms);
		later_ms = time_ms;

		if (*kind == COMMIT_READS_TABLE)
			continue;
		if (appends->count == 0)
			appends->is_marked = *kind == COMMIT_STREAMING_APPEND;
		count_append(appends, time_ms, long_pause_ms);
	}
	return appends->count <= (int64_t) (log->commit_count - older) / 2 ||
		   extend_appends(log, older, long_pause_ms, appends, error);
}

bool
pgf_writers_read(PgfDeltaLog *log, int64_t now_ms, int64_t long_pause_ms,
				 PgfWriters *writers, PgfReadError *error)
{
	PgfWriters found = {writers->history, now_ms};

	if (!update_history(log, now_ms - long_pause_ms - MAX_AGE_MS, long_pause_ms,
						&found.history, error) ||
		!measure_pace(log, long_pause_ms, &found, error))
		return false;
	*writers = found;
	return true;
}
