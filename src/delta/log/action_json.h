/*
 * action_json.h
 *	  Parses the JSON form of each action.
 *
 * For each line of a commit, commit_batch.c passes the key to pgf_action_kind(), and
 * then calls pgf_action_parse() if that kind is wanted.  Nothing throws.
 */
#ifndef PGF_DELTA_ACTION_JSON_H
#define PGF_DELTA_ACTION_JSON_H

#include "base/json_scan.h"
#include "delta/log/commits.h"

/* The kind of action that a line's key announces, or 0 for one that we ignore. */
extern unsigned pgf_action_kind(PgfSlice key);

/*
 * Parses the object of an action whose kind is set, leaving any fault in the scan.
 * Metadata and a protocol lie wholly in the scan's arena; the rest may point into
 * the text. Returns why a well-formed action is invalid, or NULL. A file always
 * gets its path and its vector.
 */
extern const char *pgf_action_parse(PgfJsonScan *scan, unsigned fields,
									PgfDeltaAction *action);

#endif
