/*
 * checkpointer.c
 *	  Unit tests of native checkpoints, with the mistakes that other writers have made.
 */
#include "delta/write/checkpointer.h"

#include "delta/snapshot/replay.h"
#include "delta/snapshot/retention.h"
#include "delta/snapshot/scan.h"
#include "delta/snapshot/table_actions.h"
#include "delta/write/maintenance.h"
#include "delta/write/read_back.h"
#include "support/table.h"

#define NOW_MS (7 * PGF_DAY_MS + 1000) /* tombstones from 1000 on are kept */
#define LAST_CHECKPOINT PGF_LOG_FOLDER "/_last_checkpoint"

#define VECTOR(name)                                                                   \
	"'deletionVector':{'storageType':'u','pathOrInlineDv':'" name "','offset':1,"      \
	"'sizeInBytes':34,'cardinality':2}"

#define FIELD(name, type) "{\\'name\\':\\'" name "\\',\\'type\\':" type "}"
#define COLUMN(name, type) FIELD(name, "\\'" type "\\'")
#define STRUCT(fields) "{\\'type\\':\\'struct\\',\\'fields\\':[" fields "]}"
#define TYPED_TABLE(fields)                                                            \
	PLAIN_PROTOCOL "{'metaData':{'id':'t','partitionColumns':['p'],'configuration':{"  \
				   "'delta.checkpoint.writeStatsAsJson':'false'},"                     \
				   "'schemaString':'" STRUCT(fields) "'}}\n"

static PgfCheckpointResult result;

static bool
checkpoint(void)
{
	return pgf_write_checkpoint(table.snapshot, NOW_MS, &result, &unit_error);
}

/* Checkpoints the latest version, deletes the commits, and opens what is left. */
static void
keep_only_a_checkpoint(void)
{
	open_table();
	CHECK_OK(checkpoint());
	CHECK(result.written);
	for (size_t i = 0; i < table.log->commit_count; i++)
		CHECK(unlink(log_path(table.log->commit_versions[i], "json")) == 0);
	open_table();
}

/* Returns a file of the snapshot, valid until the next call, or NULL. */
static const PgfDeltaFile *
find_file(const char *logged_path, bool removed)
{
	static PgfDeltaScan *scan;
	const PgfDeltaFile *file;

	pgf_delta_scan_close(scan);
	CHECK_OK(scan = pgf_delta_scan_open(table.snapshot,
										PGF_CHECKPOINT_FIELDS | PGF_FIELD_TOMBSTONES,
										&unit_error));
	do
		CHECK_OK(pgf_delta_scan_next(scan, &file, &unit_error));
	while (file &&
		   !(pgf_slice_is(file->logged_path, logged_path) && file->removed == removed));
	return file;
}

static const PgfParquetFile *
footer(void)
{
	return ((PgfReplay *) table.snapshot)->footers;
}

/* The first value of a column of "add" in the first add. Its bytes are gone. */
static PgfParquetValue
first_add_value(const char *group, const char *name)
{
	const PgfParquetField *add = pgf_parquet_child(footer()->root, "add");
	const PgfParquetField *leaf =
		pgf_parquet_child(pgf_parquet_child(add, group), name);
	PgfParquetReader reader = {0};
	PgfParquetCursor *cursor;
	PgfParquetValue value;

	CHECK(leaf);
	CHECK_OK(cursor = pgf_parquet_start(&reader, footer(), &footer()->groups[1], &leaf,
										1, &unit_error));
	CHECK_OK(pgf_parquet_read(cursor, 0, &value, &unit_error));
	pgf_parquet_reader_free(&reader);
	return value;
}

