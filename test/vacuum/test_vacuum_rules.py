"""What refuses a vacuum by Spark, and what does not. No test here starts Spark."""

import re
import shutil
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from support.cluster import rows, scalar
from support.jobs import job_in_state
from support.servers import create_server
from support.vacuum_calls import accepted, blocked_by, queue, refusal
from support.waiting import wait_for
from support.written_tables import (
    RETENTION,
    WrittenTable,
    add,
    change_file,
    days_ago,
    overwritten,
    remove,
    vector,
)

pytestmark = pytest.mark.usefixtures("livy")

FORCED = "'t', '0 hours', force => true"


@pytest.fixture(autouse=True)
def no_spark(fabric):
    fabric.livy.script.hold_start = True


def test_a_longer_retain_is_refused_even_with_force(sales, table):
    assert "keeps only 7 days" in refusal(sales, "vacuum('t', '30 days', force => true)")
    assert (
        accepted(sales, "vacuum('t', '7 days')") == "1 file (100 bytes) past a retention of 7 days"
    )


def test_a_short_retention_needs_force_and_an_admin(table, member):
    maintainer, admin = member("fabric_maintainer"), member("fabric_admin", "admin")
    assert "without force" in refusal(admin, "vacuum('t', '167 hours')")
    assert "without the role fabric_admin" in refusal(maintainer, f"vacuum({FORCED})")
    assert "2 files" in accepted(admin, f"vacuum({FORCED})")
    assert "1 file" in accepted(maintainer)


def test_a_tables_own_short_retention_needs_force_too(sales, folder):
    overwritten(folder, {RETENTION: "interval 1 day"})
    assert "safe minimum of 7 days" in refusal(sales, "vacuum('t')")
    assert "2 files" in accepted(sales, "vacuum('t', force => true)")


