"""A rewrite that changes the number of live rows has failed. The tests commit in Spark's place."""

import pytest

from emulator.faults import Fault
from support.cluster import rows, scalar
from support.delta_logs import add, remove, vector
from support.fleet import fleet, make_table, pass_time, sweep
from support.jobs import job_in_state, sessions_closed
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


def while_running(fabric, log, *commits, then=lambda: None):
    """Have these commits made while the next statement runs. It fails if `then` raises."""

    def commit(_):
        fabric.livy.script.before_statement = lambda _: None
        for actions in commits:
            log.commit(len(list(log.folder.iterdir())), actions)
        then()

    fabric.livy.script.before_statement = commit


def open_alerts(db):
    return rows(db, "SELECT kind, message FROM fabric.alerts WHERE resolved_at IS NULL")


@pytest.mark.usefixtures("livy")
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


def spark_error(message):
    def fail():
        raise RuntimeError(message)

    return fail


@pytest.mark.parametrize("message", ["the driver died", "[DELTA_CONCURRENT_APPEND] a conflict"])
def test_rows_are_counted_although_spark_reports_a_failure(fabric, sales, log, message):
    while_running(fabric, log, rewrite(add("new", rows=ROWS - 40)), then=spark_error(message))
    error = job_in_state(sales, queue(sales, "optimize('t')"), "failed")["error"]
    assert "lost 40 rows in version 1" in error
    assert message in error
    assert scalar(sales, "SELECT version FROM fabric.holds") == 0


def test_failure_after_a_sound_commit_shows_that_commit(fabric, sales, log):
    while_running(fabric, log, rewrite(add("new", rows=ROWS)), then=spark_error("it died"))
    job = job_in_state(sales, queue(sales, "maybe_optimize('t', then_vacuum => true)"), "failed")
    assert (job["detail"], job["files_after"]) == ("rewrote 8 files into 1", 1)
    assert "it died" in job["error"]
    assert scalar(sales, "SELECT count(*) FROM fabric.jobs") == 1
    assert rows(sales, "TABLE fabric.holds") == []


@pytest.mark.parametrize("ending", ["succeeds", "fails", "is cancelled"])
def test_verification_is_tried_again_after_a_passing_error(fabric, sales, log, ending):
    sales.execute("ALTER SERVER sales OPTIONS (ADD retry_timeout '1ms')")
    fabric.livy.script.hold_statements = True
    job_id = queue(sales, "optimize('t')")
    job_in_state(sales, job_id, "running")

    log.commit(1, rewrite(add("new", rows=ROWS - 40)))
    outage = fabric.inject(Fault("GET", "_delta_log", status=503, times=None))
    if ending == "fails":
        while_running(fabric, log, then=spark_error("it died"))
    if ending == "is cancelled":
        sales.execute("SELECT fabric.cancel(%s)", [job_id])
    else:
        fabric.livy.script.hold_statements = False

    # Spark is not paid for while the job waits.
    sessions_closed(fabric)
    wait_for(lambda: scalar(sales, "SELECT retry_count >= 2 FROM fabric_private.job"))
    outage.times = 0
    error = job_in_state(sales, job_id, "failed")["error"]
    assert "lost 40 rows in version 1" in error
    assert ("it died" in error) == (ending == "fails")


def test_verification_is_given_up_after_the_job_timeout(fabric, sales, log):
    sales.execute("ALTER SERVER sales OPTIONS (ADD retry_timeout '1ms')")
    outage = Fault("GET", "_delta_log", status=503, times=None)
    while_running(fabric, log, then=lambda: fabric.inject(outage))
    job_id = queue(sales, "optimize('t')")
    wait_for(lambda: scalar(sales, "SELECT has_yielded FROM fabric_private.job"))

    sales.execute("UPDATE fabric_private.job SET time_limit = '1 ms', retry_count = 5")
    job = job_in_state(sales, job_id, "succeeded")
    assert job["outcome"] == "unverified"
    assert "503" in job["detail"]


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
