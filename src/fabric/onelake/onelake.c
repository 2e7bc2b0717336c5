/*
 * onelake.c
 *	  OneLake's DFS interface, as storage for the Delta log reader.
 *
 * The operations of the storage run on threads, so what they reach must not call
 * PostgreSQL, perform_on_backend() aside.
 */
#include "postgres.h"

#include <pthread.h>

#include "base/arena.h"
#include "base/parallel.h"
#include "base/percent.h"
#include "fabric/onelake/known_files.h"
#include "fabric/onelake/onelake.h"
#include "fabric/onelake/onelake_page.h"
#include "fabric/rest/discovery.h"
#include "fabric/rest/rest.h"
#include "pg/errors.h"
#include "pg/text.h"

#define DFS_VERSION_HEADER "x-ms-version: 2023-08-03"
#define MAX_REFUSAL_BYTES ((size_t) 64 * 1024)

/* The code of a PgfReadError whose request got no answer. */
#define NO_ANSWER (-1)

static const char *const plain_headers[] = {DFS_VERSION_HEADER, NULL};

typedef struct OneLake
{
	PgfStorage storage;
	const PgfServer *server;
	MemoryContext context;
	const char *workspace_url;
	const char *root; /* in UTF-8, from the workspace */
	const char *token;
	bool served;		 /* under pgf_onelake_run() */
	ErrorData *deferred; /* thrown while the log reader was on the stack */

	PgfKnownFiles known_files;

	pthread_mutex_t lock;	/* covers the rest */
	PgfHttpRequest refusal; /* the latest request that failed */
	char refused_path[256];
} OneLake;

/* Azure takes a backslash for a slash. */
static bool
leaves_root(const char *path)
{
	for (;; path++)
	{
		size_t length = strcspn(path, "/\\");

		if (length == 2 && path[0] == '.' && path[1] == '.')
			return true;
		path += length;
		if (*path == '\0')
			return false;
	}
}

static char *
join(PgfArena *arena, const char *first, const char *separator, const char *second,
	 PgfReadError *error)
{
	size_t size = strlen(first) + strlen(separator) + strlen(second) + 1;
	char *joined = pgf_arena_alloc(arena, size, error);

	if (joined != NULL)
		snprintf(joined, size, "%s%s%s", first, separator, second);
	return joined;
}

/* Returns url + separator + text, with the text percent-encoded but for "kept". */
static char *
extend_url(PgfArena *arena, const char *url, const char *separator, const char *text,
		   const char *kept, PgfReadError *error)
{
	char *encoded = pgf_arena_alloc(arena, 3 * strlen(text) + 1, error);

	if (encoded == NULL)
		return NULL;
	pgf_percent_encode(encoded, text, kept);
	return join(arena, url, separator, encoded, error);
}

static char *
path_in_workspace(const OneLake *lake, PgfArena *arena, const char *path,
				  PgfReadError *error)
{
	if (path[0] == '/' || leaves_root(path) || leaves_root(lake->root))
	{
		pgf_read_error_set(error, PGF_READ_CORRUPT,
						   "path \"%s\" leads out of the table", path);
		return NULL;
	}
	return join(arena, lake->root, path[0] ? "/" : "", path, error);
}

/* A request for each of "count" paths is to be filled in with address(). */
static PgfHttpRequest *
new_requests(const OneLake *lake, PgfArena *arena, const char *method, size_t count,
			 PgfReadError *error)
{
	PgfHttpRequest *requests = pgf_arena_alloc(arena, count * sizeof(*requests), error);

	for (size_t i = 0; requests != NULL && i < count; i++)
		requests[i] = (PgfHttpRequest){
			.route = &lake->server->route, .method = method, .headers = plain_headers};
	return requests;
}

static bool
address(const OneLake *lake, PgfArena *arena, PgfHttpRequest *request, const char *path,
		PgfReadError *error)
{
	const char *full = path_in_workspace(lake, arena, path, error);

	request->url =
		full ? extend_url(arena, lake->workspace_url, "/", full, "/", error) : NULL;
	return request->url != NULL;
}

