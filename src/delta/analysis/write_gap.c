/*
 * write_gap.c
 *	  Forecasts each writer's next write from the intervals between its past ones.
 *
 * A writer is expected again after any interval that it has recently shown.  That needs
 * no model of its schedule, so it also covers loads of several commits, and two
 * schedules that the log cannot tell apart.
 */
#include "delta/analysis/write_gap.h"

#define MINUTE_MS INT64_C(60000)

/* A stream has gone on for so many times its longest pause. */
#define MIN_STREAM_PAUSES 3

/* A stream has outlasted the table's longest load so many times over. */
#define MIN_STREAM_LOADS 2

/* A period is at least three intervals that are within a fifth of one another. */
#define MIN_PERIODS 3
#define PERIOD_SPREAD 5

/* A write may begin early by a tenth of its interval, within these limits. */
#define JITTER_FRACTION 10
#define MIN_JITTER_MS (MINUTE_MS / 4)
#define MAX_JITTER_MS (60 * MINUTE_MS)

/* A run that changes no row leaves no commit, so look this many periods ahead. */
#define PERIODS_AHEAD 4

typedef struct Rhythm
{
	const PgfWriter *writer;
	int64_t period_ms;	 /* or 0 */
	int64_t duration_ms; /* of its longest write */
} Rhythm;

