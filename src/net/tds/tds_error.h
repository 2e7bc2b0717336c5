/*
 * tds_error.h
 *	  Why a TDS login or query failed.
 *
 * The TDS code records a failure with "return pgf_tds_fail(...)" instead of throwing,
 * since it may be running inside FreeTDS.  Only the first failure is kept, as later
 * ones are usually its consequences.  A PgfTdsError starts zeroed, and owns no memory.
 */
#ifndef PGF_TDS_ERROR_H
#define PGF_TDS_ERROR_H

#include "net/tds/tds_message.h"

typedef enum PgfTdsFailure
{
	PGF_TDS_OK,
	PGF_TDS_UNREACHABLE, /* no TCP connection */
	PGF_TDS_UNTRUSTED,	 /* the certificate failed; no token was sent */
	PGF_TDS_PROTOCOL,	 /* the peer does not speak TDS as Fabric does */
	PGF_TDS_LOST,		 /* the connection broke */
	PGF_TDS_TIMEOUT,
	PGF_TDS_SERVER, /* the server sent an error, which has a number */
	PGF_TDS_LOCAL	/* a fault on this host, such as too many open files */
} PgfTdsFailure;

typedef struct PgfTdsError
{
	PgfTdsFailure failure;
	int number;
	char text[PGF_TDS_TEXT_SIZE]; /* meant to be UTF-8, but not checked */
} PgfTdsError;

/* Records a failure, unless one is already recorded.  Always returns false. */
extern bool pgf_tds_fail(PgfTdsError *error, PgfTdsFailure failure, const char *format,
						 ...) __attribute__((format(printf, 3, 4)));

/* Like pgf_tds_fail(), for a numbered error that the server sent. */
extern bool pgf_tds_refused(PgfTdsError *error, int number, const char *text);

#endif
