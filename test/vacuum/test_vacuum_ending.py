"""How a vacuum's end is judged. Spark does not run: the tests delete files in its place."""

import shutil

import pytest

from emulator.faults import Fault
from support.cluster import rows
from support.jobs import job_in_state
from support.vacuum_calls import queue
from support.waiting import wait_for
from support.written_tables import WrittenTable, add, change_file, days_ago, remove, vector

pytestmark = pytest.mark.usefixtures("livy")

OLD = [f"old{number}" for number in range(10)]
RESTORE = {"commitInfo": {"operation": "RESTORE"}}


@pytest.fixture(autouse=True)
def script(fabric, no_jvm):
    fabric.livy.script.hold_statements = True
    return fabric.livy.script


@pytest.fixture
def table(lakehouse):
    table = WrittenTable(lakehouse.table_folder("t")).commit(20, *map(add, OLD))
    return table.commit(15, *map(remove, OLD), add("live"))


def running(db, call="vacuum('t')"):
    return job_in_state(db, queue(db, call), "running")["job_id"]


def delete(table, *names):
    for name in names:
        (table.folder / name).unlink()


def alerts(db):
    query = "SELECT kind, message FROM fabric.alerts WHERE resolved_at IS NULL"
    return {row["kind"]: row["message"] for row in rows(db, query)}


def alert(db, kind):
    return wait_for(lambda: alerts(db).get(kind), f"the alert {kind}")


def resolved(db, kind):
    wait_for(lambda: kind not in alerts(db), f"the alert {kind} to be resolved")


def revive(table, *names):
    """A commit that adds files again, and writes none. It does not say RESTORE."""
    table.commit(0, *(add("", path=name.replace("o", "%6F")) for name in names))


def test_a_vacuum_that_harms_nobody_succeeds(sales, table, script):
    job = running(sales)
    delete(table, *OLD)
    table.commit(0, add("new"))
    script.hold_statements = False
    assert job_in_state(sales, job, "succeeded")["outcome"] == "improved"
    assert not rows(sales, "TABLE fabric_private.file_check")


@pytest.mark.parametrize("ending", ["succeeded", "failed", "cancelled", "lost"])
def test_a_needed_file_that_went_fails_the_job(sales, fabric, table, script, ending):
    def fail(statement):
        raise RuntimeError("out of memory")

    job = running(sales)
    delete(table, *OLD)
    revive(table, "old1", "old2")
    if ending == "cancelled":
        sales.execute("SELECT fabric.cancel(%s)", [job])
    elif ending == "lost":
        fabric.livy.sessions[0].end()
    else:
        script.before_statement = fail if ending == "failed" else None
        script.hold_statements = False

    ended = job_in_state(sales, job, "failed")
    assert ended["outcome"] is None
    for text in (ended["error"], alert(sales, "files_lost")):
        assert all(part in text for part in ("2 files", '"old1"', '"old2"', "soft delete"))
    assert ("out of memory" in ended["error"]) == (ending == "failed")


@pytest.mark.parametrize("cure", ["undelete", "remove", "drop"])
def test_the_alert_lasts_until_the_files_are_back_or_needless(sales, fabric, table, cure):
    sales.execute("ALTER SERVER sales OPTIONS (SET engine 'maintenance_job')")
    fabric.scheduler.script.hold_queue = True
    job = running(sales)
    delete(table, *OLD)
    revive(table, "old1", "old2")
    fabric.scheduler.instances[-1].finish("Completed")
    job_in_state(sales, job, "failed")
    alert(sales, "files_lost")

    table.put("old1", 20)
    wait_for(lambda: "lacks 1 file" in alerts(sales)["files_lost"])
    if cure == "undelete":
        table.put("old2", 20)
    elif cure == "remove":
        table.commit(0, remove("old2"))
    else:
        shutil.rmtree(table.folder)
    resolved(sales, "files_lost")


def test_a_restore_stops_the_vacuum(sales, table):
    job = running(sales)
    table.commit(0, RESTORE, add("young", modificationTime=days_ago(1)))
    table.commit(0, remove("live"), add("live"))
    seen = "SELECT FROM fabric_private.job WHERE before ->> 'seen' = '3'"
    wait_for(lambda: rows(sales, seen), "the vacuum to go on")
    table.commit(0, *map(add, OLD), RESTORE)
    assert "version 4 restored old files" in job_in_state(sales, job, "cancelled")["detail"]