TEST(files_keep_every_field_through_two_checkpoints)
{
	const PgfDeltaFile *file;

	write_commit(0, PLAIN_TABLE
				 "{'add':{'path':'p=a%253Ab/x','partitionValues':{'p':'a:b','q':null},"
				 "'size':7,'modificationTime':8,'stats':'{\\'numRecords\\':3}',"
				 "'tags':{'VORDER':'true'},'baseRowId':0,'defaultRowCommitVersion':4,"
				 "'clusteringProvider':'liquid'," VECTOR(
					 "v") "}}\n"
						  "{'remove':{'path':'y','deletionTimestamp':1000,'size':9,'"
						  "baseRowId':5,"
						  "'extendedFileMetadata':true,'partitionValues':{'p':'c'}}}\n"
						  "{'remove':{'path':'expired','deletionTimestamp':999}}\n");
	keep_only_a_checkpoint();
	write_commit(1, APPEND);
	keep_only_a_checkpoint();

	CHECK(file = find_file("p=a%253Ab/x", false));
	CHECK(file->size == 7 && file->time_ms == 8 && file->deleted_rows == 2);
	CHECK(file->base_row_id == 0 && file->default_row_commit_version == 4);
	CHECK(file->vector.offset == 1 && file->vector.size == 34);
	CHECK(file->partition.count == 2 && !file->partition.pairs[1].value.data);
	CHECK(pgf_slice_is(pgf_delta_map_get(file->tags, "VORDER"), "true"));
	CHECK(pgf_slice_is(file->clustering_provider, "liquid"));
	CHECK(pgf_slice_is(file->stats, json("{'numRecords':3}")));

	CHECK(file = find_file("y", true));
	CHECK(file->time_ms == 1000 && file->size == 9 && file->base_row_id == 5);
	CHECK(file->extended_metadata && file->default_row_commit_version == PGF_UNKNOWN);
	CHECK(pgf_slice_is(pgf_delta_map_get(file->partition, "p"), "c"));
	CHECK(!find_file("expired", true));
}

TEST(newest_transactions_and_live_domains_are_kept)
{
	PgfTableActions actions;
	const PgfDeltaTransaction *transactions;
	const PgfDeltaDomain *domain;

	write_commit(0, PLAIN_TABLE
				 "{'txn':{'appId':'a','version':1,'lastUpdated':2}}\n"
				 "{'txn':{'appId':'b','version':9}}\n"
				 "{'domainMetadata':{'domain':'gone','configuration':'1'}}\n"
				 "{'domainMetadata':{'domain':'kept','configuration':'2'}}\n");
	keep_only_a_checkpoint();
	write_commit(1, "{'txn':{'appId':'b','version':-1}}\n"
					"{'domainMetadata':{'domain':'gone','removed':true}}\n");
	keep_only_a_checkpoint();

	CHECK_OK(pgf_table_actions_read(&actions, table.snapshot,
									PGF_ACTION_TXN | PGF_ACTION_DOMAIN, &unit_error));
	CHECK_INT(actions.transactions.actions.count, 2);
	transactions = actions.transactions.actions.items;
	CHECK(transactions[0].version == 1 && transactions[0].updated_ms == 2);
	CHECK(transactions[1].version == -1 && transactions[1].updated_ms == PGF_UNKNOWN);
	CHECK_INT(actions.domains.actions.count, 1);
	domain = actions.domains.actions.items;
	CHECK(pgf_slice_is(domain->name, "kept") &&
		  pgf_slice_is(domain->configuration, "2"));
	pgf_table_actions_free(&actions);
}

TEST(properties_repeat_metadata_that_only_a_checkpoint_has)
{
	PgfDeltaPair pair = {pgf_slice("delta.stats.extended.collect"), pgf_slice("true")};
	PgfCommitted committed;

	write_commit(
		0, PLAIN_PROTOCOL
		"{'metaData':{'id':'t','name':'n','description':'d','format':{"
		"'provider':'parquet','options':{'o':'1'}},'schemaString':'{}',"
		"'partitionColumns':['a','b'],'createdTime':5,'configuration':{'k':'v'}}}");
	keep_only_a_checkpoint();
	CHECK_OK(pgf_commit_properties(&(PgfCommitRequest){table.snapshot, "ours"},
								   (PgfDeltaMap){&pair, 1}, &committed,
								   &unit_error) == PGF_COMMIT_DONE);
	CHECK_COMMIT_HAS(1, "{'metaData':{'id':'t','name':'n','description':'d','format':{"
						"'provider':'parquet','options':{'o':'1'}},'schemaString':'{}',"
						"'partitionColumns':['a','b'],'createdTime':5,'configuration':{"
						"'k':'v','delta.stats.extended.collect':'true'}}}\n");
}

