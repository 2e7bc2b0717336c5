/*
 * clone_sources.h
 *	  Keeps a new hold on a shallow clone from racing with a vacuum of its source.
 *
 * Such a hold promises files of other tables, whose locks it does not take.  So it
 * calls pgf_secure_clone_sources(), and each vacuum asks the other two functions
 * whether a hold of that kind has overlapped its check.  Everything can throw.
 */
#ifndef PGF_CLONE_SOURCES_H
#define PGF_CLONE_SOURCES_H

#include "table/table_log.h"

/*
 * Raises an error unless the files outside the table that a hold on this version
 * needs are there, and no vacuum of ours may be deleting them.  If there are any, no
 * vacuum is then submitted until the current transaction ends.
 */
extern void pgf_secure_clone_sources(PgfTableLog *log, int64 version,
									 bool only_version);

/*
 * Is such a transaction open?  If not, none begins until the current one, if any, ends.
 * A vacuum asks before it reads the holds, and again as it commits its intent.
 */
extern bool pgf_clone_is_being_held(void);

/* A number that each such transaction changes.  Read it before asking the above. */
extern int64 pgf_clone_holds_stamp(void);

#endif
