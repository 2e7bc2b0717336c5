/*
 * period.c
 *	  A table's retention periods, for code that sees PostgreSQL.
 */
#include "postgres.h"

#include "delta/snapshot/retention.h"
#include "pg/text.h"
#include "table/period.h"

char *
pgf_format_period(int64 milliseconds)
{
	static const struct
	{
		const char *name;
		int64 milliseconds;
	} units[] = {{"day", PGF_DAY_MS},
				 {"hour", PGF_HOUR_MS},
				 {"minute", 60000},
				 {"second", 1000},
				 {"millisecond", 1}};
	int unit = milliseconds == 0 ? 1 : 0;
	int64 count;

	while (milliseconds % units[unit].milliseconds != 0)
		unit++;
	count = milliseconds / units[unit].milliseconds;
	return psprintf(INT64_FORMAT " %s%s", count, units[unit].name,
					count == 1 ? "" : "s");
}

static int64
retention_of(PgfTableLog *log,
			 bool (*read)(const PgfDeltaMetadata *, int64_t *, PgfReadError *))
{
	PgfReadError error;
	int64_t milliseconds;

	if (!read(&pgf_table_log_snapshot(log)->metadata, &milliseconds, &error))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("the retention of table \"%s\" is unclear: %s", log->table->label,
				   pgf_readable(error.message)),
			errhint("Correct it in Spark, with ALTER TABLE ... SET TBLPROPERTIES."));
	return milliseconds;
}

int64
pgf_file_retention(PgfTableLog *log)
{
	return retention_of(log, pgf_delta_file_retention);
}

int64
pgf_log_retention(PgfTableLog *log)
{
	return retention_of(log, pgf_delta_log_retention);
}

int64
pgf_period_to_set(const PgfJson *options, const char *name)
{
	const char *value =
		pgf_json_member_string(pgf_json_member(options, "properties"), name);
	int64_t period_ms;

	return value && pgf_delta_parse_duration(value, &period_ms) ? period_ms : -1;
}