TEST(files_are_keyed_by_path_and_vector_in_either_order)
{
	write_commit(0, PLAIN_TABLE "{'add':{'path':'a','size':1," VECTOR(
						"old") "}}\n"
							   "{'add':{'path':'b','size':1," VECTOR("old") "}}\n");
	write_commit(
		1,
		"{'add':{'path':'a','size':1," VECTOR(
			"new") "}}\n"
				   "{'remove':{'path':'a','deletionTimestamp':2000," VECTOR(
					   "old") "}}\n"
							  "{'remove':{'path':'b','deletionTimestamp':2000," VECTOR(
								  "old") "}}\n"
										 "{'add':{'path':'b','size':1," VECTOR(
											 "new") "}}\n");
	keep_only_a_checkpoint();
	CHECK(result.files == 2 && result.rows == 6);
	for (int i = 0; i < 4; i++)
	{
		const PgfDeltaFile *file = find_file(i < 2 ? "a" : "b", i % 2);

		CHECK(file && pgf_slice_is(file->vector.location, i % 2 ? "old" : "new"));
	}
}

TEST(protocol_is_copied_whole_or_refused)
{
	const PgfDeltaProtocol *protocol;

	write_commit(0, PLAIN_TABLE);
	keep_only_a_checkpoint();
	protocol = &table.snapshot->protocol;
	CHECK(!protocol->reader_features.names && !protocol->writer_features.names);

	write_commit(1,
				 "{'protocol':{'minReaderVersion':3,'minWriterVersion':7,"
				 "'readerFeatures':[],'writerFeatures':['appendOnly','invariants']}}");
	keep_only_a_checkpoint();
	protocol = &table.snapshot->protocol;
	CHECK(protocol->reader_features.names && protocol->reader_features.count == 0);
	CHECK_INT(protocol->writer_features.count, 2);
	CHECK_TEXT(protocol->writer_features.names[1], "invariants");

	write_commit(2, "{'protocol':{'minReaderVersion':3,'minWriterVersion':7}}");
	open_table();
	CHECK_FAILS(checkpoint(), PGF_READ_UNSUPPORTED, "lacks its lists");
}

TEST(absent_vector_is_null_and_values_are_plain)
{
	const PgfParquetField *add;

	write_commit(0, PLAIN_TABLE APPEND);
	keep_only_a_checkpoint();
	add = pgf_parquet_child(footer()->root, "add");
	CHECK_INT(first_add_value("deletionVector", "storageType").level, add->level);

	for (int column = 0; column <= add[add->span - 1].column; column++)
	{
		PgfPages pages = {0};
		PgfPage page;

		pgf_pages_start(&pages, footer()->stored, &footer()->groups[1].chunks[column]);
		CHECK_OK(pgf_pages_next(&pages, &page, &unit_error));
		CHECK(page.type == PGF_PAGE_DATA && page.encoding == PGF_ENCODING_PLAIN);
		pgf_array_free(&pages.buffer);
	}
}

TEST(last_checkpoint_has_the_stored_size_and_the_log_is_not_cleaned)
{
	struct stat stored;
	char expected[100];

	write_commit(0, PLAIN_TABLE);
	write_commit(1, APPEND);
	write_file(LAST_CHECKPOINT, "{'version':5,");
	write_file(PGF_LOG_FOLDER "/._last_checkpoint.crc", "stale");
	open_table();
	CHECK_OK(checkpoint());
	CHECK(stat(log_path(1, "checkpoint.parquet"), &stored) == 0);
	(void) snprintf(expected, sizeof(expected),
					"{'version':1,'size':3,'sizeInBytes':%ld,'numOfAddFiles':1}",
					(long) stored.st_size);
	CHECK_FILE_HAS(LAST_CHECKPOINT, expected);
	CHECK_INT(count_log_files(), 4);
}

