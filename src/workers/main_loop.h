/*
 * main_loop.h
 *	  The loop that every background worker runs: take a turn, then sleep until woken.
 *
 * Each kind of worker supplies its turn.  A turn starts with no transaction open, in a
 * memory context that is reset afterwards, and can throw.  It returns the milliseconds
 * until it has more to do, or -1 if it knows of nothing.
 */
#ifndef PGF_MAIN_LOOP_H
#define PGF_MAIN_LOOP_H

extern int64 pgf_sweeper_turn(void);
extern int64 pgf_runner_turn(void);
extern int64 pgf_job_worker_turn(void);

/* The shorter of two such waits. */
static inline int64
pgf_sooner(int64 a_ms, int64 b_ms)
{
	return a_ms < 0 || (b_ms >= 0 && b_ms < a_ms) ? b_ms : a_ms;
}

#endif
