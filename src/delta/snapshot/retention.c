/*
 * retention.c
 *	  A table's retention periods, and the times of its commits.
 */
#include "delta/snapshot/retention.h"

#include <stdlib.h>
#include <strings.h>

#include "delta/log/commits.h"

#define DEFAULT_CHECKPOINT_INTERVAL 10

#define SPACES " \t\r\n"
#define LONGEST_DURATION_MS (1000.0 * 365 * PGF_DAY_MS)

/* Spark knows months and years too, but Delta refuses them. */
static const struct
{
	const char *name;
	double milliseconds;
} units[] = {{"week", 7 * PGF_DAY_MS}, {"day", PGF_DAY_MS}, {"hour", PGF_HOUR_MS},
			 {"minute", 60000},		   {"second", 1000},	{"millisecond", 1},
			 {"microsecond", 0.001}};

/* Consumes a word in any letter case, and the spaces after it. */
static bool
take_word(const char **text, const char *word, bool may_be_plural)
{
	size_t length = strlen(word);

	if (strncasecmp(*text, word, length) != 0)
		return false;
	if (may_be_plural && ((*text)[length] | 0x20) == 's')
		length++;
	if (strcspn(*text + length, SPACES) > 0)
		return false;
	*text += length + strspn(*text + length, SPACES);
	return true;
}

static bool
take_term(const char **text, double *total)
{
	char *end;
	double count = strtod(*text, &end);

	if (end == *text || end != *text + strspn(*text, "+-.0123456789"))
		return false;
	*text = end + strspn(end, SPACES);
	for (size_t i = 0; i < sizeof(units) / sizeof(units[0]); i++)
	{
		if (take_word(text, units[i].name, true))
		{
			*total += count * units[i].milliseconds;
			return true;
		}
	}
	return false;
}

bool
pgf_delta_parse_duration(const char *text, int64_t *duration)
{
	double total = 0;

	text += strspn(text, SPACES);
	take_word(&text, "interval", false);
	do
	{
		if (!take_term(&text, &total))
			return false;
	} while (*text != '\0');

	if (!(total >= 0))
		return false;
	*duration = (int64_t) (total < LONGEST_DURATION_MS ? total : LONGEST_DURATION_MS);
	return true;
}

static bool
is_set_in_any_case(PgfDeltaMap properties, const char *key)
{
	for (size_t i = 0; i < properties.count; i++)
		if (strcasecmp(properties.pairs[i].key.data, key) == 0)
			return true;
	return false;
}

/*
 * Leaves *duration alone if the property is unset.  A key in the wrong letter case is
 * an error: Spark would ignore it, and use a default that the user did not intend.
 */
static bool
read_duration(const PgfDeltaMetadata *metadata, const char *key, int64_t *duration,
			  PgfReadError *error)
{
	const char *value = pgf_delta_property(metadata, key);

	if (!value && is_set_in_any_case(metadata->configuration, key))
		return pgf_read_fail(error, PGF_READ_CORRUPT,
							 "property \"%s\" is set in another letter case, which "
							 "Spark ignores",
							 key);
	return !value || pgf_delta_parse_duration(value, duration) ||
		   pgf_read_fail(error, PGF_READ_CORRUPT,
						 "property \"%s\" is \"%s\", and not a period such as "
						 "\"interval 7 days\"",
						 key, value);
}

bool
pgf_delta_file_retention(const PgfDeltaMetadata *metadata, int64_t *duration,
						 PgfReadError *error)
{
	*duration = 7 * PGF_DAY_MS;
	return read_duration(metadata, PGF_FILE_RETENTION_KEY, duration, error);
}

bool
pgf_delta_log_retention(const PgfDeltaMetadata *metadata, int64_t *duration,
						PgfReadError *error)
{
	*duration = 30 * PGF_DAY_MS;
	return read_duration(metadata, PGF_LOG_RETENTION_KEY, duration, error);
}

int64_t
pgf_delta_checkpoint_interval(const PgfDeltaMetadata *metadata)
{
	const char *value = pgf_delta_property(metadata, "delta.checkpointInterval");
	int64_t interval = value ? strtoll(value, NULL, 10) : DEFAULT_CHECKPOINT_INTERVAL;

	return interval > 1 ? interval : 1;
}

bool
pgf_delta_property_is(const PgfDeltaMetadata *metadata, const char *key,
					  const char *value)
{
	const char *actual = pgf_delta_property(metadata, key);

	return actual && strcasecmp(actual, value) == 0;
}

/* Replaces the times of the commits that carry their own. */
static bool
read_in_commit_times(PgfDeltaSnapshot *snapshot, int64_t *times, PgfReadError *error)
{
	const char *since = pgf_delta_property(&snapshot->metadata,
										   "delta.inCommitTimestampEnablementVersion");
	PgfDeltaCommits *commits =
		pgf_delta_commits_open(snapshot->log, since ? strtoll(since, NULL, 10) : 0,
							   snapshot->version, PGF_ACTION_COMMIT_INFO, 0, error);
	const PgfDeltaAction *action;
	size_t index = 0;
	bool ok = commits != NULL;

	while (ok && (ok = pgf_delta_commits_next(commits, &action, error)) && action)
	{
		while (snapshot->log->commit_versions[index] < action->version)
			index++;
		if (action->commit_info.in_commit_timestamp_ms != PGF_UNKNOWN)
			times[index] = action->commit_info.in_commit_timestamp_ms;
	}
	pgf_delta_commits_close(commits);
	return ok;
}

bool
pgf_delta_commit_times(PgfDeltaSnapshot *snapshot, int64_t *times, PgfReadError *error)
{
	size_t count = snapshot->log->commit_count;

	for (size_t i = 0; i < count; i++)
	{
		if (!pgf_delta_log_commit_time(snapshot->log, i, &times[i], error))
			return false;
		if (i > 0 && times[i] <= times[i - 1])
			times[i] = times[i - 1] + 1;
	}
	if (!pgf_delta_property_is(&snapshot->metadata, "delta.enableInCommitTimestamps",
							   "true"))
		return true;
	if (!read_in_commit_times(snapshot, times, error))
		return false;

	/*
	 * Copying a table resets file times, so cap each time at that of the next commit.
	 */
	for (size_t i = count; i > 1; i--)
		if (times[i - 2] > times[i - 1])
			times[i - 2] = times[i - 1];
	return true;
}

int64_t
pgf_delta_version_at(const PgfDeltaLog *log, const int64_t *times, int64_t time)
{
	for (size_t i = log->commit_count; i > 0; i--)
		if (times[i - 1] <= time)
			return log->commit_versions[i - 1];
	return PGF_UNKNOWN;
}
