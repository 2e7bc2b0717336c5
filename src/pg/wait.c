/*
 * wait.c
 *	  Waits that a cancel, a shutdown or the postmaster's death can end.
 */
#include "postgres.h"

#include <limits.h>
#include <time.h>

#include "miscadmin.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "pg/wait.h"

static int64
read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (int64) now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64
pgf_clock_ms(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

int64
pgf_epoch_ms(void)
{
	return read_clock(CLOCK_REALTIME);
}

TimestampTz
pgf_timestamp(int64 epoch_ms)
{
	return time_t_to_timestamptz(0) + epoch_ms * 1000;
}

bool
pgf_wait_socket(pgsocket socket, int events, int64 deadline)
{
	for (;;)
	{
		int64 remaining;
		int fired;

		CHECK_FOR_INTERRUPTS();
		remaining = deadline - pgf_clock_ms();
		if (remaining <= 0)
			return false;

		fired = WaitLatchOrSocket(
			MyLatch, events | WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, socket,
			Min(remaining, INT_MAX), PG_WAIT_EXTENSION);
		if (fired & WL_LATCH_SET)
			ResetLatch(MyLatch);
		if (fired & events)
			return true;
	}
}

void
pgf_sleep(int64 milliseconds)
{
	pgf_wait_socket(PGINVALID_SOCKET, 0, pgf_clock_ms() + milliseconds);
}
