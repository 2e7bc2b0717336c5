/*
 * limits.h
 *	  Limits on what a Delta log may contain.  The manual lists each of them.
 *
 * They are far above what writers produce, and keep a hostile or damaged log from
 * taking unbounded memory, stack or time.
 */
#ifndef PGF_DELTA_LIMITS_H
#define PGF_DELTA_LIMITS_H

#define PGF_MIB ((size_t) 1 << 20)

#define PGF_MAX_COMMIT_GIB 64

/* A line of a commit, or one map, list or statistics struct in a checkpoint. */
#define PGF_MAX_ACTION_MIB 32

/* The entries of one map or list. */
#define PGF_MAX_ENTRIES 65536

/* Levels of JSON, of a Parquet schema, and of the Thrift that describes it. */
#define PGF_MAX_NESTING 200

#define PGF_MAX_PAGE_MIB 128
#define PGF_MAX_FOOTER_MIB 64
#define PGF_MAX_PARQUET_FIELDS 100000

/*
 * Run-length encoding lets a few bytes claim billions of values.  Real files hold less
 * than one value per byte.
 */
#define PGF_MAX_VALUES_PER_BYTE 256

#endif
