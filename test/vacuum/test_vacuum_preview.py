"""The native preview, rule by rule, on logs written by hand."""

import json

import psycopg
import pytest

from emulator.faults import Fault
from support.cluster import rows, scalar
from support.vacuum_calls import use_livy
from support.written_tables import (
    RETENTION,
    VECTOR_ID,
    VECTOR_PATH,
    WrittenTable,
    add,
    change_file,
    days_ago,
    overwritten,
    remove,
    vector,
)

OLD_RUNTIME = {"environment": {"runtimeVersion": "1.3"}}
NEW_RUNTIME = {"environment": {"runtimeVersion": "2.0"}}


def doomed(db, table, arguments=""):
    found = rows(db, f"SELECT * FROM fabric.vacuum_dry_run(%s{arguments})", str(table))
    assert len({row["path"] for row in found}) == len(found)
    return {row["path"]: row["reason"] for row in found}


def summary(db, table, arguments=""):
    return rows(db, f"SELECT * FROM fabric.vacuum_summary(%s{arguments})", str(table))[0]


def warnings_of(db):
    heard = []
    db.add_notice_handler(lambda notice: heard.append(notice.message_primary))
    return heard


def test_each_kind_of_file_goes_by_its_own_rule(sales, folder):
    table = WrittenTable(folder)
    table.commit(20, add("a.parquet", **vector()), add("b.parquet"), add("rewritten.parquet"))
    table.put(VECTOR_PATH, 20)
    table.commit(15, change_file("_change_data/c.parquet"), remove("rewritten.parquet"))
    table.put("rewritten.parquet", 1)
    table.put("orphan.parquet", 8)
    table.put("in-flight.parquet", 6)
    aged = {"_change_data/c.parquet": "change_data", "orphan.parquet": "unreferenced"}
    assert doomed(sales, "t") == doomed(sales, folder) == aged

    table.commit(10, remove("a.parquet", **vector())).commit(6, remove("b.parquet"))
    assert doomed(sales, "t") == aged | {"a.parquet": "removed", VECTOR_PATH: "deletion_vector"}


def test_a_vector_file_stays_while_any_file_shares_it(db, folder):
    table = WrittenTable(folder).commit(20, add("a", **vector()), add("b", **vector()))
    table.put(VECTOR_PATH, 20)
    table.commit(10, remove("a", **vector()))
    assert list(doomed(db, folder)) == list(doomed(db, folder, ", mode => 'lite'")) == ["a"]


def test_every_name_on_a_path_can_hide_it(sales, folder):
    table = WrittenTable(folder, partition_columns=("_p",)).commit(20)
    shown = ["_p=1/a", "_delta_index/a", "x/_change_data/a", "x/a_", "metadata.txt"]
    for name in [*shown, "_p/a", "_q=1/a", "x/_SUCCESS", "x/.y/a", ".a.crc", "_delta_log/x"]:
        table.put(name, 20)
    assert sorted(doomed(sales, "t")) == sorted(doomed(sales, folder)) == sorted(shown)


@pytest.mark.parametrize(
    ("formats", "answer", "goes"),
    [
        ("", {"status": 200, "body": NEW_RUNTIME}, True),
        ("", {"status": 200, "body": OLD_RUNTIME}, False),
        ("", {"status": 403}, True),
        ("hudi,iceberg", {"status": 200, "body": NEW_RUNTIME}, False),
    ],
)
def test_the_metadata_folder_depends_on_the_runtime(sales, fabric, folder, formats, answer, goes):
    use_livy(sales)
    table = WrittenTable(folder, {"delta.universalFormat.enabledFormats": formats}).commit(20)
    table.put("metadata/v1.json", 20)
    fabric.inject(Fault("GET", "/spark/settings", **answer))
    assert bool(doomed(sales, "t")) == goes


