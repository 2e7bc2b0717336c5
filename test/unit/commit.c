/*
 * commit.c
 *	  Unit tests of native commits, on a storage that loses races and answers.
 */
#include "delta/write/maintenance.h"
#include "support/table.h"

#define STAMPED_TABLE                                                                  \
	PROTOCOL_WITH("'inCommitTimestamp'")                                               \
	METADATA_WITH("'delta.enableInCommitTimestamps':'true'")

static PgfCommitted committed;
static const char *rival_actions = APPEND;

static PgfCommitOutcome
start_vacuum(void)
{
	PgfCommitRequest request = {table.snapshot, "ours", .next_version_only = true};
	PgfVacuumStart start = {.retain_ms = 0, .files = 3, .bytes = 40};

	return pgf_commit_vacuum_start(&request, &start, &committed, &unit_error);
}

static PgfCommitOutcome
end_vacuum(void)
{
	PgfCommitRequest request = {table.snapshot, "ours", "job \"7\"\n"};
	PgfVacuumEnd end = {.completed = true, .deleted_files = 3, .folders = 2};

	return pgf_commit_vacuum_end(&request, &end, &committed, &unit_error);
}

static PgfCommitOutcome
set_property(const char *key, const char *value)
{
	PgfCommitRequest request = {table.snapshot, "ours"};
	PgfDeltaPair pair = {pgf_slice(key), pgf_slice(value)};

	return pgf_commit_properties(&request, (PgfDeltaMap){&pair, 1}, &committed,
								 &unit_error);
}

static PgfCommitOutcome
set_retention(void)
{
	return set_property("delta.logRetentionDuration", "interval 60 days");
}

static void
create_table(const char *actions)
{
	write_commit(0, actions);
	open_table();
}

/* Also checks that ours is the last commit, and that nothing else was left behind. */
#define CHECK_COMMITS_AS(call, expected_version)                                       \
	do                                                                                 \
	{                                                                                  \
		CHECK_OK((call) == PGF_COMMIT_DONE);                                           \
		CHECK_INT(committed.version, expected_version);                                \
		CHECK_COMMIT_HAS(expected_version, "'txnId':'ours'");                          \
		CHECK_INT(count_log_files(), (expected_version) + 1);                          \
	} while (0)

#define CHECK_ENDS(call, outcome, kind, text)                                          \
	CHECK_FAILS((call) != (outcome), kind, text)

static PgfCreateOutcome
lose_race(PgfNewFile *file, PgfReadError *error)
{
	write_file(file->path, rival_actions);
	return table.honest.finish(file, error);
}

static PgfCreateOutcome
lose_race_and_answer(PgfNewFile *file, PgfReadError *error)
{
	write_file(file->path, rival_actions);
	return lose_answer(file, error);
}

/* The storage sent the request twice, and reports the second answer. */
static PgfCreateOutcome
race_with_itself(PgfNewFile *file, PgfReadError *error)
{
	table.honest.finish(file, error);
	return PGF_CREATE_TAKEN;
}

TEST(vacuum_is_recorded_as_spark_does)
{
	create_table(PLAIN_TABLE);
	CHECK_COMMITS_AS(start_vacuum(), 1);
	CHECK_COMMIT_HAS(1,
					 "'operation':'VACUUM START','operationParameters':{"
					 "'retentionCheckEnabled':false,'defaultRetentionMillis':604800000,"
					 "'specifiedRetentionMillis':0},'readVersion':0,"
					 "'isolationLevel':'SnapshotIsolation','isBlindAppend':true,"
					 "'operationMetrics':{'numFilesToDelete':'3',"
					 "'sizeOfDataToDelete':'40'},'engineInfo':'pg_fabric/");
	open_table();
	CHECK_COMMITS_AS(end_vacuum(), 2);
	CHECK_COMMIT_HAS(2, "'VACUUM END','operationParameters':{'status':'COMPLETED'}");
	CHECK_COMMIT_HAS(2, "{'numDeletedFiles':'3','numVacuumedDirectories':'2'},"
						"'userMetadata':'job \\'7\\'\\u000a'");
}

