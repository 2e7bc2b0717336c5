"""A rewrite that changes the number of live rows has failed. The tests commit in Spark's place."""

import pytest

from support.cluster import rows, scalar
from support.delta_logs import add, remove, vector
from support.fleet import fleet, make_table, pass_time, sweep
from support.jobs import job_in_state
from support.vacuum_calls import accepted, blocked_by, queue
from support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("no_jvm")

FILES = [f"part-{number}.parquet" for number in range(8)]
ROWS = 8 * 5_000
INLINE = {"deletionVector": vector("v", 100)["deletionVector"] | {"storageType": "i"}}


@pytest.fixture
def log(lakehouse):
    return make_table(lakehouse, "t", len(FILES))


def rewrite(*added, removed=FILES):
    mark = {"commitInfo": {"operation": "OPTIMIZE", "userMetadata": "pg_fabric job 1"}}
    return [mark, *map(remove, removed), *added]


def while_running(fabric, log, *commits):
    """Have these commits made while the next statement runs."""

    def commit(_):
        fabric.livy.script.before_statement = lambda _: None
        for actions in commits:
            log.commit(len(list(log.folder.iterdir())), actions)

    fabric.livy.script.before_statement = commit


def open_alerts(db):
    return rows(db, "SELECT kind, message FROM fabric.alerts WHERE resolved_at IS NULL")


def test_lost_rows_fail_the_job_and_hold_the_version_before(fabric, sales, log):
    while_running(fabric, log, [add("other", rows=40)], rewrite(add("new", rows=ROWS - 40)))
    job = job_in_state(sales, queue(sales, "maybe_optimize('t', then_vacuum => true)"), "failed")
    assert job["outcome"] is None
    assert "lost 40 rows in version 2" in job["error"]
    assert "RESTORE the table TO VERSION AS OF 1" in job["error"]
    assert scalar(sales, "SELECT count(*) FROM fabric.jobs") == 1

    [hold] = rows(sales, "TABLE fabric.holds")
    assert (hold["version"], hold["needed_by"]) == (1, "undoing job 1")
    assert "undoing job 1" in blocked_by(sales, "'t', '0 hours'")
    [alert] = wait_for(lambda: open_alerts(sales), "the alert")
    assert alert == {"kind": "rows_changed", "message": job["error"] + "."}
    assert scalar(sales, "SELECT kind FROM fabric.table_findings('t') LIMIT 1") == "rows_changed"
    assert scalar(sales, "SELECT decision FROM fabric.maybe_optimize('t')") == "skipped"
    assert accepted(sales, "optimize('t')").startswith("requested")

    sales.execute("SELECT fabric.release_hold(%s)", [hold["hold_id"]])
    wait_for(lambda: not open_alerts(sales), "the alert to end")
    assert accepted(sales, "maybe_optimize('t')").startswith("2 small files")


def test_no_policy_rewrites_the_table_until_the_hold_is_released(fabric, sales, log):
    fragments = (add(f"new-{number}", 100_000, 5_000) for number in range(9))
    while_running(fabric, log, rewrite(*fragments))
    sales.execute("SELECT fabric.set_policy('sales.*.*', quiet_for => '0')")
    wait_for(lambda: rows(sales, "TABLE fabric.jobs"), "the job")
    assert "added 5,000 rows" in job_in_state(sales, 1, "failed")["error"]

    pass_time(sales, "3 days")
    sweep(sales)
    assert fleet(sales) == {"t": "damaged"}
    alerts = wait_for(lambda: open_alerts(sales), "the alert")
    assert [alert["kind"] for alert in alerts] == ["rows_changed"]
    assert scalar(sales, "SELECT count(*) FROM fabric.jobs") == 1

    sales.execute("SELECT fabric.release_hold(hold_id) FROM fabric.holds")
    sweep(sales)
    wait_for(lambda: scalar(sales, "SELECT count(*) FROM fabric.jobs") == 2, "another job")


def test_other_writers_commits_do_not_count(fabric, sales, log):
    before, after = [remove(FILES[0])], [add("other", rows=None)]
    ours = rewrite(add("new", rows=ROWS - 5_000), removed=FILES[1:])
    while_running(fabric, log, before, ours, after)
    job = job_in_state(sales, queue(sales, "optimize('t')"), "succeeded")
    assert (job["outcome"], job["detail"]) == ("improved", "rewrote 7 files into 1")


def test_each_of_a_jobs_commits_is_judged(fabric, sales, log):
    first = rewrite(add("a", rows=ROWS // 2), removed=FILES[:4])
    while_running(fabric, log, first, rewrite(add("b", rows=1), removed=FILES[4:]))
    job_in_state(sales, queue(sales, "optimize('t')"), "failed")
    assert scalar(sales, "SELECT version FROM fabric.holds") == 1


@pytest.mark.parametrize(
    ("source", "removal", "copy", "state", "text"),
    [
        (add("a", rows=500, **INLINE), remove("a", **INLINE), 400, "succeeded", "100 deleted"),
        (add("a", rows=500, **INLINE), remove("a"), 400, "failed", "added 400 rows"),
        (add("a", rows=None), remove("a"), 500, "succeeded", "could not be compared"),
        (add("a", rows=None), remove("a"), -7, "failed", "lost at least 7 rows"),
        (add("a", rows=None), remove(FILES[0]), -7, "failed", "lost 7 rows"),
    ],
)
def test_vectors_and_files_without_statistics(
    fabric, sales, log, source, removal, copy, state, text
):
    log.commit(1, [source])
    while_running(fabric, log, rewrite(removal, add("new", rows=ROWS + copy)))
    job = job_in_state(sales, queue(sales, "optimize('t')"), state)
    assert text in (job["error"] or job["detail"])