def test_paths_count_however_the_log_writes_them(db, folder):
    table = WrittenTable(folder)
    for name in ("a", "b", "d/c", "d/e", "f", "p=a b%/g"):
        table.put(name, 20)
    spellings = [f"file://{folder}/a", "./b", "d//c", "x/../d/e", "s3://bucket/f", "p=a%20b%25/g"]
    table.commit(20, *(add("", path=path) for path in spellings))
    assert list(doomed(db, f"{folder.parent}//t/")) == ["f"]


@pytest.mark.parametrize(
    ("value", "hours"), [("interval 2 weeks", 336), ("1 DAY 12 hours", 36), (" 90 minutes ", 1.5)]
)
def test_the_tables_retention_is_the_default(db, folder, value, hours):
    overwritten(folder, {RETENTION: value})
    row = summary(db, folder)
    assert row["retention"].total_seconds() == hours * 3600
    assert abs(row["cutoff"].timestamp() * 1000 - days_ago(hours / 24)) < 60_000
    assert row["file_count"] == (0 if hours > 240 else 2)


@pytest.mark.parametrize(
    "properties",
    [{RETENTION: value} for value in ("1 month", "7", "-1 day", "", "1e3 days", "7 daysx")]
    + [{RETENTION.lower(): "30 days"}],
)
def test_an_unclear_retention_is_never_taken_for_the_default(db, folder, properties):
    overwritten(folder, properties)
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="is unclear"):
        doomed(db, folder)


def test_an_unknown_writer_feature_is_refused(db, folder):
    WrittenTable(folder, writer_features=("filesOfOurOwn",)).commit(20)
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="filesOfOurOwn"):
        doomed(db, folder)


def test_the_summary_gives_the_cost_in_time_travel(sales, folder):
    overwritten(folder)

    def cost(arguments=""):
        row = summary(sales, "t", arguments)
        return row["file_count"], row["size_bytes"], row["oldest_readable_version"]

    assert cost() == cost(", mode => 'lite'") == (1, 100, 1)
    assert cost(", '1 day'") == (2, 200, 2)
    (folder / "v1.parquet").unlink()
    assert cost() == cost(", mode => 'lite'") == (1, 100, 2)
    (folder / "v2.parquet").unlink()
    assert cost() == (0, 0, None)  # damaged: what is left may be the only copy


@pytest.mark.usefixtures("livy")
def test_lite_reads_the_log_alone_and_resumes(sales, fabric, folder):
    table = overwritten(folder)
    table.put("orphan", 20)
    (folder / "v0.parquet").unlink()
    fabric.inject(Fault("GET", "/spark/settings", status=200, body=NEW_RUNTIME, times=None))
    lite = ", '1 day', 'lite'"
    assert doomed(sales, "t", lite) == {"v0.parquet": "removed", "v1.parquet": "removed"}

    marker = json.dumps({"latestCommitVersionOutsideOfRetentionWindow": 1})
    table.put("_delta_log/_last_vacuum_info", 5, marker)
    assert list(doomed(sales, "t", lite)) == ["v1.parquet"]


@pytest.mark.usefixtures("livy")
def test_lite_shows_the_full_vacuum_that_would_replace_it(sales, fabric, folder):
    table = overwritten(folder)
    table.put("orphan", 20)
    heard = warnings_of(sales)
    fabric.inject(Fault("GET", "/spark/settings", status=200, body=OLD_RUNTIME))
    assert "orphan" in doomed(sales, "t", ", mode => 'lite'")
    assert "has no LITE" in heard.pop()

    table.checkpoint(3, add("v2.parquet")).clean_log()
    assert "orphan" in doomed(sales, folder, ", '1 day', 'lite'")
    assert "cleaned up" in heard.pop()


def test_lite_goes_by_in_commit_timestamps(db, folder):
    def stamp(age):
        return {"commitInfo": {"inCommitTimestamp": days_ago(age)}}

    table = WrittenTable(folder, {"delta.enableInCommitTimestamps": "true"})
    table.commit(0, stamp(20), add("a")).commit(
        0, stamp(10), remove("a", deletionTimestamp=days_ago(10))
    )
    assert list(doomed(db, folder, ", mode => 'lite'")) == ["a"]


