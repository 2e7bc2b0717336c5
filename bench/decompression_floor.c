/*
 * decompression_floor.c
 *	  The least time in which anything can check a table: reading and decompressing
 *	  the checkpoint's pages of paths, sizes and statistics, on all cores.
 *
 * Usage: decompression_floor FOLDER FILE RUNS. Prints each run's wall and CPU ms.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/parallel.h"
#include "parquet/page.h"

typedef struct Task
{
	const PgfParquetChunk *chunk;
	PgfPage page;
} Task;

typedef struct Floor
{
	PgfStoredFile stored;
	PgfArray tasks;
	PgfPages pages[PGF_MAX_CPU_WORKERS];
	PgfArray plain[PGF_MAX_CPU_WORKERS];
} Floor;

static bool
list_pages(Floor *floor, const PgfParquetChunk *chunk, PgfReadError *error)
{
	PgfPages *pages = &floor->pages[0];

	pgf_pages_start(pages, &floor->stored, chunk);
	while (pages->next_header < chunk->offset + chunk->length)
	{
		Task *task = pgf_array_extend(&floor->tasks, 1, sizeof(Task), error);

		if (!task || !pgf_pages_next(pages, &task->page, error))
			return false;
		task->chunk = chunk;
	}
	return true;
}

static bool
list_tasks(Floor *floor, PgfParquetFile *file, PgfReadError *error)
{
	static const char *const names[] = {"path", "size", "stats"};

	if (!pgf_storage_describe(floor->stored.storage, &floor->stored.entry, error) ||
		!pgf_parquet_open(file, &floor->stored, error))
		return false;
	for (size_t i = 0; i < sizeof(names) / sizeof(names[0]); i++)
	{
		const PgfParquetField *field =
			pgf_parquet_child(pgf_parquet_child(file->root, "add"), names[i]);

		for (size_t group = 0; field && group < file->group_count; group++)
			if (!list_pages(floor, &file->groups[group].chunks[field->column], error))
				return false;
	}
	return true;
}

static bool
decompress_page(void *arg, size_t index, int worker, PgfReadError *error)
{
	Floor *floor = arg;
	const Task *task = (const Task *) floor->tasks.items + index;

	pgf_pages_start(&floor->pages[worker], &floor->stored, task->chunk);
	return pgf_pages_body(&floor->pages[worker], &task->page, &floor->plain[worker],
						  error);
}

static double
now_ms(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double) now.tv_sec * 1e3 + (double) now.tv_nsec / 1e6;
}

int
main(int argc, char **argv)
{
	static Floor floor;
	static PgfParquetFile file;
	PgfReadError error;
	bool ok;

	if (argc != 4)
		return 2;
	floor.stored.storage = pgf_folder_open(argv[1], NULL, &error);
	floor.stored.entry = (PgfStorageEntry){.path = argv[2], .size = PGF_UNKNOWN};
	ok = floor.stored.storage && list_tasks(&floor, &file, &error);
	for (long runs = strtol(argv[3], NULL, 10); ok && runs > 0; runs--)
	{
		double wall = now_ms(CLOCK_MONOTONIC);
		double cpu = now_ms(CLOCK_PROCESS_CPUTIME_ID);

		ok = pgf_parallel_for(floor.tasks.count, PGF_SPARE_CORES, decompress_page,
							  &floor, &error);
		printf("%.3f %.3f\n", now_ms(CLOCK_MONOTONIC) - wall,
			   now_ms(CLOCK_PROCESS_CPUTIME_ID) - cpu);
	}
	if (!ok)
		fprintf(stderr, "%s\n", error.message);
	return !ok;
}
