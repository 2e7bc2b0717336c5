/*
 * parallel.c
 *	  A parallel for loop on short-lived threads.
 *
 * There is no pool: a backend must be single-threaded again whenever it runs
 * PostgreSQL's code, and starting a thread costs only tens of microseconds.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* NOLINT: for sched_getaffinity */
#endif

#include "base/parallel.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <unistd.h>

#include "base/thread.h"

typedef struct Loop
{
	PgfParallelTask task;
	void *arg;
	size_t count;
	atomic_size_t next;
	pthread_mutex_t failure_lock;
	size_t failed_index; /* SIZE_MAX while nothing has failed */
	PgfReadError *error;
} Loop;

typedef struct Helper
{
	Loop *loop;
	int worker;
	pthread_t thread;
} Helper;

/* The number of helper threads now running, over all loops of this process. */
static atomic_int busy_helpers;

static int
usable_cores(void)
{
#ifdef __linux__
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
		return CPU_COUNT(&allowed);
#endif
	return (int) sysconf(_SC_NPROCESSORS_ONLN);
}

int
pgf_parallel_spare_cores(void)
{
	int cores = usable_cores();

	if (cores > PGF_MAX_CPU_WORKERS)
		cores = PGF_MAX_CPU_WORKERS;
	cores -= atomic_load(&busy_helpers);
	return cores > 1 ? cores : 1;
}

/* Claims and runs iterations until none is left.  A failure stops the whole loop. */
static void
run_iterations(Loop *loop, int worker)
{
	PgfReadError error;
	size_t index;

	while ((index = atomic_fetch_add(&loop->next, 1)) < loop->count)
	{
		if (loop->task(loop->arg, index, worker, &error))
			continue;
		atomic_store(&loop->next, loop->count);
		pthread_mutex_lock(&loop->failure_lock);
		if (index < loop->failed_index)
		{
			loop->failed_index = index;
			*loop->error = error;
		}
		pthread_mutex_unlock(&loop->failure_lock);
	}
}

static void *
helper_main(void *arg)
{
	Helper *helper = arg;

	run_iterations(helper->loop, helper->worker);
	atomic_fetch_sub(&busy_helpers, 1);
	return NULL;
}

/*
 * Starts helper threads, and returns how many started.  If the system refuses some, the
 * other threads share their work.
 */
static int
start_helpers(Loop *loop, Helper *helpers, int wanted)
{
	int started;

	atomic_fetch_add(&busy_helpers, wanted);
	for (started = 0; started < wanted; started++)
	{
		Helper *helper = &helpers[started];

		helper->loop = loop;
		helper->worker = started + 1;
		if (pgf_thread_start(&helper->thread, helper_main, helper) != 0)
			break;
	}
	atomic_fetch_sub(&busy_helpers, wanted - started);
	return started;
}

bool
pgf_parallel_for(size_t count, int workers, PgfParallelTask task, void *arg,
				 PgfReadError *error)
{
	Loop loop = {.task = task,
				 .arg = arg,
				 .count = count,
				 .failure_lock = PTHREAD_MUTEX_INITIALIZER,
				 .failed_index = SIZE_MAX,
				 .error = error};
	Helper helpers[PGF_MAX_WORKERS];
	int started = 0;

	if (workers == PGF_SPARE_CORES && count > 1)
		workers = pgf_parallel_spare_cores();
	if (workers > PGF_MAX_WORKERS)
		workers = PGF_MAX_WORKERS;
	if ((size_t) workers > count)
		workers = (int) count;

	if (workers > 1)
		started = start_helpers(&loop, helpers, workers - 1);
	run_iterations(&loop, 0);
	for (int i = 0; i < started; i++)
		pthread_join(helpers[i].thread, NULL);
	pthread_mutex_destroy(&loop.failure_lock);
	return loop.failed_index == SIZE_MAX;
}
