/*
 * onelake_page.h
 *	  One page of a OneLake listing, read entry by entry.
 *
 * Nothing here throws or allocates from PostgreSQL, so any thread may read a page.
 */
#ifndef PGF_ONELAKE_PAGE_H
#define PGF_ONELAKE_PAGE_H

#include "base/json_scan.h"
#include "fabric/onelake/onelake.h"

typedef struct PgfOneLakePage
{
	PgfJsonScan scan;
	PgfArena strings; /* of the latest entry */
} PgfOneLakePage;

/* Borrows the text.  The page must not move until it is closed. */
extern void pgf_onelake_page_open(PgfOneLakePage *page, PgfSlice text);

/*
 * Returns false after the last entry, or at a fault.  The entry's path starts at the
 * workspace, and lasts until the next call.  A file always has its size and time.
 */
extern bool pgf_onelake_page_next(PgfOneLakePage *page, PgfOneLakeEntry *item);

/* The page's fault, which is complete only once all its entries have been read. */
extern PgfScanFault pgf_onelake_page_close(PgfOneLakePage *page);

#endif
