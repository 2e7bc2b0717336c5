/*
 * folder_delete.c
 *	  Deleting many files or empty folders beneath a local folder.
 *
 * Threads take runs of neighbouring paths, and open a parent folder once for all the
 * names in it. Deletions are not synced: a crash can only bring garbage back.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/parallel.h"
#include "storage/folder.h"

/* More than the cores, since freeing a file's blocks often waits for the disk. */
#define DELETE_THREADS 16
#define PATHS_PER_RUN 128

typedef struct Deletion
{
	const PgfFolder *folder;
	PgfPathChange *changes;
	size_t count;
	bool of_folders;
} Deletion;

bool
pgf_folder_remove_checksum(int parent, const char *name)
{
	char twin[NAME_MAX + 1];

	if (snprintf(twin, sizeof(twin), ".%s.crc", name) >= (int) sizeof(twin))
		return true; /* no file can have so long a name */
	return unlinkat(parent, twin, 0) == 0 || errno == ENOENT || errno == EISDIR;
}

/* The checksum goes first: no vacuum would find a hidden file that a crash left. */
static PgfPathOutcome
delete_name(int parent, const char *name, bool is_folder)
{
	if (is_folder ? unlinkat(parent, name, AT_REMOVEDIR) == 0
				  : pgf_folder_remove_checksum(parent, name) &&
						unlinkat(parent, name, 0) == 0)
		return PGF_PATH_DONE;
	if (errno == ENOENT)
		return PGF_PATH_MISSING;
	return errno == ENOTEMPTY || errno == EEXIST ? PGF_PATH_NOT_EMPTY : PGF_PATH_FAILED;
}

static bool
have_same_parent(const char *a, const char *b)
{
	size_t length = (size_t) (pgf_base_name(a) - a);

	return (size_t) (pgf_base_name(b) - b) == length && memcmp(a, b, length) == 0;
}

/* Deletes paths that are all in one folder. */
static bool
delete_siblings(const Deletion *deletion, PgfPathChange *first,
				const PgfPathChange *end, PgfReadError *error)
{
	int parent = pgf_folder_open_parent(deletion->folder, first->path, false, error);
	bool ok = parent >= 0 || error->kind == PGF_READ_NOT_FOUND;

	if (!ok)
		first->outcome = PGF_PATH_FAILED;
	for (PgfPathChange *change = first; ok && change < end; change++)
	{
		ok = pgf_read_may_continue(deletion->folder->storage.cancelled, error);
		if (!ok)
			break;
		change->outcome = parent < 0 ? PGF_PATH_MISSING
									 : delete_name(parent, pgf_base_name(change->path),
												   deletion->of_folders);
		if (change->outcome == PGF_PATH_FAILED)
			ok = pgf_folder_failure("delete", change->path, errno, error);
	}
	if (parent >= 0)
		close(parent);
	return ok;
}

static bool
delete_run(void *arg, size_t index, int worker, PgfReadError *error)
{
	const Deletion *deletion = arg;
	size_t left = deletion->count - index * PATHS_PER_RUN;
	PgfPathChange *next = deletion->changes + index * PATHS_PER_RUN;
	const PgfPathChange *end = next + (left < PATHS_PER_RUN ? left : PATHS_PER_RUN);

	while (next < end)
	{
		PgfPathChange *first = next++;

		while (next < end && have_same_parent(first->path, next->path))
			next++;
		if (!delete_siblings(deletion, first, next, error))
			return false;
	}
	return true;
}

static bool
delete_all(Deletion deletion, PgfReadError *error)
{
	return pgf_parallel_for((deletion.count + PATHS_PER_RUN - 1) / PATHS_PER_RUN,
							DELETE_THREADS, delete_run, &deletion, error);
}

bool
pgf_folder_delete_files(PgfStorage *storage, PgfPathChange *files, size_t count,
						PgfReadError *error)
{
	return delete_all((Deletion){(PgfFolder *) storage, files, count, false}, error);
}

bool
pgf_folder_delete_folders(PgfStorage *storage, PgfPathChange *folders, size_t count,
						  PgfReadError *error)
{
	return delete_all((Deletion){(PgfFolder *) storage, folders, count, true}, error);
}
