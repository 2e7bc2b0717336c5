"""How the workers come and go: preloaded or not, beside pg_cron, and across restarts."""

import shutil

import pytest

from emulator.samples import add_samples
from support.cluster import lacks_extension, rows, scalar
from support.jobs import job_in_state, sessions_closed, worker_pids
from support.servers import create_server
from support.waiting import wait_for

ANOMALY = "SELECT anomaly_type FROM fabric.table_health('dbo.Customers')"


def install(cluster, fabric, lakehouse):
    connection = cluster.connect()
    connection.execute("CREATE EXTENSION pg_fabric")
    create_server(connection, fabric, lakehouse)
    return connection


def first_job(connection):
    return wait_for(lambda: scalar(connection, "SELECT min(job_id) FROM fabric.jobs"), "a job")


def test_preloaded_workers_act_on_a_schedule_after_a_restart(fabric, lakehouse, make_cluster):
    add_samples(lakehouse, "DimStore")
    table = lakehouse.table_folder("DimStore").rename(lakehouse.table_folder("Customers"))
    cluster = make_cluster({"fabric.databases": "postgres"}, preload=True)
    with install(cluster, fabric, lakehouse) as db:
        db.execute("SELECT fabric.set_policy('dbo.Customers', check_every => '1 second')")
        wait_for(lambda: fabric.requests(pattern="Customers/_delta_log"))
    cluster.stop()
    assert fabric.livy.sessions == []

    # The table decays while the server is down, and nobody calls anything afterwards.
    shutil.rmtree(table)
    add_samples(lakehouse, "Customers")
    cluster.start()
    with cluster.connect() as db:
        assert job_in_state(db, first_job(db), "succeeded")["outcome"] == "improved"
        assert scalar(db, ANOMALY) == 0
        sessions_closed(fabric)
        assert len(fabric.livy.sessions) == 1


def test_each_listed_database_gets_one_of_each_worker(make_cluster):
    cluster = make_cluster(preload=True)
    for name in ("Ops", "two words"):
        cluster.create_database(name)
    cluster.restart({"fabric.databases": ' Ops ,"two words", Ops', "log_min_messages": "debug1"})

    wait_for(lambda: cluster.log().count('unregistering background worker "pg_fabric') == 2)
    for name in ("Ops", "two words"):
        with cluster.connect(name) as db:
            wait_for(lambda: scalar(db, "SELECT count(seen_at) FROM fabric.worker_status") == 2)
            assert len(worker_pids(db, "runner")) == len(worker_pids(db, "sweeper")) == 1


@pytest.mark.skipif(lacks_extension("pg_cron"), reason="this PostgreSQL has no pg_cron")
def test_pg_cron_job_calls_maybe_optimize(fabric, lakehouse, make_cluster):
    add_samples(lakehouse, "Customers")
    cluster = make_cluster(
        {"shared_preload_libraries": "pg_cron", "cron.use_background_workers": "on"}
    )
    with install(cluster, fabric, lakehouse) as db:
        db.execute("CREATE EXTENSION pg_cron")
        db.execute(
            "SELECT cron.schedule('@reboot', $$SELECT * FROM fabric.maybe_optimize('Customers')$$)"
        )
    cluster.restart()

    with cluster.connect() as db:
        assert job_in_state(db, first_job(db), "succeeded")["outcome"] == "improved"
        assert rows(db, "SELECT status FROM cron.job_run_details") == [{"status": "succeeded"}]
        assert scalar(db, ANOMALY) == 0
    sessions_closed(fabric)


def test_without_preloading_a_call_starts_one_of_each_worker(fabric, samples, sales, connect):
    assert scalar(sales, "SHOW shared_preload_libraries") == ""
    assert scalar(sales, ANOMALY) == 2
    assert worker_pids(sales, "runner") == worker_pids(sales, "sweeper") == []

    others = [connect() for _ in range(3)]
    for connection in others:
        connection.execute("SELECT fabric.set_policy('dbo.Customers')")
    job_in_state(sales, first_job(sales), "succeeded")
    assert len(worker_pids(sales, "runner")) == len(worker_pids(sales, "sweeper")) == 1
    assert scalar(sales, ANOMALY) == 0


def test_job_survives_a_crash_of_the_server(fabric, lakehouse, make_cluster):
    add_samples(lakehouse, "DimStore")
    cluster = make_cluster(
        {"fabric.databases": "postgres", "synchronous_commit": "off"}, preload=True
    )
    fabric.livy.script.hold_statements = True
    with install(cluster, fabric, lakehouse) as db:
        job_id = scalar(db, "SELECT job_id FROM fabric.optimize('DimStore')")
        wait_for(lambda: fabric.requests("POST", "/statements$"))
    cluster.restart(mode="immediate")
    fabric.livy.script.hold_statements = False

    with cluster.connect() as db:
        job_in_state(db, job_id, "succeeded")
    sessions_closed(fabric)
    assert len(fabric.requests("POST", "/statements$")) == 1


def test_no_free_worker_slot_is_reported(fabric, lakehouse, make_cluster):
    add_samples(lakehouse, "DimStore")
    with install(make_cluster({"max_worker_processes": 0}), fabric, lakehouse) as db:
        warnings = []
        db.add_notice_handler(lambda notice: warnings.append(notice.message_hint))
        db.execute("SELECT fabric.optimize('DimStore')")
        assert "Raise max_worker_processes." in warnings
        assert scalar(db, "SELECT state FROM fabric.jobs") == "queued"
