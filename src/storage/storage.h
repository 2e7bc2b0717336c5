/*
 * storage.h
 *	  Where a table's bytes come from: a local folder or a remote store.
 *
 * A storage is rooted at one table. Paths are relative to that root, use "/",
 * and are not escaped. Every operation may be called from several threads at
 * once, and none throws. An implementation embeds PgfStorage as its first
 * member.
 */
#ifndef PGF_DELTA_STORAGE_H
#define PGF_DELTA_STORAGE_H

#include <stddef.h>
#include <stdint.h>

#include "base/read_error.h"

/* Stands for any count, size, version or time that is not known. */
#define PGF_UNKNOWN INT64_C(-1)

#define PGF_LOG_FOLDER "_delta_log"

typedef struct PgfStorage PgfStorage;

typedef struct PgfStorageEntry
{
	const char *path; /* from the root; valid during the visit only */
	bool is_folder;	  /* false for a symbolic link, whatever it points to */

	/*
	 * A store whose listing has these fills them in. A folder leaves the size
	 * PGF_UNKNOWN until pgf_storage_describe is called.
	 */
	int64_t size;
	int64_t modified_ms; /* since 1970 */
} PgfStorageEntry;

typedef enum PgfListStep
{
	PGF_LIST_CONTINUE,

	/*
	 * The contents of this folder are of no interest. That is a hint: a store
	 * that gets a whole tree in one answer may deliver them regardless.
	 */
	PGF_LIST_SKIP_FOLDER,
	PGF_LIST_FAIL /* the visitor has set the error */
} PgfListStep;

/* Runs on the thread that asked for the listing, and must not throw. */
typedef PgfListStep (*PgfListVisitor)(void *arg, PgfStorageEntry *entry,
									  PgfReadError *error);

/* Exactly "length" bytes, never 0, to be put in the caller's buffer. */
typedef struct PgfStorageRead
{
	const char *path;
	int64_t offset;
	size_t length;
	char *buffer;
} PgfStorageRead;

struct PgfStorage
{
	/*
	 * Visits the entries of a folder ("" for the root) in no particular order.
	 * A folder that does not exist is PGF_READ_NOT_FOUND.
	 */
	bool (*list)(PgfStorage *storage, const char *folder, bool recursive,
				 PgfListVisitor visit, void *arg, PgfReadError *error);

	/* Sets an entry's size and time. NULL where every listing has them. */
	bool (*describe)(PgfStorage *storage, PgfStorageEntry *entry, PgfReadError *error);

	/*
	 * Performs all the reads, concurrently if that helps; there may be thousands.
	 * Sizes come from the listing, so a file that ends early is an error.
	 */
	bool (*read)(PgfStorage *storage, const PgfStorageRead *reads, size_t count,
				 PgfReadError *error);

	/* Frees the storage, after everything that was opened on it. */
	void (*close)(PgfStorage *storage);

	/* Polled every few milliseconds by all that reads this storage, or NULL. */
	PgfCancelCheck cancelled;

	/*
	 * About how many bytes could be moved in the time that one more request
	 * costs: 0 for a folder, PGF_REMOTE_REQUEST_BYTES across a network. Readers
	 * derive from it how far to read ahead, which gaps to read through, and
	 * whether to keep what they have read.
	 */
	size_t request_bytes;
};

#define PGF_REMOTE_REQUEST_BYTES ((size_t) 512 * 1024)

/* Makes sure that an entry has its size and time. A vanished one is NOT_FOUND. */
static inline bool
pgf_storage_describe(PgfStorage *storage, PgfStorageEntry *entry, PgfReadError *error)
{
	return entry->size != PGF_UNKNOWN || storage->describe(storage, entry, error);
}

/*
 * Opens a local folder: a table, or a folder of tables to list. The root may be
 * reached through symbolic links. Beneath it no link and no ".." is followed,
 * and only regular files are read. Holds two file descriptors until closed.
 */
extern PgfStorage *pgf_folder_open(const char *root, PgfCancelCheck cancelled,
								   PgfReadError *error);

#endif
