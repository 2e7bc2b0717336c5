"""A removal is dated before its commit, and yet no file may go before the window has left it."""

import re
import time

import pytest

from emulator.faults import Fault
from support.ageing import DAY_MS
from support.cluster import scalar
from support.engines import create_engine_server, import_notebooks
from support.jobs import job, job_in_state
from support.vacuum_calls import accepted, blocked_by, queue, refusal
from support.vacuum_histories import HAS_LITE
from support.waiting import wait_for
from support.written_tables import RETENTION, WrittenTable, add, change_file, days_ago, remove

MINUTE, HOUR = 60, 3600


def age_to_leave_in(seconds):
    """The age in days of what leaves a window of seven days after so many seconds."""
    return 7 - seconds * 1000 / DAY_MS


def lagging_table(folder, *unsafe_periods):
    """A file `orphan` is long due. File N falls due, and is last needed, after so many seconds."""
    table = WrittenTable(folder).commit(40, *(add(str(n)) for n in range(len(unsafe_periods))))
    table.put("orphan", 20)
    for number, (due, needed) in enumerate(unsafe_periods):
        dated = days_ago(age_to_leave_in(due))
        table.commit(age_to_leave_in(needed), remove(str(number), deletionTimestamp=dated))
    return table


@pytest.fixture
def folder(lakehouse):
    return lakehouse.table_folder("t")


@pytest.fixture
def engine():
    return "livy"


@pytest.fixture
def sales(fabric, lakehouse, db, engine):
    import_notebooks(fabric, lakehouse)
    create_engine_server(db, fabric, lakehouse, engine)
    return db


on_maintenance_job = pytest.mark.parametrize("engine", ["maintenance_job"])


@pytest.mark.skipif(not HAS_LITE, reason="this runtime has no LITE")
def test_lite_goes_by_commits_and_so_need_not_wait(sales, folder):
    table = WrittenTable(folder).commit(40, add("old"), add("a")).commit(20, remove("old"))
    table.commit(age_to_leave_in(9 * MINUTE), remove("a", deletionTimestamp=days_ago(8)))
    job_in_state(sales, queue(sales, "vacuum('t', mode => 'lite')"), "succeeded")
    assert (table.has("old"), table.has("a")) == (False, True)
    assert "latestCommitVersion" in (folder / "_delta_log/_last_vacuum_info").read_text()


@pytest.mark.parametrize("engine", ["livy", "notebook"])
def test_spark_takes_no_file_before_its_commit_has_left_the_window(sales, folder):
    """File 0 is due but needed. The others fall due while a warm Spark waits for that one."""
    needed = {"0": 15, "1": 25, "_change_data/c": 26}
    began = time.time()
    table = lagging_table(folder, (-MINUTE, needed["0"]), (14, needed["1"]))
    table.put("_change_data/c", age_to_leave_in(14))
    table.commit(age_to_leave_in(needed["_change_data/c"]), change_file("_change_data/c"))
    table.put("p=a b/c%20é", 20)
    table.put("p=a b/c é", 0)
    (folder / "p=empty").mkdir()
    job_id = queue(sales, "vacuum('t')")

    def ended():
        for name, seconds in needed.items():
            # OneLake gives a commit's time in whole seconds.
            assert table.has(name) or time.time() > began + seconds - 1, name
        return job(sales, job_id)["finished_at"]

    wait_for(ended, "the job", timeout=300)
    assert job(sales, job_id)["state"] == "succeeded"
    assert not any(map(table.has, ["0", "orphan", "p=a b/c%20é", "p=empty"]))
    assert table.has("p=a b/c é")


def test_a_long_wait_is_spent_in_the_queue_and_not_in_spark(fabric, sales, folder):
    lagging_table(folder, (-HOUR, HOUR))
    job_id = queue(sales, "vacuum('t')")
    wait_for(lambda: "leave the retention window" in (job(sales, job_id)["detail"] or ""))
    assert job(sales, job_id)["state"] == "queued"
    assert not fabric.livy.sessions


@pytest.mark.parametrize("engine", ["livy", "notebook"])
def test_spark_that_starts_late_does_not_sit_out_a_long_lag(fabric, sales, folder):
    def let_the_lag_begin(statement):
        statement.code = re.sub(r"(unsafe_periods\W+)\d+", r"\g<1>1", statement.code)

    fabric.livy.script.before_statement = let_the_lag_begin
    table = lagging_table(folder, (HOUR, 4 * HOUR))
    failed = job_in_state(sales, queue(sales, "vacuum('t')"), "failed")
    assert "started too long after the check" in failed["error"]
    assert table.has("orphan")