TEST(properties_keep_the_rest_of_the_metadata)
{
	create_table(
		PLAIN_PROTOCOL
		"{'metaData':{'id':'t','future':{'a':[1.50]},'configuration':{'x':null,"
		"'delta.logRetentionDuration':'1 day','y':'\\\\'},'createdTime':5}}\n");
	CHECK_COMMITS_AS(set_retention(), 1);
	CHECK_COMMIT_HAS(1, "'SET TBLPROPERTIES','operationParameters':{'properties':"
						"'{\\'delta.logRetentionDuration\\':\\'interval 60 days\\'}'},"
						"'readVersion':0,'isolationLevel':'Serializable'");
	CHECK_COMMIT_HAS(1, "\n{'metaData':{'id':'t','future':{'a':[1.50]},'createdTime':5,"
						"'configuration':{'x':null,'y':'\\\\',"
						"'delta.logRetentionDuration':'interval 60 days'}}}\n");
}

TEST(only_known_properties_with_valid_values_are_set)
{
	create_table(PLAIN_TABLE);
	CHECK_ENDS(set_property("delta.enableDeletionVectors", "true"), PGF_COMMIT_FAILED,
			   PGF_READ_UNSUPPORTED, "delta.enableDeletionVectors");
	CHECK_ENDS(set_property("delta.logRetentionDuration", "1 month"), PGF_COMMIT_FAILED,
			   PGF_READ_UNSUPPORTED, "invalid");
	CHECK_COMMITS_AS(set_property("delta.stats.extended.inject", "false"), 1);
}

TEST(features_are_refused_by_name)
{
	create_table(PROTOCOL_WITH("'appendOnly','liquid'") METADATA_WITH(""));
	CHECK_ENDS(start_vacuum(), PGF_COMMIT_FAILED, PGF_READ_UNSUPPORTED, "\"liquid\"");
	create_table(
		"{'protocol':{'minReaderVersion':1,'minWriterVersion':8}}\n" METADATA_WITH(""));
	CHECK_ENDS(start_vacuum(), PGF_COMMIT_FAILED, PGF_READ_UNSUPPORTED, "version 8");
	create_table("{'protocol':{'minReaderVersion':1}}\n" METADATA_WITH(""));
	CHECK_ENDS(start_vacuum(), PGF_COMMIT_FAILED, PGF_READ_UNSUPPORTED, "no writer");
	create_table(PROTOCOL_WITH("'icebergCompatV2'") METADATA_WITH(""));
	CHECK_ENDS(set_retention(), PGF_COMMIT_FAILED, PGF_READ_UNSUPPORTED, "CompatV2");
	CHECK_COMMITS_AS(start_vacuum(), 1);
}

TEST(lost_races_move_the_commit_on)
{
	create_table(PLAIN_TABLE);
	write_commit(1, APPEND);
	MISBEHAVE(lose_race, lose_race);
	CHECK_COMMITS_AS(set_retention(), 4);
	CHECK_COMMIT_HAS(4, "'readVersion':0");
	CHECK_TEXT(read_file(log_path(3, "json")), json(APPEND));
}

TEST(endless_races_end_in_a_conflict)
{
	create_table(PLAIN_TABLE);
	table.writer.finish = lose_race;
	CHECK_ENDS(end_vacuum(), PGF_COMMIT_CONFLICT, PGF_READ_CONFLICT, "races");
}

TEST(vacuum_starts_right_after_its_plan_or_not_at_all)
{
	create_table(PLAIN_TABLE);
	MISBEHAVE(lose_race);
	CHECK_ENDS(start_vacuum(), PGF_COMMIT_CONFLICT, PGF_READ_CONFLICT, "version 1");
	CHECK_INT(count_log_files(), 2);
}

