/*
 * clone_sources.h
 *	  What a hold on a shallow clone asks of the tables whose files it reads.
 *
 * Everything can throw.
 */
#ifndef PGF_CLONE_SOURCES_H
#define PGF_CLONE_SOURCES_H

#include "table/table_log.h"

/*
 * Raises an error unless the files outside the table that this version and later ones
 * need are there, and no vacuum of ours may be deleting them.  If there are any, no
 * vacuum is then submitted until the current transaction ends.
 */
extern void pgf_secure_clone_sources(PgfTableLog *log, int64 version);

/*
 * Is such a transaction open?  If not, none begins until the current one, if any, ends.
 * A vacuum asks before it reads the holds, and again as it commits its intent.
 */
extern bool pgf_clone_is_being_held(void);

/* A number that each such transaction changes.  Read it before asking the above. */
extern int64 pgf_clone_holds_stamp(void);

#endif