static void
release_requests(PgfHttpRequest *requests, size_t count, PgfArena *arena)
{
	for (size_t i = 0; requests != NULL && i < count; i++)
		pgf_http_release(&requests[i]);
	pgf_arena_free(arena);
}

static void
perform_with_token(const OneLake *lake, PgfHttpRequest *requests, size_t count)
{
	for (size_t i = 0; i < count; i++)
		requests[i].bearer = lake->token;
	pgf_http_perform(requests, count);
}

static void
renew_and_perform(OneLake *lake, PgfHttpRequest *requests, size_t count)
{
	for (int attempt = 0; attempt < 2; attempt++)
	{
		bool refused = false;

		lake->token = pgf_token(lake->server, PGF_AUDIENCE_STORAGE).value;
		perform_with_token(lake, requests, count);
		for (size_t i = 0; i < count; i++)
			refused |= requests[i].status == 401;
		if (!refused)
			return;
		pgf_token_forget(lake->server, PGF_AUDIENCE_STORAGE);
	}
}

/* An error must not jump over the log reader: pgf_onelake_raise() gets it. */
static void
perform_on_backend(OneLake *lake, PgfHttpRequest *requests, size_t count)
{
	MemoryContext caller = MemoryContextSwitchTo(lake->context);

	PG_TRY();
	{
		renew_and_perform(lake, requests, count);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(lake->context);
		lake->deferred = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
}

static bool
perform(OneLake *lake, PgfHttpRequest *requests, size_t count, PgfReadError *error)
{
	if (lake->served)
		perform_with_token(lake, requests, count);
	else if (lake->deferred == NULL)
		perform_on_backend(lake, requests, count);

	if (lake->deferred != NULL)
		return pgf_read_fail(error, PGF_READ_CANCELLED, "reading was cancelled");
	return pgf_read_may_continue(pgf_http_cancelled, error);
}

/* A lakehouse that is gone also answers 404, but must not look empty. */
static bool
path_is_missing(const PgfHttpRequest *request)
{
	const char *code = pgf_http_header(request, "x-ms-error-code");

	if (request->outcome != PGF_HTTP_ANSWERED || request->status != 404)
		return false;
	if (code == NULL)
		return strcmp(request->method, "HEAD") == 0;
	return strcmp(code, "PathNotFound") == 0 || strcmp(code, "BlobNotFound") == 0;
}

/* Takes the answer away from a request that failed, for pgf_onelake_raise(). */
static bool
check_answer(OneLake *lake, PgfHttpRequest *request, const char *path,
			 PgfReadError *error)
{
	if (pgf_request_succeeded(request))
		return true;
	if (path_is_missing(request))
		return pgf_read_fail(error, PGF_READ_NOT_FOUND, "\"%s\" does not exist", path);

	pgf_read_error_set(error, PGF_READ_STORAGE, "the request for \"%s\" failed", path);
	error->code = request->outcome == PGF_HTTP_ANSWERED ? request->status : NO_ANSWER;

	pthread_mutex_lock(&lake->lock);
	pgf_http_release(&lake->refusal);
	lake->refusal = *request;
	lake->refusal.url = lake->workspace_url;
	strlcpy(lake->refused_path, path, sizeof(lake->refused_path));
	pthread_mutex_unlock(&lake->lock);
	request->answer = request->answer_headers = (PgfHttpBuffer){0};
	return false;
}

typedef struct Listing
{
	OneLake *lake;
	const char *folder;
	const char *directory; /* the folder, from the workspace */
	PgfListVisitor visit;
	void *arg;
} Listing;

static bool
bad_listing(const Listing *listing, PgfReadError *error)
{
	return pgf_read_fail(error, PGF_READ_STORAGE,
						 "the answer to listing \"%s\" is not OneLake's",
						 listing->directory);
}

static bool
visit_entry(const Listing *listing, PgfStorageEntry *entry, PgfReadError *error)
{
	const char *name = entry->path;
	size_t length = strlen(listing->directory);

	if (pg_strncasecmp(name, listing->directory, length) != 0)
		return bad_listing(listing, error);
	if (name[length] == '\0')
		return true; /* a file is listed as itself */
	if (name[length] != '/')
		return bad_listing(listing, error);
	entry->path = name + strlen(listing->lake->root) + 1;

	/* Only the log's files are ever read, and the data files can be millions. */
	if (pgf_slice_starts(pgf_slice(listing->folder), "_delta_log") &&
		!pgf_known_files_note(&listing->lake->known_files,
							  (PgfKnownFile){entry->path, entry->size}, error))
		return false;
	return listing->visit(listing->arg, entry, error) != PGF_LIST_FAIL;
}

static bool
visit_page(const Listing *listing, const PgfHttpBuffer *answer, PgfReadError *error)
{
	PgfOneLakePage page;
	PgfOneLakeEntry item;
	PgfScanFault fault;
	bool ok = true;

	if (answer->size == 0)
		return bad_listing(listing, error);

	pgf_onelake_page_open(&page, (PgfSlice){answer->data, answer->size});
	while (ok && pgf_onelake_page_next(&page, &item))
		ok = visit_entry(listing, &item.entry, error);
	fault = pgf_onelake_page_close(&page);

	if (fault == PGF_SCAN_NO_MEMORY)
		return pgf_read_no_memory(error);
	return fault == PGF_SCAN_OK ? ok : bad_listing(listing, error);
}

static bool
list_pages(const Listing *listing, PgfArena *arena, PgfHttpRequest *request,
		   PgfReadError *error)
{
	const char *first_url = request->url;

	while (request->url != NULL && perform(listing->lake, request, 1, error) &&
		   check_answer(listing->lake, request, listing->folder, error) &&
		   visit_page(listing, &request->answer, error))
	{
		const char *next = pgf_http_header(request, "x-ms-continuation");
		const char *last_url = request->url;

		if (next == NULL || next[0] == '\0')
			return true;
		request->url = extend_url(arena, first_url, "&continuation=", next, "", error);
		if (request->url != NULL && strcmp(request->url, last_url) == 0)
			return bad_listing(listing, error);
	}

	/* A later page that is not found leaves a partial listing, not an empty one. */
	if (error->kind == PGF_READ_NOT_FOUND && request->url != first_url)
		error->kind = PGF_READ_STORAGE;
	return false;
}

static const char *
listing_query(const char *folder, bool recursive)
{
	if (recursive)
		return "?resource=filesystem&recursive=true&directory=";
	if (folder[0] != '\0')
		return "?resource=filesystem&recursive=false&directory=";
	return "?resource=filesystem&recursive=false&getShortcutMetadata=true&directory=";
}

static bool
onelake_list(PgfStorage *storage, const char *folder, bool recursive,
			 PgfListVisitor visit, void *arg, PgfReadError *error)
{
	OneLake *lake = (OneLake *) storage;
	PgfArena arena = {0};
	Listing listing = {lake, folder, path_in_workspace(lake, &arena, folder, error),
					   visit, arg};
	PgfHttpRequest *request =
		listing.directory ? new_requests(lake, &arena, "GET", 1, error) : NULL;
	bool ok = request != NULL;

	if (ok)
	{
		request->url =
			extend_url(&arena, lake->workspace_url, listing_query(folder, recursive),
					   listing.directory, "/", error);
		ok = list_pages(&listing, &arena, request, error);
	}
	release_requests(request, 1, &arena);
	return ok;
}

static bool
ask_for_range(PgfArena *arena, PgfHttpRequest *request, const PgfStorageRead *read,
			  PgfReadError *error)
{
	struct
	{
		const char *lines[3];
		char range[64];
	} *headers = pgf_arena_alloc(arena, sizeof(*headers), error);

	if (headers == NULL)
		return false;
	snprintf(headers->range, sizeof(headers->range), "Range: bytes=%lld-%lld",
			 (long long) read->offset,
			 (long long) read->offset + (long long) read->length - 1);
	headers->lines[0] = DFS_VERSION_HEADER;
	headers->lines[1] = headers->range;
	headers->lines[2] = NULL;
	request->headers = headers->lines;
	request->max_bytes = Max(read->length, MAX_REFUSAL_BYTES);
	return true;
}

static bool
take_range(OneLake *lake, PgfHttpRequest *request, const PgfStorageRead *read,
		   PgfReadError *error)
{
	const char *range = pgf_http_header(request, "Content-Range");
	const char *etag = pgf_http_header(request, "ETag");
	PgfKnownFile seen = {read->path, (int64) request->answer.size, etag ? etag : ""};
	int64 offset = 0;

	if (request->status == 416)
		return pgf_file_changed(read->path, error);
	if (!check_answer(lake, request, read->path, error))
		return false;

	/* "bytes 0-99/1234".  Without it, the answer is the whole file. */
	if (range != NULL && strchr(range, '/') != NULL)
	{
		offset = strtoll(range + strcspn(range, "0123456789"), NULL, 10);
		seen.size = strtoll(strchr(range, '/') + 1, NULL, 10);
	}
	if (offset != read->offset || request->answer.size != read->length)
		return pgf_file_changed(read->path, error);
	memcpy(read->buffer, request->answer.data, read->length);
	return pgf_known_files_note(&lake->known_files, seen, error);
}

static bool
onelake_read(PgfStorage *storage, const PgfStorageRead *reads, size_t count,
			 PgfReadError *error)
{
	OneLake *lake = (OneLake *) storage;
	PgfArena arena = {0};
	PgfHttpRequest *requests = new_requests(lake, &arena, "GET", count, error);
	bool ok = requests != NULL;

	for (size_t i = 0; ok && i < count; i++)
		ok = address(lake, &arena, &requests[i], reads[i].path, error) &&
			 ask_for_range(&arena, &requests[i], &reads[i], error);
	ok = ok && perform(lake, requests, count, error);
	for (size_t i = 0; ok && i < count; i++)
		ok = take_range(lake, &requests[i], &reads[i], error);
	release_requests(requests, count, &arena);
	return ok;
}

bool
pgf_onelake_probe(PgfStorage *storage, PgfOneLakeProbe *probes, size_t count,
				  PgfReadError *error)
{
	OneLake *lake = (OneLake *) storage;
	PgfArena arena = {0};
	PgfHttpRequest *requests = new_requests(lake, &arena, "HEAD", count, error);
	bool ok = requests != NULL;

	for (size_t i = 0; ok && i < count; i++)
		ok = address(lake, &arena, &requests[i], probes[i].path, error);
	ok = ok && perform(lake, requests, count, error);
	for (size_t i = 0; ok && i < count; i++)
	{
		const char *link = pgf_http_header(&requests[i], "x-ms-onelake-shortcut-path");
		const char *size = pgf_http_header(&requests[i], "Content-Length");

		probes[i].exists = !path_is_missing(&requests[i]);
		probes[i].is_shortcut = link != NULL && pg_strcasecmp(link, "true") == 0;
		probes[i].size = size && probes[i].exists ? strtoll(size, NULL, 10) : 0;
		ok = !probes[i].exists ||
			 check_answer(lake, &requests[i], probes[i].path, error);
	}
	release_requests(requests, count, &arena);
	return ok;
}

bool
pgf_onelake_has_listed(PgfStorage *storage, const char *path)
{
	return pgf_known_files_contain(&((OneLake *) storage)->known_files, path);
}

/* May be repeated, since the memory context calls it too. */
static void
release_lake(void *arg)
{
	OneLake *lake = arg;

	pgf_known_files_free(&lake->known_files);
	pgf_http_release(&lake->refusal);
}

static void
onelake_close(PgfStorage *storage)
{
	release_lake(storage);
}

char *
pgf_onelake_path(const PgfServer *server, const char *schema, const char *name)
{
	char *folder = pgf_lakehouse(server)->has_schemas ? psprintf("Tables/%s", schema)
													  : pstrdup("Tables");

	return name ? psprintf("%s/%s", folder, name) : folder;
}

PgfStorage *
pgf_onelake_open_in(const PgfServer *server, const char *workspace, const char *root)
{
	OneLake *lake = palloc(sizeof(OneLake));
	char *encoded = palloc(3 * strlen(workspace) + 1);

	pgf_percent_encode(encoded, workspace, "");
	*lake = (OneLake){.storage = {.list = onelake_list,
								  .read = onelake_read,
								  .close = onelake_close,
								  .cancelled = pgf_http_cancelled,
								  .request_bytes = PGF_REMOTE_REQUEST_BYTES},
					  .server = server,
					  .context = CurrentMemoryContext,
					  .workspace_url = psprintf("%s/%s", server->onelake_url, encoded),
					  .root = root,
					  .known_files = {PTHREAD_MUTEX_INITIALIZER},
					  .lock = PTHREAD_MUTEX_INITIALIZER};
	pgf_release_with_context(release_lake, lake);
	return &lake->storage;
}

PgfStorage *
pgf_onelake_open(const PgfServer *server, const char *path)
{
	const PgfLakehouse *lakehouse = pgf_lakehouse(server);

	return pgf_onelake_open_in(server, lakehouse->workspace_id,
							   psprintf("%s/%s", lakehouse->id, pgf_to_utf8(path)));
}

typedef struct Run
{
	PgfStorageCall **calls;
	size_t count;
	const char *token;
} Run;

static bool
make_call(void *arg, size_t index, int worker, PgfReadError *error)
{
	const Run *run = arg;
	PgfStorageCall *call = run->calls[index];
	OneLake *lake = (OneLake *) call->storage;

	lake->token = run->token;
	lake->served = true;
	call->succeeded = call->work(call->storage, call->arg, &call->error);
	lake->served = false;
	return pgf_read_may_continue(pgf_http_cancelled, error);
}

/* Fails only on a cancel, which pgf_http_serve() raises. */
static void
make_calls(void *arg)
{
	PgfReadError cancelled;

	(void) pgf_parallel_for(((Run *) arg)->count, PGF_MAX_WORKERS, make_call, arg,
							&cancelled);
}

void
pgf_onelake_run(PgfStorageCall *calls, size_t count)
{
	Run run = {palloc(count * sizeof(PgfStorageCall *)), count};

	for (size_t i = 0; i < count; i++)
		run.calls[i] = &calls[i];
	for (int attempt = 0; attempt < 2 && run.count > 0; attempt++)
	{
		const PgfServer *server = ((OneLake *) calls->storage)->server;

		run.token = pgf_token(server, PGF_AUDIENCE_STORAGE).value;
		pgf_http_serve(make_calls, &run);

		run.count = 0;
		for (size_t i = 0; i < count; i++)
			if (!calls[i].succeeded && calls[i].error.code == 401)
				run.calls[run.count++] = &calls[i];
		if (run.count > 0)
			pgf_token_forget(server, PGF_AUDIENCE_STORAGE);
	}
}

void
pgf_onelake_raise(PgfStorage *storage, const PgfReadError *error, const char *what)
{
	const OneLake *lake = (OneLake *) storage;
	const char *path = pgf_readable(lake->refused_path);

	if (lake->deferred != NULL)
		ReThrowError(lake->deferred);
	if (error->kind == PGF_READ_STORAGE && error->code != 0)
		pgf_request_failed(lake->server, PGF_AUDIENCE_STORAGE, &lake->refusal,
						   path[0] ? psprintf("read \"%s\" of %s", path, what)
								   : psprintf("read %s", what));
}