TEST(properties_conflict_with_metadata_and_protocol_and_delete_nothing)
{
	const char *const changes[] = {METADATA_WITH("'a':'b'"), PLAIN_PROTOCOL};

	write_commit(0, PLAIN_TABLE);
	for (int i = 0; i < 2; i++)
	{
		open_table();
		rival_actions = changes[i];
		MISBEHAVE(lose_race);
		CHECK_ENDS(set_retention(), PGF_COMMIT_CONFLICT, PGF_READ_CONFLICT, "metadata");
		CHECK_TEXT(read_file(log_path(i + 1, "json")), json(changes[i]));
		CHECK_INT(count_log_files(), i + 2);
	}
}

TEST(vacuum_end_follows_the_latest_protocol)
{
	create_table(PLAIN_TABLE);
	rival_actions = PROTOCOL_WITH("'rowTracking','domainMetadata'");
	MISBEHAVE(lose_race);
	CHECK_COMMITS_AS(end_vacuum(), 2);
	CHECK_COMMIT_HAS(2, "'tags':{'delta.rowTracking.preserved':'true'}");

	open_table();
	rival_actions = PROTOCOL_WITH("'future'");
	MISBEHAVE(lose_race);
	CHECK_ENDS(end_vacuum(), PGF_COMMIT_FAILED, PGF_READ_UNSUPPORTED, "\"future\"");
}

TEST(lost_answer_is_settled_by_the_id)
{
	create_table(PLAIN_TABLE);
	MISBEHAVE(lose_answer);
	CHECK_COMMITS_AS(set_retention(), 1);
}

static PgfCreateOutcome
fail_to_sync(PgfNewFile *file, PgfReadError *error)
{
	CHECK_INT(table.honest.finish(file, error), PGF_CREATE_DONE);
	pgf_read_error_set(error, PGF_READ_STORAGE, "the disk failed");
	return PGF_CREATE_NOT_DURABLE;
}

TEST(commit_that_is_not_durable_is_not_done)
{
	create_table(PLAIN_TABLE);
	MISBEHAVE(fail_to_sync);
	CHECK_ENDS(set_retention(), PGF_COMMIT_FAILED, PGF_READ_STORAGE, "disk failed");
	CHECK_INT(count_log_files(), 2);
}

TEST(name_taken_by_our_own_request_is_no_conflict)
{
	create_table(PLAIN_TABLE);
	MISBEHAVE(lose_request, race_with_itself);
	CHECK_COMMITS_AS(start_vacuum(), 1);
}

TEST(lost_answer_to_a_lost_race_moves_the_commit_on)
{
	create_table(PLAIN_TABLE);
	rival_actions = "{'commitInfo':{'txnId':'theirs'}}\n";
	MISBEHAVE(lose_race_and_answer);
	CHECK_COMMITS_AS(end_vacuum(), 2);
}

static char first_text[1024];

static bool
append_same_text(PgfNewFile *file, PgfSlice bytes, PgfReadError *error)
{
	if (first_text[0] == '\0')
		memcpy(first_text, bytes.data, bytes.length);
	CHECK(pgf_slice_is(bytes, first_text));
	usleep(2000); /* so that a text written anew would have another timestamp */
	return table.honest.append(file, bytes, error);
}

TEST(lost_request_is_sent_again_unchanged)
{
	create_table(PLAIN_TABLE);
	table.writer.append = append_same_text;
	MISBEHAVE(lose_request, lose_request);
	CHECK_COMMITS_AS(start_vacuum(), 1);
}

TEST(outcome_stays_unknown_while_a_request_may_yet_arrive)
{
	create_table(PLAIN_TABLE);
	MISBEHAVE(fill_disk);
	CHECK_ENDS(end_vacuum(), PGF_COMMIT_FAILED, PGF_READ_STORAGE, "full");
	MISBEHAVE(lose_request, fill_disk);
	CHECK_ENDS(end_vacuum(), PGF_COMMIT_UNKNOWN, PGF_READ_STORAGE, "full");
	table.writer.finish = lose_request;
	CHECK_ENDS(end_vacuum(), PGF_COMMIT_UNKNOWN, PGF_READ_STORAGE, "did not answer");
	CHECK_INT(count_log_files(), 1);
}

