/*
 * delta_table.h
 *	  What the libFuzzer targets of the Delta reader share: a table in memory, read
 *	  in every way, with the results compared.
 */
#ifndef PGF_FUZZ_DELTA_TABLE_H
#define PGF_FUZZ_DELTA_TABLE_H

#include <stdlib.h>

#include "delta/log/commits.h"
#include "delta/analysis/health.h"
#include "delta/snapshot/scan.h"
#include "delta/snapshot/schema.h"

#define LOG_FILE(version, suffix) "_delta_log/0000000000000000000" #version suffix
#define TABLE_CREATION                                                                 \
	"{\"protocol\":{\"minReaderVersion\":1,\"minWriterVersion\":2}}\n"                 \
	"{\"metaData\":{\"id\":\"t\"}}\n"

#define EVERY_FIELD (~0U)

extern int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

typedef struct MemoryTable
{
	PgfStorage storage;
	PgfDeltaPair files[2]; /* path and contents */
} MemoryTable;

static void
require(bool condition)
{
	if (!condition)
		abort();
}

static bool
list_files(PgfStorage *storage, const char *folder, bool recursive,
		   PgfListVisitor visit, void *arg, PgfReadError *error)
{
	const PgfDeltaPair *files = ((MemoryTable *) storage)->files;

	for (int i = 0; i < 2; i++)
	{
		PgfStorageEntry entry = {files[i].key.data, false,
								 (int64_t) files[i].value.length, 0};

		if (visit(arg, &entry, error) == PGF_LIST_FAIL)
			return false;
	}
	return true;
}

/* No read may be empty, leave its file, or name one that was not listed. */
static bool
read_files(PgfStorage *storage, const PgfStorageRead *reads, size_t count,
		   PgfReadError *error)
{
	PgfDeltaMap files = {((MemoryTable *) storage)->files, 2};

	for (size_t i = 0; i < count; i++)
	{
		PgfSlice contents = pgf_delta_map_get(files, reads[i].path);

		require(contents.data && reads[i].length > 0 && reads[i].offset >= 0 &&
				(size_t) reads[i].offset + reads[i].length <= contents.length);
		memcpy(reads[i].buffer, contents.data + reads[i].offset, reads[i].length);
	}
	return true;
}

/* Lets the sanitizer see a slice that dangles. */
static void
touch(PgfSlice slice)
{
	static volatile char last;

	if (slice.length > 0)
		last = (char) (last ^ slice.data[0] ^ slice.data[slice.length - 1]);
}

static void
touch_map(PgfDeltaMap map)
{
	for (size_t i = 0; i < map.count; i++)
	{
		touch(map.pairs[i].key);
		touch(map.pairs[i].value);
	}
}

/* Every error blames the input, and says where. */
static void
check_error(const PgfReadError *error)
{
	require(error->kind == PGF_READ_CORRUPT || error->kind == PGF_READ_UNSUPPORTED ||
			error->kind == PGF_READ_LIMIT);
	require(strstr(error->message, "_delta_log") != NULL);
}

/* A scan of everything may find more damage than health did, but no other figures. */
static void
scan_everything(PgfDeltaSnapshot *snapshot, const PgfDeltaHealth *health)
{
	PgfReadError error;
	PgfDeltaScan *scan = pgf_delta_scan_open(snapshot, EVERY_FIELD, &error);
	const PgfDeltaFile *file;
	int64_t files = 0;
	int64_t bytes = 0;
	bool ok;

	while ((ok = pgf_delta_scan_next(scan, &file, &error)) && file)
	{
		touch(file->path);
		touch(file->stats);
		touch(file->clustering_provider);
		touch_map(file->partition);
		touch_map(file->tags);
		if (file->has_vector)
			touch(file->vector.location);
		files += !file->removed;
		bytes += file->removed ? 0 : file->size;
	}
	if (!ok)
		check_error(&error);
	else if (health)
		require(files == health->file_count && bytes == health->file_size_bytes);
	pgf_delta_scan_close(scan);
}

static void
read_snapshot(PgfDeltaLog *log)
{
	PgfReadError error;
	PgfDeltaSnapshot *snapshot =
		pgf_delta_snapshot_open(log, PGF_LATEST_VERSION, &error);
	PgfArena arena = {0};
	PgfDeltaSchema schema;
	PgfDeltaHealth health;
	bool ok;

	if (!snapshot)
	{
		check_error(&error);
		return;
	}
	touch_map(snapshot->metadata.configuration);
	if (!pgf_delta_schema_parse(snapshot, &arena, &schema, &error))
		check_error(&error);
	ok = pgf_delta_health(snapshot, &health, &error);
	if (!ok)
		check_error(&error);
	scan_everything(snapshot, ok ? &health : NULL);
	pgf_arena_free(&arena);
	pgf_delta_snapshot_close(snapshot);
}

static void
read_commits(PgfDeltaLog *log)
{
	PgfReadError error;
	PgfDeltaCommits *commits =
		pgf_delta_commits_open(log, 0, INT64_MAX, ~0U, EVERY_FIELD, &error);
	const PgfDeltaAction *action;
	bool ok;

	while ((ok = pgf_delta_commits_next(commits, &action, &error)) && action)
		touch(action->json);
	if (!ok)
		check_error(&error);
	pgf_delta_commits_close(commits);
}

/* Half of all inputs are read as from a remote store, with tiny requests. */
static void
read_table(const char *fuzzed_path, const uint8_t *data, size_t size,
		   const char *commit_path, const char *commit)
{
	MemoryTable table = {
		{.list = list_files, .read = read_files, .request_bytes = size % 2 * 32},
		{{pgf_slice(fuzzed_path), {(const char *) data, size}},
		 {pgf_slice(commit_path), pgf_slice(commit)}}};
	PgfReadError error;
	PgfDeltaLog *log = pgf_delta_log_open(&table.storage, &error);

	require(log != NULL);
	read_snapshot(log);
	read_commits(log);
	pgf_delta_log_close(log);
}

#endif
