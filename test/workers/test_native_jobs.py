"""How native jobs are run: side by side, beside Spark's, and under a user's control."""

import pytest

from emulator.faults import Fault
from support.cluster import scalar
from support.jobs import job
from support.servers import create_server
from support.waiting import wait_for
from support.written_tables import overwritten

pytestmark = pytest.mark.usefixtures("no_jvm")

TABLES = ["a", "b", "c", "d"]
COMMIT = r"/_delta_log/\d+\.json$"


@pytest.fixture
def install(fabric, lakehouse, make_cluster):
    """Takes the settings of a new cluster, and connects to it."""
    connections = []

    def connect(**settings):
        connections.append(db := make_cluster(settings).connect())
        db.execute("CREATE EXTENSION pg_fabric")
        create_server(db, fabric, lakehouse, options={"engine": "native", "request_timeout": "1h"})
        return db

    for name in TABLES:
        overwritten(lakehouse.table_folder(name))
    yield connect
    for each in connections:
        each.close()


def queue(db, call):
    return scalar(db, f"SELECT job_id FROM fabric.{call}")


def set_retention(db, name):
    return queue(db, f"set_retention('{name}', '20 days')")


def hang_commits(fabric):
    return fabric.inject(Fault("PUT", COMMIT, hang=True, times=None))


def finish(db, job_id):
    db.execute("CALL fabric.wait(%s, '60 s')", [job_id])


@pytest.mark.parametrize(
    ("slots", "limit", "at_once"),
    [(64, 1, 1), (64, 3, 3), (8, 2, 2), (8, 4, 2)],
    ids=["one", "three", "the defaults", "more than there are slots for"],
)
def test_they_run_side_by_side_and_hold_up_no_spark_job(fabric, install, slots, limit, at_once):
    db = install(max_worker_processes=slots, **{"fabric.max_native_jobs": limit})
    commits = hang_commits(fabric)
    job_ids = [set_retention(db, name) for name in TABLES[:-1]]
    wait_for(lambda: commits.hits >= at_once)

    finish(db, queue(db, f"optimize('{TABLES[-1]}', engine => 'livy')"))
    states = [job(db, each)["state"] for each in job_ids]
    assert (states.count("running"), commits.hits) == (at_once, at_once)

    commits.hang = False
    for each in job_ids:
        finish(db, each)


def test_two_slots_are_enough(install):
    db = install(max_worker_processes=2, max_logical_replication_workers=0)
    for job_id in [set_retention(db, name) for name in TABLES]:
        finish(db, job_id)


def test_cancel_stops_a_job_that_storage_keeps_waiting(fabric, lakehouse, install):
    db = install()
    commits = hang_commits(fabric)
    job_id = set_retention(db, "a")
    wait_for(lambda: commits.hits)

    assert scalar(db, "SELECT fabric.cancel(%s)", job_id) == "cancelling"
    wait_for(lambda: job(db, job_id)["state"] == "cancelled")
    assert commits.hits == 1
    assert len(list(lakehouse.table_folder("a").glob("_delta_log/*.json"))) == 3


def test_wait_shows_progress(fabric, install):
    db = install()
    fabric.inject(Fault("PUT", r"checkpoint\.parquet$", hang=True))
    job_id = queue(db, "write_checkpoint('a')")
    notices = []

    def note(notice):
        notices.append(notice.message_primary)
        if "writing a checkpoint" in notice.message_primary:
            fabric.traffic.faults[0].hang = False

    fabric.traffic.latency = 0.05
    db.add_notice_handler(note)
    finish(db, job_id)
    assert f"job {job_id} running: writing a checkpoint" in notices
