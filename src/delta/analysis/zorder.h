/*
 * zorder.h
 *	  Which partitions have had no new data since they were Z-ordered.
 *
 * Spark's Z-order rewrites a partition's files every time, even if nothing has changed.
 * Call pgf_layout_find_zordered() after pgf_layout_scan(), so that a plan can skip such
 * partitions.
 */
#ifndef PGF_DELTA_ZORDER_H
#define PGF_DELTA_ZORDER_H

#include "delta/analysis/layout.h"

/*
 * Sets is_zordered in a scanned layout, for a Z-order by these dotted columns. Reads
 * commits backwards, only as far as it must, and none if there are no columns. Does not
 * throw.
 */
extern bool pgf_layout_find_zordered(PgfLayout *layout, PgfDeltaLog *log,
									 PgfDeltaNames columns, PgfReadError *error);

#endif
