/*
 * table.h
 *	  A Delta table in the working directory, on a storage that can misbehave.
 *
 * Write its log with write_commit(), and then call open_table(). JSON is spelled with
 * single quotes, here and in the texts that are looked for.
 */
#ifndef UNIT_TABLE_H
#define UNIT_TABLE_H

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "delta/log/listing.h"
#include "delta/snapshot/snapshot.h"
#include "storage/storage_writer.h"
#include "unit.h"

#define PLAIN_PROTOCOL "{'protocol':{'minReaderVersion':1,'minWriterVersion':2}}\n"
#define PROTOCOL_WITH(features)                                                        \
	"{'protocol':{'minReaderVersion':1,'minWriterVersion':7,"                          \
	"'writerFeatures':[" features "]}}\n"
#define METADATA_OF(id, properties)                                                    \
	"{'metaData':{'id':'" id "','format':{'provider':'parquet','options':{'o':'1'}},"  \
	"'schemaString':'','partitionColumns':[],'configuration':{" properties "}}}\n"
#define METADATA_WITH(properties) METADATA_OF("t", properties)
#define PLAIN_TABLE PLAIN_PROTOCOL METADATA_WITH("")
#define APPEND "{'add':{'path':'theirs','size':1}}\n"

/* Takes the place of the step that gives a new file its name. */
typedef PgfCreateOutcome (*Finish)(PgfNewFile *file, PgfReadError *error);

static struct
{
	PgfStorage *storage;
	PgfDeltaLog *log;
	PgfDeltaSnapshot *snapshot;
	PgfStorageWriter writer; /* in use, so a test may replace its functions */
	PgfStorageWriter honest;
} table;

/* The text with double quotes. Valid until the next call. */
static inline const char *
json(const char *text)
{
	static char quoted[8192];

	CHECK(strlen(text) < sizeof(quoted));
	for (size_t i = 0; i <= strlen(text); i++)
		quoted[i] = (char) (text[i] == '\'' ? '"' : text[i]);
	return quoted;
}

/* Valid until the next call. */
static inline const char *
log_path(int64_t version, const char *suffix)
{
	static char path[PGF_LOG_PATH_SIZE];

	pgf_log_path(path, version, suffix);
	return path;
}

static inline void
write_file(const char *path, const char *text)
{
	FILE *file;

	(void) mkdir(PGF_LOG_FOLDER, 0700);
	file = fopen(path, "w");
	CHECK(file && fputs(json(text), file) >= 0 && fclose(file) == 0);
}

static inline void
write_commit(int64_t version, const char *actions)
{
	write_file(log_path(version, "json"), actions);
}

/* Valid until the next call. */
static inline const char *
read_file(const char *path)
{
	static char text[8192];
	FILE *file = fopen(path, "r");

	if (!file)
		FAIL("there is no %s", path);
	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
	CHECK(fclose(file) == 0);
	return text;
}

#define CHECK_FILE_HAS(path, text)                                                     \
	(strstr(read_file(path), json(text))                                               \
		 ? (void) 0                                                                    \
		 : FAIL("%s is not in %s", text, read_file(path)))
#define CHECK_COMMIT_HAS(version, text) CHECK_FILE_HAS(log_path(version, "json"), text)

/* Hidden ones too. */
static inline int
count_log_files(void)
{
	DIR *folder = opendir(PGF_LOG_FOLDER);
	int count = -2;

	CHECK(folder);
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

/* Opens the latest version, and closes any earlier one. */
static inline PgfDeltaSnapshot *
open_table(void)
{
	if (!table.storage)
	{
		CHECK_OK(table.storage = pgf_folder_open_writable(".", NULL, &unit_error));
		table.writer = table.honest = *table.storage->writer;
		table.storage->writer = &table.writer;
	}
	pgf_delta_snapshot_close(table.snapshot);
	pgf_delta_log_close(table.log);
	CHECK_OK(table.log = pgf_delta_log_open(table.storage, &unit_error));
	CHECK_OK(table.snapshot =
				 pgf_delta_snapshot_open(table.log, PGF_LATEST_VERSION, &unit_error));
	return table.snapshot;
}

static inline PgfCreateOutcome
lose_request(PgfNewFile *file, PgfReadError *error)
{
	pgf_read_error_set(error, PGF_READ_STORAGE, "no answer");
	return PGF_CREATE_UNKNOWN;
}

static inline PgfCreateOutcome
lose_answer(PgfNewFile *file, PgfReadError *error)
{
	table.honest.finish(file, error);
	return lose_request(file, error);
}

static inline PgfCreateOutcome
fill_disk(PgfNewFile *file, PgfReadError *error)
{
	pgf_read_error_set(error, PGF_READ_STORAGE, "the disk is full");
	return PGF_CREATE_FAILED;
}

static const Finish *script;

static inline PgfCreateOutcome
follow_script(PgfNewFile *file, PgfReadError *error)
{
	return (*script ? *script++ : table.honest.finish)(file, error);
}

/* The next new files end in these ways, and later ones honestly. */
#define MISBEHAVE(...)                                                                 \
	do                                                                                 \
	{                                                                                  \
		static const Finish steps_[] = {__VA_ARGS__, NULL};                            \
		script = steps_;                                                               \
		table.writer.finish = follow_script;                                           \
	} while (0)

#endif
