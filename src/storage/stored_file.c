/*
 * stored_file.c
 *	  Turns byte ranges into storage requests: joins near ones, splits long ones.
 */
#include "storage/stored_file.h"

/* A remote read is split at this many times the cost of a request. */
#define SPLIT_FACTOR 4

static int64_t
range_end(const PgfFileRange *range)
{
	return range->offset + (int64_t) range->length;
}

static int64_t
tail_offset(const PgfStoredFile *file)
{
	return file->entry.size - (int64_t) file->tail.length;
}

static bool
in_tail(const PgfFileRange *range)
{
	return range->file->tail.data && range->offset >= tail_offset(range->file);
}

/* Returns the index after the last range that shares a read with ranges[first]. */
static size_t
span_end(const PgfFileRange *ranges, size_t first, size_t count)
{
	size_t next = first + 1;

	for (; next < count; next++)
	{
		const PgfFileRange *range = &ranges[next];
		int64_t gap = range->offset - range_end(range - 1);

		if (range->file != range[-1].file || in_tail(range) || gap < 0 ||
			(size_t) gap > range->file->storage->request_bytes)
			break;
	}
	return next;
}

static bool
add_requests(PgfArray *requests, const PgfFileRange *span, char *buffer,
			 PgfReadError *error)
{
	size_t most = span->file->storage->request_bytes * SPLIT_FACTOR;

	for (size_t done = 0; done < span->length;)
	{
		PgfStorageRead *request =
			pgf_array_extend(requests, 1, sizeof(*request), error);
		size_t left = span->length - done;

		if (!request)
			return false;
		request->path = span->file->entry.path;
		request->offset = span->offset + (int64_t) done;
		request->length = most > 0 && left > most ? most : left;
		request->buffer = buffer + done;
		done += request->length;
	}
	return true;
}

/*
 * Sets *used to the bytes of buffer that the ranges need. Given that buffer,
 * also points each range at its data and appends the requests that fill it.
 */
static bool
lay_out(PgfFileRange *ranges, size_t count, char *buffer, size_t *used,
		PgfArray *requests, PgfReadError *error)
{
	*used = 0;
	for (size_t first = 0, next; first < count; first = next)
	{
		PgfFileRange span = ranges[first];

		if (in_tail(&span))
		{
			ranges[first].data =
				span.file->tail.data + (span.offset - tail_offset(span.file));
			next = first + 1;
			continue;
		}
		next = span_end(ranges, first, count);
		span.length = (size_t) (range_end(&ranges[next - 1]) - span.offset);
		if (buffer)
		{
			for (size_t i = first; i < next; i++)
				ranges[i].data = buffer + *used + (ranges[i].offset - span.offset);
			if (!add_requests(requests, &span, buffer + *used, error))
				return false;
		}
		*used += span.length;
	}
	return true;
}

bool
pgf_read_ranges(PgfFileRange *ranges, size_t count, PgfArray *buffer,
				PgfReadError *error)
{
	PgfArray requests = {0};
	size_t bytes;
	bool ok = lay_out(ranges, count, NULL, &bytes, &requests, error) &&
			  pgf_array_reserve(buffer, bytes, error) &&
			  lay_out(ranges, count, buffer->items, &bytes, &requests, error);

	if (ok && requests.count > 0)
	{
		PgfStorage *storage = ranges[0].file->storage;

		ok = storage->read(storage, requests.items, requests.count, error);
	}
	pgf_array_free(&requests);
	return ok;
}
