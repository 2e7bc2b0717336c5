/*
 * zorder.c
 *	  Finds each partition's last write in the history.
 *
 * Files do not record that they are Z-ordered.  A partition counts as Z-ordered if the
 * last commit to add a file to it was a Z-order by the given columns, and that commit
 * wrote all the files that the partition has now.
 */
#include "delta/analysis/zorder.h"

#include <stdlib.h>

#include "delta/log/operation.h"
#include "delta/snapshot/column_path.h"

#define WINDOW_COMMITS 64

/*
 * Once a Z-order commit is found, look back no further than this.  A partition with no
 * write in the commits searched is assumed to be Z-ordered.  Otherwise an old table
 * would be rewritten whenever its history grew or was cleaned up.
 */
#define HORIZON_COMMITS 1024

typedef struct LastWrite
{
	int64_t version;
	int64_t files; /* 0 until one is found */
} LastWrite;

typedef struct Search
{
	PgfLayout *layout;
	PgfDeltaNames columns;
	LastWrite *writes; /* by partition */
	size_t found;
	bool has_run;

	int64_t first; /* of the window */
	bool is_run[WINDOW_COMMITS];
	PgfArena arena;
	PgfArray scratch[2];
} Search;

static bool
note_action(Search *search, const PgfDeltaAction *action, PgfReadError *error)
{
	int64_t partition;
	LastWrite *write;

	if (action->kind == PGF_ACTION_COMMIT_INFO)
	{
		PgfSlice columns = pgf_operation(action, &search->arena).zorder_by;
		bool is_run = pgf_column_list_is(columns, search->columns, &search->arena);

		search->is_run[action->version - search->first] = is_run;
		search->has_run |= is_run;
		return true;
	}
	if (!pgf_layout_locate(search->layout, &action->file, search->scratch, &partition,
						   error))
		return false;
	if (partition == PGF_UNKNOWN)
		return true;
	write = &search->writes[partition];
	search->found += write->files == 0;
	if (write->files == 0 || action->version > write->version)
		*write = (LastWrite){action->version, 0};
	write->files += action->version == write->version;
	return true;
}

/* Reads the commits from search->first to "last", and updates every is_zordered. */
static bool
search_window(Search *search, PgfDeltaLog *log, int64_t last, PgfReadError *error)
{
	PgfDeltaCommits *commits = pgf_delta_commits_open(
		log, search->first, last, PGF_ACTION_ADD | PGF_ACTION_COMMIT_INFO,
		PGF_FIELD_PARTITION, error);
	const PgfDeltaAction *action = NULL;
	bool ok = commits != NULL;

	memset(search->is_run, 0, sizeof(search->is_run));
	while (ok && (ok = pgf_delta_commits_next(commits, &action, error)) && action)
		ok = note_action(search, action, error);
	pgf_delta_commits_close(commits);
	pgf_arena_reset(&search->arena);

	for (size_t i = 0; i < search->layout->partition_count; i++)
	{
		const LastWrite *write = &search->writes[i];
		PgfFileGroup *partition = &search->layout->partitions[i];

		if (write->files == 0)
			partition->is_zordered = search->has_run;
		else if (write->version <= last)
			partition->is_zordered = search->is_run[write->version - search->first] &&
									 write->files >= partition->totals.files;
	}
	return ok;
}

bool
pgf_layout_find_zordered(PgfLayout *layout, PgfDeltaLog *log, PgfDeltaNames columns,
						 PgfReadError *error)
{
	Search search = {.layout = layout, .columns = columns};
	bool ok = true;

	if (columns.count == 0 || layout->totals.files == 0)
		return true;
	search.writes = calloc(layout->partition_count, sizeof(LastWrite));
	if (!search.writes)
		return pgf_read_no_memory(error);

	/* Each window ends at a commit that exists, so gaps cost nothing. */
	for (size_t end = log->commit_count; ok && end > 0;)
	{
		int64_t last = log->commit_versions[end - 1];

		if (search.found == layout->partition_count ||
			(search.has_run && layout->version - last >= HORIZON_COMMITS))
			break;
		search.first = last < WINDOW_COMMITS ? 0 : last - WINDOW_COMMITS + 1;
		ok = search_window(&search, log, last, error);
		while (end > 0 && log->commit_versions[end - 1] >= search.first)
			end--;
	}
	free(search.writes);
	pgf_arena_free(&search.arena);
	pgf_array_free(&search.scratch[0]);
	pgf_array_free(&search.scratch[1]);
	return ok;
}