def test_the_check_covers_holds_with_their_vectors_and_feed(sales, lakehouse, table, script):
    absolute = vector(f"{lakehouse.table_uri('t')}/absolute.bin", "p")
    table.commit(3, remove("live"), add("a", **vector("0" * 20)), add("b", **absolute))
    table.commit(2, remove("a", **vector("0" * 20)), change_file("_change_data/c"))
    vectors = ["absolute.bin", "deletion_vector_00000000-0000-0000-0000-000000000000.bin"]
    for name in vectors:
        table.put(name, 3)
    sales.execute("SELECT fabric.add_hold('t', 'audit', 2)")
    job = running(sales)
    delete(table, *OLD, "live", "a", "_change_data/c", *vectors)
    script.hold_statements = False

    error = job_in_state(sales, job, "failed")["error"]
    assert all(part in error for part in ("4 files", '"a"', "_change_data/c", *vectors))
    sales.execute("SELECT fabric.release_hold('t', 'audit')")
    wait_for(lambda: "lacks 1 file" in alert(sales, "files_lost"))


def test_the_check_covers_holds_on_clones(sales, lakehouse, table, script):
    source = lakehouse.table_uri("t")
    clone = WrittenTable(lakehouse.table_folder("c")).commit(9, add("", path=f"{source}/live"))
    sales.execute("SELECT fabric.add_hold('c', 'audit')")
    job = running(sales)
    clone.commit(0, RESTORE, add("", path=f"{source}/old3"))
    delete(table, *OLD)
    script.hold_statements = False
    error = job_in_state(sales, job, "failed")["error"]
    assert '1 file that the latest version or a hold needs: "old3"' in error


def test_a_check_that_cannot_be_made_is_made_later(sales, fabric, lakehouse, table, script):
    job = running(sales)
    delete(table, *OLD, "live")
    root = f"{lakehouse.id}/Tables/dbo/t"
    refusal = Fault(
        "GET", "", lambda request: request.query.get("directory") == root, status=403, times=None
    )
    fabric.inject(refusal)
    script.hold_statements = False
    assert job_in_state(sales, job, "succeeded")["outcome"] == "unverified"
    assert "access was refused" in alert(sales, "vacuum_unverified")

    refusal.times = 0
    assert '"live"' in alert(sales, "files_lost")
    resolved(sales, "vacuum_unverified")


def test_a_vacuum_that_is_to_be_tried_again_is_checked_too(sales, table, script):
    def conflict(statement):
        raise RuntimeError("[DELTA_CONCURRENT_WRITE]")

    job = running(sales)
    delete(table, "live")
    script.before_statement, script.hold_statements = conflict, False
    job_in_state(sales, job, "queued")
    assert '"live"' in alert(sales, "files_lost")


@pytest.mark.parametrize(("ending", "cause"), [("lost", "session ended"), ("ok", "left 5 files")])
def test_a_vacuum_that_stops_halfway_fails(sales, fabric, table, script, ending, cause):
    job = running(sales)
    delete(table, *OLD[:5])
    if ending == "lost":
        fabric.livy.sessions[0].end()
    else:
        script.hold_statements = False
    ended = job_in_state(sales, job, "failed")
    assert cause in ended["error"]
    assert (ended["outcome"], ended["detail"]) == (None, "deleted 5 files (500 bytes)")


@pytest.mark.parametrize(("mode", "state"), [("full", "succeeded"), ("lite", "failed")])
def test_a_lost_vacuum_succeeds_only_if_storage_shows_it_done(sales, fabric, table, mode, state):
    job = running(sales, f"vacuum('t', mode => '{mode}')")
    delete(table, *OLD)
    fabric.livy.sessions[0].end()
    assert job_in_state(sales, job, state)["detail"].startswith("deleted 10 files")


@pytest.mark.parametrize("checkpointed", [None, 0, 1])
def test_a_checkpoint_that_was_not_written_fails(sales, lakehouse, script, checkpointed):
    table = WrittenTable(lakehouse.table_folder("t"))
    for version in (0, 1):
        table.commit(1)
        if version == checkpointed:
            table.checkpoint(1)
    script.hold_statements = False
    job = queue(sales, "write_checkpoint('t')")
    if checkpointed == 1:
        assert job_in_state(sales, job, "succeeded")["outcome"] == "no_effect"
    else:
        assert "wrote no checkpoint of version 1" in job_in_state(sales, job, "failed")["error"]