TEST(last_checkpoint_never_goes_back)
{
	write_commit(0, PLAIN_TABLE);
	open_table();
	write_commit(1, APPEND);
	write_file(LAST_CHECKPOINT, "{'version':1}");
	CHECK_OK(checkpoint());
	CHECK(result.written);
	CHECK_FILE_HAS(LAST_CHECKPOINT, "{'version':1}");
}

/* The column has 32 bits. */
TEST(what_does_not_read_back_never_becomes_visible)
{
	write_commit(0, PLAIN_TABLE "{'add':{'path':'a','size':1,'deletionVector':{"
								"'storageType':'u','pathOrInlineDv':'v',"
								"'offset':4294967297,'cardinality':1}}}\n");
	open_table();
	CHECK_FAILS(checkpoint(), PGF_READ_CORRUPT, "would not read back");
	CHECK_INT(count_log_files(), 1);
}

static PgfCreateOutcome
damage_file(PgfNewFile *file, PgfReadError *error)
{
	PgfCreateOutcome outcome = table.honest.finish(file, error);
	FILE *stored = fopen(file->path, "r+");

	CHECK(stored && fputc('x', stored) == 'x' && fclose(stored) == 0);
	return outcome;
}

TEST(file_that_storage_damaged_is_withdrawn)
{
	write_commit(0, PLAIN_TABLE);
	open_table();
	MISBEHAVE(damage_file);
	CHECK_FAILS(checkpoint(), PGF_READ_CORRUPT, "differs from what was written");
	CHECK_INT(count_log_files(), 1);
}

TEST(failed_or_lost_request_leaves_nothing_and_lost_answer_is_settled)
{
	write_commit(0, PLAIN_TABLE);
	open_table();
	MISBEHAVE(fill_disk, lose_request, lose_answer);
	CHECK_FAILS(checkpoint(), PGF_READ_STORAGE, "full");
	CHECK_FAILS(checkpoint(), PGF_READ_STORAGE, "did not confirm");
	CHECK_INT(count_log_files(), 1);
	CHECK_OK(checkpoint());
	CHECK_FILE_HAS(LAST_CHECKPOINT, "{'version':0,");
}

TEST(file_of_another_writer_is_left_alone)
{
	write_commit(0, PLAIN_TABLE "{'remove':{'path':'a','deletionTimestamp':1}}\n");
	open_table();
	write_file(log_path(0, "checkpoint.parquet"), "");
	CHECK_FAILS(checkpoint(), PGF_READ_CORRUPT, "not a usable checkpoint");
	CHECK(unlink(log_path(0, "checkpoint.parquet")) == 0);

	CHECK_OK(pgf_write_checkpoint(table.snapshot, 0, &result, &unit_error));
	CHECK_OK(checkpoint());
	CHECK(!result.written);
	CHECK_FILE_HAS(LAST_CHECKPOINT, "'size':3,");
	open_table();
	CHECK(find_file("a", true));
}

TEST(dropped_or_replaced_table_gets_no_checkpoint)
{
	write_commit(0, PLAIN_TABLE);
	open_table();
	write_commit(0, PLAIN_PROTOCOL METADATA_OF("u", ""));
	CHECK_FAILS(checkpoint(), PGF_READ_NOT_A_TABLE, "replaced");
	CHECK_INT(count_log_files(), 1);
	CHECK(rename(PGF_LOG_FOLDER, "gone") == 0);
	CHECK_FAILS(checkpoint(), PGF_READ_NOT_A_TABLE, "dropped");
	CHECK(access(PGF_LOG_FOLDER, F_OK) != 0);
}

TEST(commit_that_spark_may_replace_gets_no_checkpoint)
{
	const char *temporary = PGF_LOG_FOLDER "/.00000000000000000001.json.uuid.tmp";

	write_commit(0, PLAIN_TABLE);
	write_commit(1, METADATA_WITH(""));
	write_file(temporary, METADATA_WITH("") APPEND);
	open_table();
	CHECK_FAILS(checkpoint(), PGF_READ_CONFLICT, "committing version 1");

	/* The snapshot has our commit's size, and so sees only the start of Spark's. */
	CHECK(rename(temporary, log_path(1, "json")) == 0);
	CHECK_FAILS(checkpoint(), PGF_READ_CONFLICT, "committing version 1");
	CHECK_INT(count_log_files(), 2);

	keep_only_a_checkpoint();
	CHECK(find_file("theirs", false));
}