TEST(repeated_request_finds_its_commit)
{
	int64_t version;

	create_table(PLAIN_TABLE);
	write_commit(1, APPEND);
	CHECK_COMMITS_AS(set_retention(), 2);
	write_commit(3, PROTOCOL_WITH("'future'"));
	CHECK_INT(set_retention(), PGF_COMMIT_DONE);
	CHECK_INT(committed.version, 2);
	CHECK_INT(count_log_files(), 4);

	open_table();
	CHECK_OK(pgf_commit_find(table.log, 0, "ours", &version, &unit_error));
	CHECK_INT(version, 2);
	CHECK_OK(pgf_commit_find(table.log, 0, "other", &version, &unit_error));
	CHECK_INT(version, PGF_UNKNOWN);
}

TEST(cleaned_up_commit_is_not_taken_for_absent)
{
	create_table(PLAIN_TABLE);
	write_commit(2, APPEND);
	CHECK_ENDS(end_vacuum(), PGF_COMMIT_FAILED, PGF_READ_NO_VERSION, "no longer");
}

TEST(in_commit_timestamps_ascend_past_a_winner_whose_clock_is_ahead)
{
	create_table("{'commitInfo':{'inCommitTimestamp':9000000000000}}\n" STAMPED_TABLE);
	CHECK_COMMITS_AS(start_vacuum(), 1);
	CHECK_COMMIT_HAS(1, "{'commitInfo':{'inCommitTimestamp':9000000000001,");

	open_table();
	rival_actions = "{'commitInfo':{'inCommitTimestamp':9500000000000}}\n";
	MISBEHAVE(lose_race);
	CHECK_COMMITS_AS(set_retention(), 3);
	CHECK(pgf_slice_starts(pgf_slice(read_file(log_path(3, "json"))),
						   json("{'commitInfo':{'inCommitTimestamp':9500000000001,")));
}

TEST(missing_in_commit_timestamp_is_not_guessed)
{
	create_table("{'commitInfo':{'inCommitTimestamp':5}}\n" STAMPED_TABLE);
	write_commit(1, APPEND);
	CHECK_ENDS(end_vacuum(), PGF_COMMIT_FAILED, PGF_READ_CORRUPT, "version 1");
}

TEST(dropped_table_is_not_revived)
{
	create_table(PLAIN_TABLE);
	CHECK(rename(PGF_LOG_FOLDER, "gone") == 0);
	CHECK_ENDS(end_vacuum(), PGF_COMMIT_FAILED, PGF_READ_NOT_A_TABLE, "dropped");
	CHECK(access(PGF_LOG_FOLDER, F_OK) != 0);
}

TEST(replaced_table_gets_no_commit)
{
	write_commit(1, APPEND);
	create_table(PLAIN_TABLE);
	write_commit(0, PLAIN_PROTOCOL METADATA_OF("another", ""));
	CHECK_ENDS(end_vacuum(), PGF_COMMIT_FAILED, PGF_READ_NOT_A_TABLE, "replaced");
	CHECK(unlink(log_path(1, "json")) == 0);
	CHECK_ENDS(end_vacuum(), PGF_COMMIT_FAILED, PGF_READ_NOT_A_TABLE, "replaced");
	CHECK_INT(count_log_files(), 1);
}

TEST(checkpoint_is_due_at_multiples_of_the_interval)
{
	write_commit(0, PLAIN_PROTOCOL METADATA_WITH("'delta.checkpointInterval':'3'"));
	for (int version = 1; version <= 6; version++)
	{
		open_table();
		CHECK_COMMITS_AS(end_vacuum(), version);
		CHECK_INT(committed.checkpoint_due, version == 3 || version == 6);
	}
}
