/*
 * known_files.h
 *	  Noticing that a remote file was replaced between two requests.
 *
 * Any thread may call these, and none throws.
 */
#ifndef PGF_KNOWN_FILES_H
#define PGF_KNOWN_FILES_H

#include <pthread.h>
#include <stdint.h>

#include "base/arena.h"

typedef struct PgfKnownFile
{
	const char *path;
	int64_t size;

	/*
	 * NULL in a listing, whose entity tag need not be the one that reads give, behind
	 * a shortcut to another cloud.
	 */
	const char *etag;
} PgfKnownFile;

/* Start it as {PTHREAD_MUTEX_INITIALIZER}. */
typedef struct PgfKnownFiles
{
	pthread_mutex_t lock;
	PgfArena arena;
	void *tree; /* of tsearch() */
} PgfKnownFiles;

/* Keeps a copy of what an answer says, and fails if a read contradicts earlier ones. */
extern bool pgf_known_files_note(PgfKnownFiles *known, PgfKnownFile seen,
								 PgfReadError *error);

extern bool pgf_known_files_contain(PgfKnownFiles *known, const char *path);

/* May be repeated, once no other thread uses them. */
extern void pgf_known_files_free(PgfKnownFiles *known);

/* Sets the error of such a contradiction, and returns false. */
extern bool pgf_file_changed(const char *path, PgfReadError *error);

#endif
