/*
 * errors.h
 *	  Telling errors apart, and releasing foreign resources after any of them.
 */
#ifndef PGF_ERRORS_H
#define PGF_ERRORS_H

#include "common/arena.h"
#include "common/compat.h"

/* SQLSTATEs that tell the runner what a failed request means for its job. */
#define PGF_ERRCODE_UNREACHABLE ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION
#define PGF_ERRCODE_INTERRUPTED ERRCODE_CONNECTION_FAILURE
#define PGF_ERRCODE_ANSWER_LOST ERRCODE_TRANSACTION_RESOLUTION_UNKNOWN
#define PGF_ERRCODE_THROTTLED ERRCODE_INSUFFICIENT_RESOURCES

extern bool pgf_error_is_ours(const ErrorData *error);

/* Could the same request succeed later, with nothing changed on our side? */
extern bool pgf_error_is_transient(const ErrorData *error);

/* Message, detail and hint as one palloc'd line, for a column. */
extern char *pgf_error_text(const ErrorData *error);

/* Calls release(resource) when the current memory context is reset or deleted. */
extern void pgf_release_with_context(void (*release)(void *), void *resource);

/* An empty arena that is freed with the current memory context. */
extern PgfArena *pgf_context_arena(void);

#endif
