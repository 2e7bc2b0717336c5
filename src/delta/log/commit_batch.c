/*
 * commit_batch.c
 *	  Cuts JSON log files into batches, batches into lines, and lines into actions.
 */
#include "delta/log/commit_batch.h"

#include <inttypes.h>

#include "base/limits.h"

/* A local batch is small enough to stay in the CPU's cache until it is parsed. */
#define LOCAL_BATCH_BYTES ((int64_t) 256 * 1024)
#define REMOTE_BATCH_FACTOR 8
#define MAX_BATCH_FILES 512

/* Read this far past the end of a byte range, to get the rest of its last line. */
#define OVERHANG_BYTES ((int64_t) 16 * 1024)

#define MAX_LINE_BYTES (PGF_MAX_ACTION_MIB * PGF_MIB)

static const uint8_t byte_order_mark[] = {0xEF, 0xBB, 0xBF};

static int64_t
size_of(const PgfLogFile *file)
{
	return file->stored.entry.size;
}

static bool
add_batch(PgfArray *batches, PgfCommitBatch batch, PgfReadError *error)
{
	PgfCommitBatch *slot = pgf_array_extend(batches, 1, sizeof(batch), error);

	if (slot)
		*slot = batch;
	return slot != NULL;
}

bool
pgf_plan_batches(PgfLogFiles files, PgfArray *batches, PgfReadError *error)
{
	for (size_t i = 0; i < files.count;)
	{
		PgfLogFiles group = {&files.files[i], 1};
		int64_t most =
			LOCAL_BATCH_BYTES +
			(int64_t) group.files->stored.storage->request_bytes * REMOTE_BATCH_FACTOR;
		int64_t bytes = size_of(group.files);
		int64_t start = 0;

		if (bytes > (int64_t) PGF_MAX_COMMIT_GIB << 30)
			return pgf_read_fail(error, PGF_READ_LIMIT,
								 "file \"%s\" has more than %d GiB",
								 group.files->stored.entry.path, PGF_MAX_COMMIT_GIB);
		while (i + group.count < files.count && group.count < MAX_BATCH_FILES &&
			   size_of(&group.files[group.count]) <= most - bytes)
			bytes += size_of(&group.files[group.count++]);
		do
		{
			if (!add_batch(batches, (PgfCommitBatch){group, start, start + most},
						   error))
				return false;
			start += most;
		} while (start < bytes);
		i += group.count;
	}
	return true;
}

/* From "start" to "end", or to the end of the file. */
static PgfFileRange
range_of(PgfLogFile *file, int64_t start, int64_t end)
{
	if (end > size_of(file))
		end = size_of(file);
	return (PgfFileRange){&file->stored, start, (size_t) (end - start), NULL};
}

bool
pgf_batch_start(PgfBatchReader *reader, const PgfCommitBatch *batch,
				PgfReadError *error)
{
	size_t count = batch->files.count;
	PgfFileRange *ranges =
		pgf_array_reserve(&reader->ranges, count * sizeof(*ranges), error);

	if (!ranges)
		return false;

	/* Read one byte early, to see whether the range starts at the start of a line. */
	for (size_t i = 0; i < count; i++)
		ranges[i] =
			range_of(&batch->files.files[i], batch->start > 0 ? batch->start - 1 : 0,
					 batch->end + OVERHANG_BYTES);
	reader->batch = *batch;
	reader->files_started = 0;
	reader->position = reader->stop = 0;
	reader->file_has_line = true;
	reader->in_line = false;
	return pgf_read_ranges(ranges, count, &reader->text, error);
}

/* Moves to the batch's next file, and to the first line that starts in the range. */
static void
start_file(PgfBatchReader *reader)
{
	PgfFileRange *range = (PgfFileRange *) reader->ranges.items + reader->files_started;
	int64_t size = range->file->entry.size;

	reader->file = &reader->batch.files.files[reader->files_started++];
	reader->range = range;
	reader->stop = reader->batch.end < size ? reader->batch.end : size;
	reader->file_has_line = reader->batch.start > 0 || reader->stop < size;
	if (reader->batch.start > 0)
	{
		const char *newline = memchr(range->data, '\n', range->length);

		reader->position =
			newline ? range->offset + (newline + 1 - range->data) : reader->stop;
	}
	else if (range->length >= sizeof(byte_order_mark) &&
			 memcmp(range->data, byte_order_mark, sizeof(byte_order_mark)) == 0)
		reader->position = sizeof(byte_order_mark);
	else
		reader->position = 0;
}

static bool
over_limit(const PgfBatchReader *reader, int limit, const char *unit,
		   PgfReadError *error)
{
	return pgf_read_fail(
		error, PGF_READ_LIMIT,
		"file \"%s\" has a line, at byte %" PRId64 ", with more than %d %s",
		reader->file->stored.entry.path, reader->line_offset, limit, unit);
}

