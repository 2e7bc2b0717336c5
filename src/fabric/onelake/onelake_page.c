/*
 * onelake_page.c
 *	  One page of a OneLake listing, read entry by entry.
 *
 * A vacuum lists every file of a table, and json-c's trees would take more time than
 * all else that it does.  So pages go through the scanner of the Delta log.
 */
#include "postgres.h"

#include <time.h>

#include "fabric/onelake/onelake_page.h"

void
pgf_onelake_page_open(PgfOneLakePage *page, PgfSlice text)
{
	PgfJsonScan *scan = &page->scan;
	PgfSlice key = {0};

	*page = (PgfOneLakePage){pgf_scan_start(text, &page->strings)};
	if (pgf_scan_enter(scan, '{'))
		while (pgf_scan_member(scan, &key) && !pgf_slice_is(key, "paths"))
			pgf_scan_skip(scan);
	if (!pgf_slice_is(key, "paths") || !pgf_scan_enter(scan, '['))
		pgf_scan_fail(scan, PGF_SCAN_WRONG_TYPE);
}

/* Azure sends numbers and booleans both bare and as strings.  Empty after a fault. */
static const char *
next_text(PgfJsonScan *scan)
{
	PgfSlice text =
		pgf_scan_peek(scan) == '"' ? pgf_scan_string(scan) : pgf_scan_skip(scan);
	PgfReadError ignored;
	const char *copy;

	if (scan->fault != PGF_SCAN_OK)
		return "";
	copy = pgf_arena_copy(scan->arena, text, &ignored);
	if (copy != NULL && strlen(copy) == text.length)
		return copy;
	pgf_scan_fail(scan, copy ? PGF_SCAN_WRONG_TYPE : PGF_SCAN_NO_MEMORY);
	return "";
}

static bool
is_true(const char *text)
{
	return pg_strcasecmp(text, "true") == 0;
}

static int64
parse_size(const char *text)
{
	char *end;
	int64 size;

	errno = 0;
	size = strtoi64(text, &end, 10);
	return errno == 0 && end != text && *end == '\0' ? size : PGF_UNKNOWN;
}

/* A backend keeps LC_TIME at "C".  The weekday is slow to match, and adds nothing. */
static int64
parse_http_date(const char *text)
{
	struct tm time = {0};

	if (strptime(text + strcspn(text, ","), ", %d %b %Y %H:%M:%S GMT", &time) == NULL)
		return PGF_UNKNOWN;
	return (int64) timegm(&time) * 1000;
}

static void
read_member(PgfJsonScan *scan, PgfSlice key, PgfOneLakeEntry *item)
{
	if (pgf_slice_is(key, "name"))
		item->entry.path = next_text(scan);
	else if (pgf_slice_is(key, "contentLength"))
		item->entry.size = parse_size(next_text(scan));
	else if (pgf_slice_is(key, "lastModified"))
		item->entry.modified_ms = parse_http_date(next_text(scan));
	else if (pgf_slice_is(key, "isDirectory"))
		item->entry.is_folder = is_true(next_text(scan));
	else if (pgf_slice_is(key, "isShortcut"))
		item->is_shortcut = is_true(next_text(scan));
	else
		pgf_scan_skip(scan);
}

bool
pgf_onelake_page_next(PgfOneLakePage *page, PgfOneLakeEntry *item)
{
	PgfJsonScan *scan = &page->scan;
	PgfStorageEntry *entry = &item->entry;
	PgfSlice key;

	pgf_arena_reset(&page->strings);
	if (!pgf_scan_element(scan))
	{
		while (pgf_scan_member(scan, &key))
			pgf_scan_skip(scan);
		pgf_scan_finish(scan);
		return false;
	}

	*item = (PgfOneLakeEntry){{.size = PGF_UNKNOWN, .modified_ms = PGF_UNKNOWN}};
	if (pgf_scan_enter(scan, '{'))
		while (pgf_scan_member(scan, &key))
			read_member(scan, key, item);

	if (entry->is_folder)
		entry->size = 0;
	else if (entry->size < 0 || entry->modified_ms < 0)
		pgf_scan_fail(scan, PGF_SCAN_WRONG_TYPE);
	if (entry->path == NULL)
		pgf_scan_fail(scan, PGF_SCAN_WRONG_TYPE);
	return scan->fault == PGF_SCAN_OK;
}

PgfScanFault
pgf_onelake_page_close(PgfOneLakePage *page)
{
	pgf_arena_free(&page->strings);
	return page->scan.fault;
}