def test_a_wait_that_no_job_can_afford_refuses(sales, folder):
    lagging_table(folder, (-HOUR, 5 * HOUR))
    assert "not allowed until" in refusal(sales, "vacuum('t')")


@pytest.mark.parametrize("engine", ["livy", "notebook", "maintenance_job"])
@pytest.mark.parametrize(("every", "lag"), [(24 * HOUR, 3 * HOUR), (20 * MINUTE, 19 * MINUTE)])
def test_a_slow_writer_is_no_blocker(sales, folder, every, lag):
    starts = range(every // 6, 3 * 24 * HOUR, every)
    lagging_table(folder, *((start, start + lag) for start in starts))
    assert blocked_by(sales) is None


def test_a_busy_tables_unsafe_periods_make_a_short_statement(fabric, sales, folder, no_jvm):
    lagging_table(folder, *((start, start + 10) for start in range(0, 6 * HOUR, 40)))
    job_in_state(sales, queue(sales, "vacuum('t')"), "succeeded")
    assert len(fabric.livy.sessions[0].statements[0].code) < 10_000


@on_maintenance_job
def test_a_maintenance_job_waits_for_a_time_without_unsafe_period(fabric, sales, folder):
    lagging_table(folder, (20 * MINUTE, 20 * MINUTE + 2))
    assert accepted(sales).endswith("a retention of 7 days")
    job_id = queue(sales, "vacuum('t')")
    wait_for(lambda: "leave the retention window" in (job(sales, job_id)["detail"] or ""))
    assert not fabric.scheduler.instances


@on_maintenance_job
def test_a_maintenance_job_with_no_such_time_says_what_it_risks(sales, folder):
    halves = range(0, 6 * HOUR, HOUR // 2)
    lagging_table(folder, *((start, start + (3 if start else 25 * MINUTE)) for start in halves))
    assert re.search("may take a file up to [34] seconds early$", accepted(sales))


@on_maintenance_job
def test_a_maintenance_job_is_refused_if_fabric_could_start_it_at_a_grave_time(sales, folder):
    lagging_table(folder, (40 * HOUR, 70 * HOUR))
    assert "not allowed until" in refusal(sales, "vacuum('t')")


@on_maintenance_job
@pytest.mark.parametrize(
    ("event", "cause"),
    [
        ("raised", "the retention changed"),
        ("raise queued", "which raises its retention to 30 days"),
        ("replaced", "the table was replaced"),
        ("late", "could take files that the retention still covers"),
    ],
)
def test_a_vacuum_in_fabrics_queue_is_stopped_when_its_proof_lapses(
    fabric, sales, folder, event, cause
):
    table = lagging_table(folder, (3 * HOUR, 4 * HOUR))
    fabric.scheduler.script.hold_queue = True
    job_id = job_in_state(sales, queue(sales, "vacuum('t')"), "running")["job_id"]

    if event == "raised":
        table.set_property(0, RETENTION, "interval 30 days")
    elif event == "raise queued":
        sales.execute("SELECT fabric.pause(); ALTER SERVER sales OPTIONS (SET engine 'livy')")
        queue(sales, "set_retention('t', '30 days')")
    elif event == "replaced":
        table.commit(0, {"metaData": table.metadata | {"id": "another"}})
    else:
        stop = scalar(sales, "SELECT (before -> 'stop_ms')::bigint FROM fabric_private.job")
        assert 2.9 * HOUR < stop / 1000 - time.time() < 3 * HOUR
        sales.execute("""UPDATE fabric_private.job SET before = before || '{"stop_ms": 1}'""")

    assert cause in job_in_state(sales, job_id, "cancelled")["detail"]
    assert table.has("orphan")


@on_maintenance_job
def test_a_write_or_a_passing_error_stops_no_vacuum(fabric, sales, folder):
    table = lagging_table(folder)
    fabric.scheduler.script.hold_queue = True
    job_id = job_in_state(sales, queue(sales, "vacuum('t')"), "running")["job_id"]
    table.commit(0, add("new"))
    outage = Fault("GET", "_delta_log", status=503, times=None)
    fabric.inject(outage)
    wait_for(lambda: job(sales, job_id)["error"], "the error")
    outage.times = 0
    wait_for(lambda: not job(sales, job_id)["error"], "its end")
    assert job(sales, job_id)["state"] == "running"