/* Reads the current line again, with four times as much of what follows. */
static bool
read_further(PgfBatchReader *reader, PgfSlice *rest, PgfReadError *error)
{
	size_t wanted =
		rest->length * 4 <= MAX_LINE_BYTES ? rest->length * 4 : MAX_LINE_BYTES + 1;
	PgfFileRange range = range_of(reader->file, reader->line_offset,
								  reader->line_offset + (int64_t) wanted);

	if (!pgf_read_ranges(&range, 1, &reader->long_line, error))
		return false;
	*rest = (PgfSlice){range.data, range.length};
	return true;
}

static bool
take_line(PgfBatchReader *reader, PgfSlice *line, PgfReadError *error)
{
	size_t passed = (size_t) (reader->position - reader->range->offset);
	size_t left_in_file = (size_t) (size_of(reader->file) - reader->position);
	const char *newline;

	reader->line_offset = reader->position;
	*line = (PgfSlice){reader->range->data + passed, reader->range->length - passed};
	while (!(newline = memchr(line->data, '\n', line->length)) &&
		   line->length < left_in_file && line->length <= MAX_LINE_BYTES)
		if (!read_further(reader, line, error))
			return false;
	if (newline)
		line->length = (size_t) (newline - line->data);
	reader->position += (int64_t) line->length + 1;
	return line->length <= MAX_LINE_BYTES ||
		   over_limit(reader, PGF_MAX_ACTION_MIB, "MiB", error);
}

/* Starts to scan the next line that is not blank, if the batch has one. */
static bool
next_line(PgfBatchReader *reader, PgfReadError *error)
{
	while (!reader->in_line)
	{
		PgfSlice line;

		if (reader->position >= reader->stop)
		{
			if (!reader->file_has_line)
				return pgf_file_corrupt(&reader->file->stored, "it is empty", error);
			if (reader->files_started == reader->batch.files.count)
				return true;
			start_file(reader);
			continue;
		}
		if (!pgf_read_may_continue(reader->file->stored.storage->cancelled, error) ||
			!take_line(reader, &line, error))
			return false;
		reader->scan = pgf_scan_start(line, &reader->arena);
		pgf_scan_peek(&reader->scan);
		reader->in_line = reader->scan.next < reader->scan.end;
	}
	reader->file_has_line = true;
	if (!pgf_scan_enter(&reader->scan, '{'))
		pgf_scan_fail(&reader->scan, PGF_SCAN_WRONG_TYPE);
	return true;
}

/*
 * Turns a scan's fault, or "problem", into an error.  Returns true if there is neither.
 */
static bool
check_line(const PgfBatchReader *reader, const char *problem, PgfReadError *error)
{
	switch (reader->scan.fault)
	{
		case PGF_SCAN_OK:
			break;
		case PGF_SCAN_SYNTAX:
			problem = "its JSON is truncated or invalid";
			break;
		case PGF_SCAN_WRONG_TYPE:
			problem = "a value has the wrong type";
			break;
		case PGF_SCAN_TOO_DEEP:
			return over_limit(reader, PGF_MAX_NESTING, "levels of nesting", error);
		case PGF_SCAN_TOO_MANY:
			return over_limit(reader, PGF_MAX_ENTRIES, "entries in a map or list",
							  error);
		case PGF_SCAN_NO_MEMORY:
			return pgf_read_no_memory(error);
	}
	return !problem ||
		   pgf_read_fail(error, PGF_READ_CORRUPT,
						 "file \"%s\" is corrupt: %s, in the line at byte %" PRId64,
						 reader->file->stored.entry.path, problem, reader->line_offset);
}

/* Some writers give every kind of action on each line, all but one of them null. */
static bool
is_wanted(PgfBatchReader *reader, unsigned kind)
{
	char first = pgf_scan_peek(&reader->scan);

	if (kind == PGF_ACTION_COMMIT_INFO && first != '{')
		return false;
	return (kind & reader->kinds) && first != 'n';
}

bool
pgf_batch_next(PgfBatchReader *reader, const PgfDeltaAction **action,
			   PgfReadError *error)
{
	*action = NULL;
	pgf_arena_reset(&reader->arena);
	for (;;)
	{
		PgfSlice key;

		if (!reader->in_line && !next_line(reader, error))
			return false;
		if (!reader->in_line)
			return true;
		while (pgf_scan_member(&reader->scan, &key))
		{
			unsigned kind = pgf_action_kind(key);

			if (is_wanted(reader, kind))
			{
				reader->action.kind = kind;
				reader->action.version = reader->file->version;
				*action = &reader->action;
				return check_line(
					reader,
					pgf_action_parse(&reader->scan, reader->fields, &reader->action),
					error);
			}
			pgf_scan_skip(&reader->scan);
		}
		reader->in_line = false;
		if (!pgf_scan_finish(&reader->scan))
			return check_line(reader, NULL, error);
	}
}

void
pgf_batch_reader_free(PgfBatchReader *reader)
{
	pgf_array_free(&reader->ranges);
	pgf_array_free(&reader->text);
	pgf_array_free(&reader->long_line);
	pgf_arena_free(&reader->arena);
}