def test_an_inventory_is_confirmed_against_storage(sales, lakehouse, folder):
    table = overwritten(folder)
    for name in ("x/_hidden", "unlisted", "twice", "undated", "p=1/relative"):
        table.put(name, 20)
    table.put("in-flight", 0)
    uri, old = lakehouse.table_uri("t"), days_ago(20)
    listed = [(f"{uri}/{name}", old) for name in ("v0.parquet", "v2.parquet", "x/_hidden", "gone")]
    listed += [
        (f"{uri}/in-flight", days_ago(0) // 1000),
        (f"{uri}/twice", days_ago(0)),
        (f"{uri}/twice", old),
        (f"{uri}/undated", None),
        (f"{uri}2/unlisted", old),
        ("p=1/relative", old),
        (None, old),
    ]
    sales.execute("CREATE TABLE i (modificationtime bigint, path text, isdir bool, length int)")
    sales.cursor().executemany("INSERT INTO i (path, modificationtime) VALUES (%s, %s)", listed)
    sales.execute(
        """CREATE VIEW "Dated" AS SELECT path AS "PATH", length, false AS "isDir",
           to_timestamp(modificationtime / 1000) AS "ModificationTime" FROM i"""
    )
    for name in ("i", '"Dated"'):
        assert set(doomed(sales, "t", f", inventory => '{name}'")) == {"v0.parquet", "p=1/relative"}
    for pattern in ("p=1/%%", f"{uri}/p=%%"):
        filtered = f", inventory => 'i', path_like => '{pattern}'"
        assert list(doomed(sales, "t", filtered)) == ["p=1/relative"]
        assert summary(sales, "t", filtered)["oldest_readable_version"] == 0


def test_an_inventory_of_somewhere_else_says_so(sales, folder):
    overwritten(folder)
    sales.execute(
        """CREATE VIEW i AS SELECT 'abfss://elsewhere/v0.parquet' AS path, 1 AS length,
           false AS isdir, 0 AS modificationtime"""
    )
    heard = warnings_of(sales)
    assert not doomed(sales, "t", ", inventory => 'i'")
    assert "lists no file of table" in heard.pop()


def test_previews_write_nothing(sales, fabric, folder):
    overwritten(folder)
    sales.execute("SET default_transaction_read_only = on")
    assert summary(sales, "t")["file_count"] == len(doomed(sales, "t")) == 1
    assert not fabric.livy.sessions


def test_many_files_in_any_spelling(db, folder):
    names = [f"p={n % 50} é/{n}.parquet" for n in range(6000)]
    table = WrittenTable(folder)
    for name in names:
        table.put(name, 20)
    table.commit(20, *(add("", path=name.replace(" ", "%20")) for name in names))
    table.commit(10, *(remove("", path=name.replace(" ", "%20")) for name in names[::2]))
    assert set(doomed(db, folder)) == set(names[::2])
    assert scalar(db, "SELECT blocked_by FROM fabric.vacuum_summary(%s)", str(folder)) is None


def test_a_damaged_vector_id_is_an_error(db, folder):
    WrittenTable(folder).commit(20, add("a", **vector(VECTOR_ID[:-1] + "~")))
    with pytest.raises(psycopg.errors.DataCorrupted, match="no valid UUID"):
        doomed(db, folder)


def test_a_view_of_the_released_summary_outlives_the_update(db, folder):
    overwritten(folder)
    db.execute("DROP EXTENSION pg_fabric; DROP SCHEMA fabric")
    db.execute("CREATE EXTENSION pg_fabric VERSION '0.1.0'")
    db.execute(f"CREATE VIEW gain AS SELECT * FROM fabric.vacuum_summary('{folder}')")
    before = rows(db, "SELECT file_count, blocked_by FROM gain")
    db.execute("ALTER EXTENSION pg_fabric UPDATE")
    assert rows(db, "SELECT file_count, blocked_by FROM gain") == before
    assert (before[0]["file_count"], summary(db, folder)["kept_bytes"]) == (1, 0)
