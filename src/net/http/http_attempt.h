/*
 * http_attempt.h
 *	  One sending of one request.  Private to net/.  Nothing here throws.
 */
#ifndef PGF_HTTP_ATTEMPT_H
#define PGF_HTTP_ATTEMPT_H

#include "net/http/curl_loop.h"

typedef struct PgfHttpAttempt
{
	CURL *handle; /* NULL unless it is under way */
	struct curl_slist *headers;
} PgfHttpAttempt;

/* Returns false, having given the request its outcome, if it could not be started. */
extern bool pgf_attempt_start(PgfHttpAttempt *attempt, PgfHttpRequest *request);

/* Gives the request its outcome, and releases the attempt. */
extern void pgf_attempt_finish(PgfHttpAttempt *attempt, PgfHttpRequest *request,
							   CURLcode result);
extern void pgf_attempt_abandon(PgfHttpAttempt *attempt);

#endif
