/*
 * read_error.h
 *	  Errors as values, for the code that reads Delta logs.
 *
 * The Delta and Parquet readers include no PostgreSQL header and may run on any thread,
 * so they never throw.  The caller passes in a PgfReadError, usually on its stack.  A
 * function that fails fills it in, with "return pgf_read_fail(...)", and returns false
 * or NULL.  The struct owns no memory, so it can be copied freely.
 */
#ifndef PGF_READ_ERROR_H
#define PGF_READ_ERROR_H

#include <stdbool.h>

typedef enum PgfReadErrorKind
{
	PGF_READ_OK,
	PGF_READ_NOT_FOUND,	  /* no such file or folder */
	PGF_READ_NOT_A_TABLE, /* no _delta_log, or no commit in it */
	PGF_READ_NO_VERSION,  /* that version was cleaned up, or does not exist yet */
	PGF_READ_CORRUPT,
	PGF_READ_UNSUPPORTED, /* a protocol, feature, codec or encoding */
	PGF_READ_LIMIT,		  /* exceeds a documented limit */
	PGF_READ_CONFLICT,	  /* another writer's commit is in the way of ours */
	PGF_READ_STORAGE,
	PGF_READ_NO_MEMORY,
	PGF_READ_CANCELLED
} PgfReadErrorKind;

typedef struct PgfReadError
{
	PgfReadErrorKind kind;
	int code; /* from storage: errno for a folder, else an HTTP status; or 0 */

	/*
	 * The message is lowercase and names the file, relative to its table. Both
	 * texts may quote a corrupt file, and so need not be valid UTF-8.
	 */
	char message[512];
	char detail[512]; /* empty, or a remote store's status and request id */
} PgfReadError;

/*
 * Returns true if the work should stop.  Any thread may call it, so it must only read a
 * flag.
 */
typedef bool (*PgfCancelCheck)(void);

/* Sets the kind and the message, and clears the rest. */
extern void pgf_read_error_set(PgfReadError *error, PgfReadErrorKind kind,
							   const char *format, ...)
	__attribute__((format(printf, 3, 4), cold));

/* Sets the error and evaluates to false, for use in "return pgf_read_fail(...)". */
#define pgf_read_fail(...) (pgf_read_error_set(__VA_ARGS__), false)

static inline bool
pgf_read_no_memory(PgfReadError *error)
{
	return pgf_read_fail(error, PGF_READ_NO_MEMORY, "out of memory");
}

/* Fails if the caller has cancelled. The check may be NULL. */
static inline bool
pgf_read_may_continue(PgfCancelCheck cancelled, PgfReadError *error)
{
	if (cancelled && cancelled())
		return pgf_read_fail(error, PGF_READ_CANCELLED, "reading was cancelled");
	return true;
}

#endif