def test_a_reader_previews_but_spends_no_compute(table, member):
    reader = member("fabric_reader")
    assert scalar(reader, "SELECT file_count FROM fabric.vacuum_summary('t', '0 hours')") == 2
    assert "fabric_maintainer" in refusal(reader, "vacuum_dry_run('t', engine => 'spark')")
    for call in ("vacuum('t')", "add_hold('t', 'x')", "set_retention('t', '30 days')"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            reader.execute(f"SELECT * FROM fabric.{call}")


def test_a_shortcut_is_refused(sales, lakehouse):
    bronze = lakehouse.workspace.add_lakehouse("Bronze")
    overwritten(bronze.table_folder("source"))
    lakehouse.add_shortcut("Tables/dbo/t", bronze, "Tables/dbo/source")
    for call in ("vacuum('t')", "add_hold('t', 'x')", "set_retention('t', '30 days')"):
        assert "shortcut" in refusal(sales, call)
    assert "shortcut" in blocked_by(sales)


def raised_retention(folder):
    """A file of 40 days ago was removed 10 days ago, and a checkpoint has forgotten that."""
    table = WrittenTable(folder).commit(40, add("old")).commit(10, remove("old"), add("new"))
    return table.commit(1).checkpoint(1, add("new")).set_property(0, RETENTION, "interval 30 days")


def test_a_raised_retention_refuses_until_the_forgotten_files_have_aged(sales, folder):
    raised_retention(folder)
    message = refusal(sales, "vacuum('t', force => true)")
    allowed = datetime.fromisoformat(re.search("not allowed until (.*)", message)[1])
    assert abs(allowed - datetime.now(UTC) - timedelta(days=20)) < timedelta(minutes=5)
    assert blocked_by(sales) in message


def test_a_raised_retention_is_no_blocker_while_the_tombstones_last(sales, folder):
    table = WrittenTable(folder).commit(40, add("old")).commit(10, remove("old"), add("new"))
    table.set_property(0, RETENTION, "interval 30 days")
    assert "0 files" in accepted(sales)


@pytest.mark.parametrize(("age", "is_safe"), [(None, False), (30, False), (6.01, True)])
def test_a_tombstone_may_not_be_much_older_than_its_commit(sales, folder, age, is_safe):
    stamp = age and days_ago(age)
    WrittenTable(folder).commit(40, add("a")).commit(6, remove("a", deletionTimestamp=stamp))
    assert (blocked_by(sales) is None) == is_safe


def test_a_live_file_that_spark_would_not_recognise_refuses(sales, folder):
    table = WrittenTable(folder).commit(20, add("", path="p=caf%C3%A9/a"))
    table.put("p=café/a", 20)
    assert "escapes the path" in refusal(sales, "vacuum('t')")


@pytest.mark.parametrize("by", ["another name", "absolute vector"])
def test_absolute_paths_that_spark_would_not_protect_refuse(sales, lakehouse, folder, by):
    alias = "abfss://Analytics@onelake.dfs.fabric.microsoft.com/Sales.Lakehouse/Tables/dbo/t"
    table = WrittenTable(folder)
    table.put("needed", 20)
    if by == "another name":
        table.commit(20, add("", path=f"{alias}/needed"))
    else:
        table.commit(20, add("a", **vector(f"{lakehouse.table_uri('t')}/needed", "p")))
    assert "absolute path" in refusal(sales, "vacuum('t')")


@pytest.mark.parametrize("path", ["../u/a.parquet", f"_delta_log/{0:020}.json"])
def test_lite_may_not_reach_beyond_the_data(sales, folder, path):
    WrittenTable(folder).commit(20).commit(10, remove(path))
    assert "not among the table's data" in refusal(sales, "vacuum('t', mode => 'lite')")
    assert accepted(sales)


def test_a_hold_covers_its_version_and_later_ones(sales, table):
    hold = scalar(sales, "SELECT fabric.add_hold('t', 'Direct Lake', 1)")
    assert scalar(sales, "SELECT fabric.add_hold('t', 'Direct Lake', 1)") == hold
    assert "1 file" in accepted(sales)
    assert '"Direct Lake" on version 1 needs 1 file' in refusal(sales, f"vacuum({FORCED})")
    assert "Direct Lake" in blocked_by(sales, "'t', '0 hours', 'lite'")

    sales.execute("SELECT fabric.release_hold(%s)", [hold])
    assert accepted(sales, f"vacuum({FORCED})")


def test_a_hold_by_time_takes_the_version_of_that_time(sales, table):
    sales.execute("SELECT fabric.add_hold('t', 'audit', as_of => now() - interval '15 days')")
    sales.execute("SELECT fabric.add_hold('t', 'stream')")
    held = rows(sales, "SELECT needed_by, version FROM fabric.holds ORDER BY hold_id")
    assert held == [{"needed_by": "audit", "version": 0}, {"needed_by": "stream", "version": 2}]
    assert "audit" in refusal(sales, "vacuum('t')")
    assert scalar(sales, "SELECT fabric.release_hold('T', 'audit')") == 1
    assert accepted(sales)


def test_a_hold_allows_for_the_jobs_deadline(sales, folder):
    WrittenTable(folder).commit(20, add("a")).commit(6.9, remove("a"))
    sales.execute("SELECT fabric.add_hold('t', 'x', 0)")
    assert scalar(sales, "SELECT file_count FROM fabric.vacuum_summary('t')") == 0
    assert "hold" in refusal(sales, "vacuum('t')")
    sales.execute("ALTER SERVER sales OPTIONS (ADD job_timeout '1h')")
    assert accepted(sales)


@pytest.mark.parametrize(
    ("has_feed", "changes", "is_held"),
    [("true", [change_file("_change_data/c")], True), ("true", [], True), ("false", [], False)],
)
def test_a_hold_covers_the_changes_of_its_version(sales, folder, has_feed, changes, is_held):
    table = WrittenTable(folder, {"delta.enableChangeDataFeed": has_feed}).commit(20, add("a"))
    table.commit(15, remove("a"), add("b"), *changes).commit(12, add("c"))
    sales.execute("SELECT fabric.add_hold('t', 'later', 2)")
    assert blocked_by(sales) is None
    sales.execute("SELECT fabric.add_hold('t', 'feed', 1)")
    assert (blocked_by(sales) is not None) == is_held


def test_a_hold_covers_vectors(sales, folder):
    first, second = vector("0" * 20), vector("0" * 19 + "1")
    table = WrittenTable(folder).commit(20, add("a", **first))
    table.commit(10, remove("a", **first), add("a", **second))
    for ending in "01":
        table.put(f"deletion_vector_00000000-0000-0000-0000-00000000000{ending}.bin", 20)
    sales.execute("SELECT fabric.add_hold('t', 'x', 0)")
    assert "needs 1 file" in refusal(sales, "vacuum('t')")


def test_a_hold_that_cannot_be_evaluated_blocks(sales, table, folder):
    sales.execute("SELECT fabric.add_hold('t', 'x', 1)")
    table.checkpoint(3, add("v2.parquet"), remove("v1.parquet", deletionTimestamp=days_ago(3)))
    table.clean_log()
    assert "no longer in the log" in refusal(sales, "vacuum('t')")
    shutil.rmtree(folder)
    overwritten(folder)
    assert "has been replaced" in refusal(sales, "vacuum('t')")


def test_an_unreadable_version_cannot_be_held(sales, table, folder):
    (folder / "v0.parquet").unlink()
    assert "no longer readable" in refusal(sales, "add_hold('t', 'x', 0)")
    assert "the latest is 2" in refusal(sales, "add_hold('t', 'x', 3)")
    assert "negative" in refusal(sales, "add_hold('t', 'x', -1)")
    assert "no version as old" in refusal(sales, "add_hold('t', 'x', as_of => '-infinity')")
    assert "future" in refusal(sales, "add_hold('t', 'x', as_of => 'infinity')")
    assert "not both" in refusal(sales, "add_hold('t', 'x', 1, now())")
    assert scalar(sales, "SELECT count(*) FROM fabric.holds") == 0


def test_a_hold_warns_of_log_cleanup(sales, folder):
    overwritten(folder, {"delta.logRetentionDuration": "interval 25 days"})
    heard = []
    sales.add_notice_handler(lambda notice: heard.append(notice.message_primary))
    sales.execute("SELECT fabric.add_hold('t', 'x', 1)")
    [hold] = rows(sales, "SELECT log_expires_at - now() AS rest, * FROM fabric.holds")
    assert abs(hold["rest"] - timedelta(days=5)) < timedelta(minutes=5)
    assert hold["log_expires_soon"]
    assert "log cleanup" in heard.pop()


def test_a_hold_binds_every_server_but_shows_only_on_its_own(
    sales, fabric, lakehouse, table, member
):
    create_server(sales, fabric, lakehouse, "other")
    hold = scalar(sales, "SELECT fabric.add_hold('other.dbo.t', 'x', 0)")
    maintainer = member("fabric_maintainer")
    assert "hold" in refusal(maintainer, "vacuum('t')")
    assert scalar(maintainer, "SELECT count(*) FROM fabric.holds") == 0
    assert "permission denied" in refusal(maintainer, f"release_hold({hold})")


def test_only_its_owner_or_an_admin_releases_a_hold(table, member):
    owner, other = member("fabric_maintainer"), member("fabric_maintainer", "other")
    for releaser in (owner, member("fabric_admin", "admin")):
        hold = scalar(owner, "SELECT fabric.add_hold('t', 'x')")
        assert "belongs to role" in refusal(other, f"release_hold({hold})")
        assert "belongs to role" in refusal(other, "release_hold('t', 'x')")
        releaser.execute("SELECT fabric.release_hold(%s)", [hold])
        assert "does not exist" in refusal(releaser, f"release_hold({hold})")


def test_a_hold_added_after_queueing_stops_the_job(sales, fabric, table):
    with sales.transaction():
        job = scalar(sales, "SELECT job_id FROM fabric.vacuum('t')")
        sales.execute("SELECT fabric.add_hold('t', 'late', 0)")
    error = wait_for(lambda: scalar(sales, "SELECT error FROM fabric.jobs WHERE job_id = %s", job))
    assert '"late"' in error
    assert "release_hold" in error
    assert not fabric.livy.sessions


@pytest.mark.parametrize("old_name", ["gone", "another table", "shortcut"])
def test_a_hold_follows_a_renamed_table_but_not_a_copy(sales, lakehouse, folder, table, old_name):
    hold = scalar(sales, "SELECT fabric.add_hold('t', 'audit', 0)")
    shutil.copytree(folder, lakehouse.table_folder("u"), dirs_exist_ok=True)
    assert accepted(sales, "vacuum('u')")
    shutil.rmtree(folder)
    if old_name == "another table":
        overwritten(folder)
    elif old_name == "shortcut":
        lakehouse.add_shortcut("Tables/dbo/t", lakehouse, "Tables/dbo/u")
    assert '"audit" on version 0 needs 1 file' in refusal(sales, "vacuum('u')")
    sales.execute("SELECT fabric.release_hold(%s)", [hold])
    assert accepted(sales, "vacuum('u')")


@pytest.mark.parametrize(
    ("call", "held", "interval", "is_safe"),
    [
        ("write_checkpoint('t')", 0, 10, False),
        ("write_checkpoint('t')", 1, 10, True),
        ("vacuum('t')", 1, 3, False),
        ("vacuum('t')", 1, 4, True),
        ("set_retention('t', '35 days')", 1, 2, False),
        ("set_retention('t', '60 days')", 1, 2, True),
    ],
)
def test_no_job_sets_off_the_cleanup_of_a_held_log(
    sales, fabric, folder, call, held, interval, is_safe
):
    table = WrittenTable(folder, {"delta.checkpointInterval": str(interval)})
    table.commit(40, add("a")).commit(1, add("b"))
    sales.execute("SELECT fabric.add_hold('t', 'audit', %s)", [held])
    job = queue(sales, call)
    if is_safe:
        wait_for(lambda: fabric.livy.sessions)
    else:
        assert "clean up the log of version" in job_in_state(sales, job, "failed")["error"]
        assert not fabric.livy.sessions


def test_no_job_sets_off_the_cleanup_of_a_renamed_tables_log(sales, folder):
    WrittenTable(folder).commit(40, add("a")).commit(1, add("b"))
    sales.execute("SELECT fabric.add_hold('t', 'audit', 0)")
    folder.rename(folder.with_name("u"))
    job = queue(sales, "write_checkpoint('u')")
    assert "clean up the log of version" in job_in_state(sales, job, "failed")["error"]


def test_a_property_in_another_letter_case_is_not_sparks(sales, folder):
    table = WrittenTable(folder, {"delta.CHECKPOINTINTERVAL": "1000"}).commit(40, add("a"))
    for _ in range(9):
        table.commit(1)
    sales.execute("SELECT fabric.add_hold('t', 'audit', 0)")
    job = queue(sales, "vacuum('t')")
    assert "clean up the log of version" in job_in_state(sales, job, "failed")["error"]


def test_a_vacuum_does_not_overtake_a_raise_of_the_retention(sales, table):
    with sales.transaction():
        job = queue(sales, "vacuum('t')")
        queue(sales, "set_retention('t', '30 days')")
    assert "to 30 days, is in state queued" in job_in_state(sales, job, "failed")["error"]


def test_a_vacuum_does_not_follow_a_raise_that_failed(sales, fabric, table, member):
    sales.execute("SELECT fabric.pause()")
    leaver = member("fabric_maintainer")
    queue(leaver, "set_retention('t', '30 days')")
    job = queue(sales, "vacuum('t')")
    sales.execute(f"REVOKE fabric_maintainer FROM {leaver.info.user}")
    sales.execute("SELECT fabric.resume()")
    assert "to 30 days, is in state failed" in job_in_state(sales, job, "failed")["error"]
    assert not fabric.livy.sessions

    queue(sales, "vacuum('t')")
    wait_for(lambda: fabric.livy.sessions)


def test_holds_survive_a_dump(sales, table, cluster, database):
    sales.execute("SELECT fabric.add_hold('t', 'survivor', 0)")
    assert "survivor" in cluster.run("pg_dump", database)


def test_other_engines_take_no_retain_and_no_held_table(sales, table):
    sales.execute("ALTER SERVER sales OPTIONS (SET engine 'maintenance_job')")
    assert "with retain" in refusal(sales, "vacuum('t', '7 days')")
    assert accepted(sales)
    sales.execute("SELECT fabric.add_hold('t', 'x')")
    assert "while it has holds" in refusal(sales, "vacuum('t')")


@pytest.mark.parametrize("status", ["Failed", "Cancelled"])
def test_a_vacuum_that_stops_halfway_records_what_went(sales, fabric, table, folder, status):
    sales.execute("ALTER SERVER sales OPTIONS (SET engine 'maintenance_job')")
    fabric.scheduler.script.hold_queue = True
    job_id = job_in_state(sales, queue(sales, "vacuum('t')"), "running")["job_id"]
    (folder / "v0.parquet").unlink()
    fabric.scheduler.instances[-1].finish(status, "the driver was lost")

    job = job_in_state(sales, job_id, status.lower())
    assert ("the driver was lost" if status == "Failed" else "cancelled") in job["error"]
    assert (job["outcome"], job["detail"]) == (None, "deleted 1 file (100 bytes)")
    assert job["bytes_before"] - job["bytes_after"] == 100


def test_a_table_inside_the_table_refuses(sales, folder, table):
    overwritten(folder / "_backup")
    assert accepted(sales)
    overwritten(folder / "backup")
    assert '"backup/_delta_log"' in refusal(sales, "vacuum('t')")


def test_set_retention_keeps_the_log_as_long_and_lowers_only_by_force(sales, table, member):
    assert accepted(sales, "set_retention('t', '36 hours', true)").endswith("interval 36 hours")
    assert "logRetention" not in accepted(sales, "set_retention('t', '30 days')")
    assert "logRetentionDuration = interval 60 days" in accepted(
        sales, "set_retention('t', '60 days')"
    )
    assert "from 7 days to 3 days" in refusal(sales, "set_retention('t', '3 days')")
    assert "fabric_admin" in refusal(
        member("fabric_maintainer"), "set_retention('t', '3 days', true)"
    )
    assert "whole number of hours" in refusal(sales, "set_retention('t', '168')")
