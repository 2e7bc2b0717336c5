/*
 * livy.h
 *	  Spark sessions and statements through Fabric's Livy API.
 *
 * No call waits for Spark.  Results are palloc'd, and everything can throw.
 */
#ifndef PGF_LIVY_H
#define PGF_LIVY_H

#include "fabric/server.h"
#include "fabric/statement.h"

/* The ids are spelled out, since a server's options can change under a session. */
typedef struct PgfLivySession
{
	const PgfServer *server;
	const char *workspace_id;
	const char *lakehouse_id;
	const char *name;
	const char *id; /* NULL until it is created or found */
} PgfLivySession;

typedef enum PgfLivyState
{
	PGF_LIVY_WAITING, /* a session starts, or a statement queues or runs */
	PGF_LIVY_READY,	  /* a session is live, or a statement has succeeded */
	PGF_LIVY_FAILED,
	PGF_LIVY_CANCELLED,
	PGF_LIVY_MISSING /* 404, which is normal just after creation */
} PgfLivyState;

typedef struct PgfLivyStatus
{
	PgfLivyState state;
	const char *message;   /* Livy's word for the state, or the cause of a failure */
	const PgfJson *result; /* what a statement's script left in "result", or NULL */
	const char *pool_fallback; /* why a session is not from a starter pool, or NULL */
} PgfLivyStatus;

/* Sets session->id.  After PGF_ERRCODE_ANSWER_LOST, look for it by name. */
extern void pgf_livy_create(PgfLivySession *session);
extern PgfLivyStatus pgf_livy_session_status(const PgfLivySession *session);

/*
 * Raises the error for a session that died starting; transient if the capacity is full.
 */
pg_noreturn extern void pgf_livy_start_failed(const PgfLivySession *session,
											  const char *cause);

/* Returns false if Fabric does not know the session. */
extern bool pgf_livy_delete(const PgfLivySession *session);

/* The live PgfLivySessions of like's lakehouse whose names start with the prefix. */
extern List *pgf_livy_sessions(const PgfLivySession *like, const char *prefix);

/* Runs a list of PgfScript as one statement, and returns its id. */
extern const char *pgf_livy_submit(const PgfLivySession *session, const List *scripts);

/* The id of the statement that has the script with this marker, or NULL. */
extern const char *pgf_livy_find(const PgfLivySession *session, const char *marker);

/* Once the statement has ended, this tells of the script with that marker. */
extern PgfLivyStatus pgf_livy_statement_status(const PgfLivySession *session,
											   const char *statement_id,
											   const char *marker);
extern void pgf_livy_cancel(const PgfLivySession *session, const char *statement_id);

#endif