static int64_t
least(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

static int64_t
greatest(int64_t a, int64_t b)
{
	return a > b ? a : b;
}

/* The quiet time, plus as long again, or five minutes, to start Spark and compact. */
int64_t
pgf_long_pause(int64_t quiet_ms)
{
	return quiet_ms + greatest(quiet_ms, 5 * MINUTE_MS);
}

/* The time from the commit before a write to its own. */
static int64_t
interval_before(const PgfWriter *writer, int write)
{
	return writer->writes[write].committed_ms - writer->writes[write + 1].committed_ms;
}

/*
 * Returns the longest typical interval between writes, or 0.  Much shorter intervals do
 * not count against a candidate, since they lie between the commits of one run.
 */
static int64_t
find_period(const PgfWriter *writer)
{
	int64_t period_ms = 0;

	for (int i = 0; i < writer->write_count - 1; i++)
	{
		int64_t candidate = interval_before(writer, i);
		int64_t sum = 0;
		int alike = 0;
		int unlike = 0;

		for (int j = 0; j < writer->write_count - 1; j++)
		{
			int64_t interval = interval_before(writer, j);

			if (interval <= candidate &&
				interval >= candidate - candidate / PERIOD_SPREAD)
			{
				alike++;
				sum += interval;
			}
			else if (interval > candidate / 4)
				unlike++;
		}
		if (alike >= MIN_PERIODS && alike > unlike)
			period_ms = greatest(period_ms, sum / alike);
	}
	return period_ms;
}

/*
 * Finds a writer's period and longest write.  A write of unknown duration is assumed to
 * take quiet_ms, or half the period if that is less.
 */
static Rhythm
find_rhythm(const PgfWriter *writer, int64_t quiet_ms)
{
	Rhythm rhythm = {writer, find_period(writer)};
	int64_t assumed_ms =
		rhythm.period_ms > 0 ? least(quiet_ms, rhythm.period_ms / 2) : quiet_ms;

	for (int i = 0; i < writer->write_count; i++)
	{
		int64_t duration_ms = writer->writes[i].duration_ms;

		rhythm.duration_ms = greatest(
			rhythm.duration_ms, duration_ms == PGF_UNKNOWN ? assumed_ms : duration_ms);
	}
	return rhythm;
}

static int64_t
jitter(int64_t interval_ms)
{
	return least(greatest(interval_ms / JITTER_FRACTION, MIN_JITTER_MS), MAX_JITTER_MS);
}

/* Returns how late in an interval the job can start, and end before the next write. */
static int64_t
room_in(int64_t interval_ms, const Rhythm *rhythm, PgfGapRequest request)
{
	return interval_ms - jitter(interval_ms) - rhythm->duration_ms - request.job_ms;
}

/* Of several waits, the longest is the one to report. */
static void
wait_for(PgfGap *gap, PgfGap wait)
{
	if (gap->state == PGF_GAP_OPEN || wait.until_ms > gap->until_ms)
		*gap = wait;
}

/* Allows for a write that commits about this long after the writer's last one. */
static void
expect_write(PgfGap *gap, const Rhythm *rhythm, int64_t interval_ms,
			 PgfGapRequest request)
{
	int64_t last_ms = rhythm->writer->writes[0].committed_ms;
	int64_t closes_ms = last_ms + room_in(interval_ms, rhythm, request);
	int64_t due_ms = last_ms + interval_ms + jitter(interval_ms);

	/* A late write may be slow and still running, so keep waiting for a while. */
	int64_t given_up_ms =
		due_ms + least(interval_ms, request.quiet_ms + 2 * rhythm->duration_ms);

	if (request.now_ms < closes_ms)
	{
		if (gap->state == PGF_GAP_OPEN)
			gap->until_ms = gap->until_ms == PGF_UNKNOWN
								? closes_ms
								: least(gap->until_ms, closes_ms);
	}
	else if (request.now_ms < given_up_ms)
		wait_for(gap, (PgfGap){PGF_GAP_WRITER_DUE,
							   request.now_ms < due_ms ? due_ms : given_up_ms,
							   rhythm->writer, rhythm->period_ms});
}

static void
expect_periodic_writes(PgfGap *gap, const Rhythm *rhythm, PgfGapRequest request)
{
	int64_t period_ms = rhythm->period_ms;

	/* If the last write was out of turn, the schedule runs on from the one before. */
	int64_t remainder_ms = period_ms - interval_before(rhythm->writer, 0);

	for (int ahead = 1; ahead <= PERIODS_AHEAD; ahead++)
		expect_write(gap, rhythm, ahead * period_ms, request);
	if (remainder_ms > period_ms / PERIOD_SPREAD)
		expect_write(gap, rhythm, remainder_ms, request);
}

static void
allow_for_writer(PgfGap *gap, const PgfWriter *writer, int64_t quiet_needed_ms,
				 PgfGapRequest request)
{
	Rhythm rhythm = find_rhythm(writer, request.quiet_ms);
	int64_t quiet_at_ms = writer->writes[0].committed_ms +
						  (rhythm.period_ms > 0 ? request.quiet_ms : quiet_needed_ms);
	int64_t room_ms = room_in(rhythm.period_ms, &rhythm, request);

	/*
	 * If a long-running periodic writer leaves only short gaps, do not wait for quiet.
	 */
	bool is_frequent = rhythm.period_ms > 0 &&
					   room_ms < pgf_long_pause(request.quiet_ms) &&
					   writer->first_ms <= request.now_ms - request.quiet_ms;

	if (request.now_ms < quiet_at_ms && is_frequent && room_ms <= 0)
	{
		wait_for(gap,
				 (PgfGap){PGF_GAP_TOO_SHORT, quiet_at_ms, writer, rhythm.period_ms});
		return;
	}
	if (request.now_ms < quiet_at_ms && !is_frequent)
		wait_for(gap,
				 (PgfGap){PGF_GAP_NOT_QUIET, quiet_at_ms, writer, rhythm.period_ms});

	for (int i = 0; i < writer->write_count - 1; i++)
		expect_write(gap, &rhythm, interval_before(writer, i), request);
	if (rhythm.period_ms > 0)
		expect_periodic_writes(gap, &rhythm, request);
}

/* A silence longer than this shows that appends have stopped. */
static int64_t
longest_silence(int64_t usual_pause_ms)
{
	return greatest(2 * usual_pause_ms, MINUTE_MS);
}

/* Appends before a pause that is much longer than any other were a load. */
static bool
has_resumed(const PgfAppends *appends)
{
	return appends->longest_pause_ms >
		   longest_silence(appends->second_longest_pause_ms);
}

static int64_t
usual_pause(const PgfAppends *appends)
{
	return has_resumed(appends) ? appends->second_longest_pause_ms
								: appends->longest_pause_ms;
}

/*
 * Appends that have stopped were a load after all, and whatever follows it may be
 * running.  Those not marked as a stream are given less time to show that they have
 * not.
 */
static bool
looks_like_stream(const PgfWriters *writers, int64_t now_ms, int64_t quiet_ms)
{
	const PgfAppends *appends = &writers->appends;
	int64_t began_ms = has_resumed(appends) ? appends->resumed_ms : appends->first_ms;
	int64_t pause_ms = usual_pause(appends);

	return appends->count >= PGF_MIN_SERIES_APPENDS &&
		   appends->last_ms - began_ms >=
			   greatest(quiet_ms, MIN_STREAM_PAUSES * pause_ms) &&
		   now_ms - appends->last_ms <= longest_silence(pause_ms) &&
		   (appends->is_marked || writers->read_ms - appends->last_ms <=
									  greatest(2 * pause_ms, MIN_JITTER_MS));
}

void
pgf_notice_stream(PgfWriters *writers, int64_t quiet_ms)
{
	const PgfAppends *appends = &writers->appends;
	int64_t *noticed_ms = &writers->history.series.noticed_ms;

	if (!looks_like_stream(writers, writers->read_ms, quiet_ms))
		*noticed_ms = 0;
	else if (*noticed_ms == 0 ||
			 (has_resumed(appends) && *noticed_ms < appends->resumed_ms))
		*noticed_ms = appends->last_ms;
}

/*
 * Only a stream is not waited for.  A long load looks the same until it ends, so the
 * table's past loads count against it.  Unless it is marked, it must also have gone on
 * since it was noticed: the append that was then the newest may have been its last.
 */
static void
allow_for_appends(PgfGap *gap, const PgfWriters *writers, int64_t quiet_needed_ms,
				  PgfGapRequest request)
{
	const PgfAppends *appends = &writers->appends;
	const PgfAppendSeries *series = &writers->history.series;
	const PgfAppendSeries *load = &writers->history.load;
	int64_t quiet_at_ms = appends->last_ms + quiet_needed_ms;
	int64_t pause_ms = usual_pause(appends);

	if (appends->count == 0 || request.now_ms >= quiet_at_ms)
		return;
	if (!looks_like_stream(writers, request.now_ms, request.quiet_ms))
		wait_for(gap, (PgfGap){PGF_GAP_NOT_QUIET, quiet_at_ms});
	else if (series->last_ms - series->first_ms <
			 MIN_STREAM_LOADS * (load->last_ms - load->first_ms))
		wait_for(gap, (PgfGap){PGF_GAP_LOADING, quiet_at_ms});
	else if (!appends->is_marked && appends->last_ms <= series->noticed_ms)
		wait_for(gap, (PgfGap){PGF_GAP_NEW_STREAM,
							   least(quiet_at_ms,
									 request.now_ms + pause_ms + jitter(pause_ms))});
}

/*
 * Returns how long the table must be quiet.  A writer with no period may have begun
 * right after any commit, so if its writes take longer than quiet_ms, add their
 * duration.
 */
static int64_t
quiet_needed(const PgfWriters *writers, int64_t quiet_ms)
{
	int64_t needed_ms = quiet_ms;

	for (int i = 0; i < writers->history.writer_count; i++)
	{
		Rhythm rhythm = find_rhythm(&writers->history.writers[i], quiet_ms);

		if (rhythm.period_ms == 0 && rhythm.duration_ms > quiet_ms)
			needed_ms = greatest(needed_ms, rhythm.duration_ms + quiet_ms);
	}
	if (writers->pause_count == PGF_MAX_PAUSES &&
		writers->longest_pause_ms < needed_ms - quiet_ms + pgf_long_pause(quiet_ms))
		return quiet_ms;
	return needed_ms;
}

PgfGap
pgf_find_gap(const PgfWriters *writers, PgfGapRequest request)
{
	int64_t needed_ms = quiet_needed(writers, request.quiet_ms);
	PgfGap gap = {PGF_GAP_OPEN, PGF_UNKNOWN};

	allow_for_appends(&gap, writers, needed_ms, request);
	for (int i = 0; i < writers->history.writer_count; i++)
		allow_for_writer(&gap, &writers->history.writers[i], needed_ms, request);
	return gap;
}