TEST(protected_table_gets_only_its_latest_version_checkpointed)
{
	write_commit(0, PROTOCOL_WITH("'checkpointProtection'") METADATA_WITH(""));
	open_table();
	write_commit(1, APPEND);
	CHECK_FAILS(checkpoint(), PGF_READ_CONFLICT, "checkpointProtection");
	keep_only_a_checkpoint();
}

TEST(statistics_become_a_struct_without_doubtful_bounds)
{
	/* clang-format off */
	write_commit(0,
		TYPED_TABLE(COLUMN("p", "date") "," COLUMN("b", "byte") "," COLUMN("f", "float") ","
					COLUMN("d", "decimal(30,2)") "," COLUMN("t", "timestamp") ","
					FIELD("s", STRUCT(COLUMN("x", "string"))))
		"{'add':{'path':'a','size':1,'partitionValues':{'p':'1970-01-03'},'stats':'{"
		"\\'numRecords\\':3,\\'minValues\\':{\\'b\\':-128,\\'f\\':0.5,\\'d\\':-1.25,"
		"\\'t\\':\\'1500-01-01T00:00:00Z\\',\\'s\\':{\\'x\\':\\'\\'}},"
		"\\'maxValues\\':{\\'b\\':128,\\'t\\':\\'2020-01-01T02:00:00.001+02:00\\'},"
		"\\'nullCount\\':{\\'s\\':{\\'x\\':1}},\\'tightBounds\\':false}'}}\n"
		APPEND);
	/* clang-format on */
	keep_only_a_checkpoint();
	CHECK(pgf_slice_is(
		find_file("a", false)->stats,
		json("{'numRecords':3,'minValues':{'b':-128,'f':0.5,'d':-1.25,'s':{'x':''}},"
			 "'maxValues':{'t':'2020-01-01T00:00:00.001Z'},'nullCount':{'s':{'x':1}},"
			 "'tightBounds':false}")));
	CHECK(!find_file("theirs", false)->stats.data);
	CHECK(!pgf_parquet_child(pgf_parquet_child(footer()->root, "add"), "stats"));
	CHECK_INT(first_add_value("partitionValues_parsed", "p").integer, 2);
}

TEST(partition_value_that_has_no_exact_type_is_refused)
{
	/* clang-format off */
	write_commit(0, TYPED_TABLE(COLUMN("p", "timestamp"))
		"{'add':{'path':'a','size':1,'partitionValues':{'p':'2020-01-01 00:00:00'}}}\n");
	/* clang-format on */
	open_table();
	CHECK_FAILS(checkpoint(), PGF_READ_UNSUPPORTED, "writeStatsAsStruct");
	CHECK_INT(count_log_files(), 1);
}

static bool
add_size(void *arg, int worker, const PgfDeltaFile *file, PgfReadError *error)
{
	*(_Atomic int64_t *) arg += file->size;
	return true;
}

TEST(many_files_span_pages_and_row_groups)
{
	const int64_t files = 40000;
	_Atomic int64_t total = 0;
	FILE *commit;

	write_commit(0, PLAIN_TABLE);
	CHECK(commit = fopen(log_path(1, "json"), "w"));
	for (int i = 1; i <= files; i++)
	{
		(void) fprintf(commit, "{\"add\":{\"size\":%d,%s\"path\":\"", i,
					   i % 3 ? "" : json("'tags':{'a':null,'b':'c'}," VECTOR("v") ","));
		for (int j = 0; j < 64; j++)
			(void) fprintf(commit, "%08lx", random());
		(void) fputs("\"}}\n", commit);
	}
	CHECK(fclose(commit) == 0);
	keep_only_a_checkpoint();
	CHECK(footer()->group_count > 2);
	CHECK_OK(pgf_delta_scan_parallel(table.snapshot, 0, add_size, &total, &unit_error));
	CHECK_INT(total, files * (files + 1) / 2);
}
