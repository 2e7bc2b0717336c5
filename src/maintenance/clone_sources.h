/*
 * clone_sources.h
 *	  What a hold on a shallow clone asks of the tables whose files it reads.
 *
 * Everything can throw.
 */
#ifndef PGF_CLONE_SOURCES_H
#define PGF_CLONE_SOURCES_H

#include "fabric/table_log.h"

/*
 * Raises an error unless the files outside the table that this version and later ones
 * need are there, and no vacuum of ours may be deleting them.  If there are any, no
 * vacuum is then submitted until the current transaction ends.
 */
extern void pgf_secure_clone_sources(PgfTableLog *log, int64 version);

/*
 * Is such a transaction open?  A job must ask before it reads the holds, outside any
 * transaction.
 */
extern bool pgf_clone_is_being_held(void);

#endif
