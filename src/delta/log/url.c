/*
 * url.c
 *	  The many ways to spell one place in OneLake.
 */
#include "delta/log/url.h"

#include <strings.h>

#define GUID_LENGTH 36

static PgfSlice
between(const char *start, const char *end)
{
	return (PgfSlice){start, (size_t) (end - start)};
}

static bool
ends_in_any_case(PgfSlice text, const char *ending)
{
	size_t length = strlen(ending);

	return text.length >= length &&
		   strncasecmp(text.data + text.length - length, ending, length) == 0;
}

/* Hosts are global, regional, or of one workspace with a private link. */
static bool
is_onelake(PgfSlice host)
{
	const char *port = memchr(host.data, ':', host.length);

	if (port)
		host = between(host.data, port);
	if (ends_in_any_case(host, "."))
		host.length--;
	return ends_in_any_case(host, ".dfs.fabric.microsoft.com") ||
		   ends_in_any_case(host, ".blob.fabric.microsoft.com") ||
		   ends_in_any_case(host, "onelake.fabric.microsoft.com");
}

/* Takes the first name that is not empty off a path, if there is one. */
static PgfSlice
take_name(PgfSlice *path)
{
	PgfSlice name = pgf_slice("");

	while (name.length == 0 && pgf_next_name(path, &name))
		;
	return name;
}

bool
pgf_onelake_url(PgfSlice url, PgfOneLakeUrl *parts)
{
	PgfSlice scheme = take_name(&url);
	PgfSlice authority = take_name(&url);
	const char *end = authority.data + authority.length;
	const char *host = end;

	while (host > authority.data && host[-1] != '@')
		host--;
	if (!ends_in_any_case(scheme, ":") || !is_onelake(between(host, end)))
		return false;

	/* In an https URL, the text before "@" is a user name, and not the workspace. */
	if (host == authority.data || ends_in_any_case(scheme, "https:"))
		parts->workspace = take_name(&url);
	else
		parts->workspace = between(authority.data, host - 1);
	parts->path = url.data ? url : pgf_slice("");
	return true;
}

bool
pgf_path_has_name(PgfSlice path, const char *wanted)
{
	for (PgfSlice name; pgf_next_name(&path, &name);)
		if (pgf_slice_is(name, wanted))
			return true;
	return false;
}

static bool
is_redundant(PgfSlice name)
{
	return name.length == 0 || pgf_slice_is(name, ".") || pgf_slice_is(name, "..");
}

bool
pgf_normalise_path(PgfSlice *path, PgfArena *scratch, PgfReadError *error)
{
	PgfSlice rest = *path;
	PgfSlice name;
	size_t length = 0;
	size_t depth = 0;
	char *normal;

	do
	{
		if (!pgf_next_name(&rest, &name))
			return true;
	} while (!is_redundant(name));

	normal = pgf_arena_alloc(scratch, path->length + 1, error);
	if (!normal)
		return false;
	for (rest = *path; pgf_next_name(&rest, &name);)
	{
		if (pgf_slice_is(name, "..") && depth > 0)
		{
			for (depth--, length--; length > 0 && normal[length - 1] != '/';)
				length--;
		}
		else if (pgf_slice_is(name, "..") || !is_redundant(name))
		{
			memcpy(normal + length, name.data, name.length);
			length += name.length;
			normal[length++] = '/';
			depth += !is_redundant(name);
		}
	}
	*path = length > 0 ? (PgfSlice){normal, length - 1} : (PgfSlice){0};
	return true;
}

static char *
concatenate(const PgfSlice *pieces, size_t count, PgfArena *scratch,
			PgfReadError *error)
{
	size_t length = 0;
	char *text;

	for (size_t i = 0; i < count; i++)
		length += pieces[i].length;
	text = pgf_arena_alloc(scratch, length + 1, error);
	if (!text)
		return NULL;
	length = 0;
	for (size_t i = 0; i < count; i++)
	{
		if (pieces[i].data)
			memcpy(text + length, pieces[i].data, pieces[i].length);
		length += pieces[i].length;
	}
	text[length] = '\0';
	return text;
}

static void
lower_any_id(char *text)
{
	if (strspn(text, "-0123456789abcdefABCDEF") != GUID_LENGTH)
		return;
	for (int i = 0; i < GUID_LENGTH; i++)
		if (text[i] >= 'A')
			text[i] |= 0x20;
}

static const char *
canonical_url(PgfOneLakeUrl url, PgfArena *scratch, PgfReadError *error)
{
	PgfSlice pieces[] = {pgf_slice("abfss://"), url.workspace,
						 pgf_slice("@" PGF_ONELAKE_HOST "/"), url.path};
	char *text;

	if (!pgf_normalise_path(&pieces[3], scratch, error) ||
		!(text = concatenate(pieces, 4, scratch, error)))
		return NULL;
	lower_any_id(text + pieces[0].length);
	lower_any_id(text + pieces[0].length + pieces[1].length + pieces[2].length);
	return text;
}

/* Takes "file:" and any host off a path, in any letter case. */
static PgfSlice
without_file_host(PgfSlice path)
{
	size_t length = strlen("file:");

	if (path.length <= length || strncasecmp(path.data, "file:/", length + 1) != 0)
		return path;
	if (path.length > length + 1 && path.data[length + 1] == '/')
		for (length += 2; length < path.length && path.data[length] != '/';)
			length++;
	return (PgfSlice){path.data + length, path.length - length};
}

const char *
pgf_canonical_path(const char *location, PgfSlice path, bool is_absolute,
				   PgfArena *scratch, PgfReadError *error)
{
	PgfOneLakeUrl url;

	if (!is_absolute)
	{
		const char *joined = concatenate(
			(PgfSlice[]){pgf_slice(location), pgf_slice("/"), path}, 3, scratch, error);

		if (!joined)
			return NULL;
		path = pgf_slice(joined);
	}
	else if (location[0] == '/')
		path = without_file_host(path);

	if (!pgf_slice_starts(path, "/"))
		return pgf_onelake_url(path, &url) ? canonical_url(url, scratch, error)
										   : pgf_arena_copy(scratch, path, error);

	/* A path with no host is on the table's own file system. */
	if (pgf_onelake_url(pgf_slice(location), &url))
		return canonical_url((PgfOneLakeUrl){url.workspace, path}, scratch, error);
	if (!pgf_normalise_path(&path, scratch, error))
		return NULL;
	return concatenate((PgfSlice[]){pgf_slice("/"), path}, 2, scratch, error);
}
