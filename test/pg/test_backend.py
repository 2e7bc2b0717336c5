"""What a library loaded into PostgreSQL owes the server and its other users."""

import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psycopg
import pytest

from emulator import table_maintenance
from emulator.faults import Fault
from support.cluster import PG_CONFIG, REPOSITORY, rows, scalar, staged_server
from support.fleet import make_table
from support.jobs import job, job_in_state, worker_pids
from support.processes import descriptors, has_ended, signals, threads
from support.servers import create_server
from support.waiting import wait_for

FROM_LOG = "SELECT file_count FROM fabric.table_health('dbo.t', 'delta_log')"
OPTIMIZE = "SELECT job_id FROM fabric.optimize('dbo.t')"


@pytest.fixture
def table(lakehouse):
    return make_table(lakehouse, "t", files=10)


def test_exported_symbols_are_prefixed():
    staged_server(PG_CONFIG)
    command = ["nm", "-D", "--defined-only", "-j", REPOSITORY / "pg_fabric.so"]
    symbols = subprocess.check_output(command, text=True).split()
    assert "_PG_init" in symbols
    # Names that start with an underscore are PostgreSQL's, the linker's or a sanitizer's.
    assert [name for name in symbols if not re.match("(pg_finfo_)?pgf_|Pg_magic|_", name)] == []


def test_libcurl_keeps_its_own_allocator():
    staged_server(PG_CONFIG)
    command = ["nm", "-D", "--undefined-only", "-j", REPOSITORY / "pg_fabric.so"]
    imported = subprocess.check_output(command, text=True)
    assert re.findall(r"curl_global_init\w*", imported) == ["curl_global_init"]


def test_no_name_needs_quoting(db):
    """An argument may have a name, such as `full`, that a column may not."""
    query = """
        SELECT name FROM (
            SELECT proname::text, true FROM pg_proc WHERE pronamespace = 'fabric'::regnamespace
            UNION SELECT name, mode IN ('o', 't')
            FROM pg_proc, unnest(proargnames, proargmodes) argument (name, mode)
            WHERE pronamespace = 'fabric'::regnamespace
            UNION SELECT unnest(ARRAY[relname, attname])::text, true
            FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
            WHERE relnamespace = 'fabric'::regnamespace
        ) names (name, is_strict) JOIN pg_get_keywords() ON word = name
        WHERE catcode = 'R' OR catcode = 'T' AND is_strict"""
    assert rows(db, query) == []


def test_planner_neither_folds_nor_parallelizes_a_remote_call(db):
    query = """SELECT DISTINCT provolatile::text, proparallel::text
               FROM pg_proc JOIN pg_language l ON l.oid = prolang
               WHERE pronamespace = 'fabric'::regnamespace AND lanname = 'c'"""
    assert db.execute(query).fetchall() == [("v", "u")]


@pytest.mark.parametrize(
    "fault",
    [
        {"pattern": "/token$", "hang": True},
        {"pattern": "/workspaces", "status": 429, "headers": {"Retry-After": "80"}},
        {"pattern": r"\.json$", "hang": True},
    ],
    ids=["request", "backoff", "log"],
)
def test_http_wait_does_not_hold_up_dropping_another_database(fabric, table, sales, cluster, fault):
    cluster.create_database("unrelated", extension=False)
    injected = fabric.inject(Fault(None, **fault))
    with ThreadPoolExecutor() as pool, cluster.connect() as other:
        call = pool.submit(sales.execute, FROM_LOG)
        wait_for(lambda: injected.hits)
        other.execute("DROP DATABASE unrelated")  # This waits for a word from every backend.
        assert not call.done()
        assert injected.hits == 1
        sales.cancel()
        assert isinstance(call.exception(), psycopg.errors.QueryCanceled)


def test_signals_stay_with_postgresql(table, sales):
    backend = sales.info.backend_pid
    handled = signals(backend, "SigCgt")
    assert scalar(sales, "SELECT file_count FROM fabric.table_health('dbo.t')") == 10
    assert signals(backend, "SigCgt") == handled

    assert threads(backend), "the connection that is kept has a relay"
    for thread in threads(backend):
        assert {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1} <= signals(thread, "SigBlk")


def test_postmaster_sets_no_library_up_and_its_death_ends_every_wait(
    fabric, lakehouse, table, make_cluster
):
    cluster = make_cluster({"fabric.databases": "postgres"}, preload=True)
    lock_files = [cluster.data_folder / "postmaster.pid", cluster.folder / ".s.PGSQL.5432.lock"]
    postmaster = int(lock_files[0].read_text().split()[0])
    hung = fabric.inject(Fault(None, "/sessions$|/lakehouses$", hang=True, times=None, skip=1))

    with cluster.connect() as db, cluster.connect() as waiting, ThreadPoolExecutor() as pool:
        db.execute("CREATE EXTENSION pg_fabric")
        create_server(db, fabric, lakehouse, options={"request_timeout": "10min"})
        db.execute(OPTIMIZE)
        pids = [waiting.info.backend_pid]
        call = pool.submit(waiting.execute, FROM_LOG)
        wait_for(lambda: hung.hits >= 2, "the backend and a job worker to wait for an answer")
        pids += worker_pids(db, "job worker")
        pids += worker_pids(db, "runner") + wait_for(lambda: worker_pids(db, "sweeper"))
        wait_for(lambda: "anon_inode:[eventfd]" in descriptors(pids[0]), "libcurl to be set up")
        assert "anon_inode:[eventfd]" not in descriptors(postmaster)
        assert threads(postmaster) == []

        os.kill(postmaster, signal.SIGKILL)
        try:
            wait_for(lambda: all(map(has_ended, pids)), "the processes to exit", 20)
        finally:
            hung.hang = False
            for file in lock_files:
                file.unlink()
        assert isinstance(call.exception(), psycopg.OperationalError)


def test_schema_of_another_owner_is_refused(db):
    db.execute("DROP EXTENSION pg_fabric")
    db.execute("CREATE ROLE schema_owner")
    db.execute("ALTER SCHEMA fabric OWNER TO schema_owner")
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="not owned by a superuser"):
        db.execute("CREATE EXTENSION pg_fabric")


def test_tables_of_another_version_are_left_alone(table, sales):
    sales.execute("UPDATE pg_extension SET extversion = '0' WHERE extname = 'pg_fabric'")
    with pytest.raises(psycopg.Error, match="ALTER EXTENSION"):
        sales.execute(OPTIMIZE)
    assert rows(sales, "TABLE fabric.jobs") == []


@pytest.mark.parametrize(
    ("encoding", "message", "stored"),
    [
        ("UTF8", "no pool\0 here", "no pool"),
        ("UTF8", "no pool: " + "表" * 5000, "no pool: 表表"),
        ("LATIN1", "no pool for 表", "no pool for ???"),
    ],
    ids=["zero byte", "clipped inside a character", "not in the encoding"],
)
def test_remote_error_is_stored(fabric, lakehouse, table, cluster, db, encoding, message, stored):
    refusal = {"errorCode": "BadRequest", "message": message}
    fabric.inject(Fault("POST", "/sessions$", status=400, body=refusal, times=None))
    name = f"{db.info.dbname}_encoded"
    db.execute(f"CREATE DATABASE {name} ENCODING {encoding} LOCALE 'C' TEMPLATE template0")
    with cluster.connect(name) as encoded:
        encoded.execute("CREATE EXTENSION pg_fabric")
        create_server(encoded, fabric, lakehouse)
        error = job_in_state(encoded, scalar(encoded, OPTIMIZE), "failed")["error"]
    cluster.drop_database(name)
    assert stored in error
    assert len(error.encode()) < 5000


def test_worker_holds_no_transaction_while_it_waits_for_fabric(fabric, table, sales, no_jvm):
    steps = [("POST", "/sessions$"), ("GET", "/sessions/[^/]+$"), ("POST", "/statements$")]
    steps += [("GET", r"/statements/\d+$"), ("GET", "_delta_log"), ("DELETE", "/sessions/")]
    activity = """SELECT DISTINCT xact_start, backend_xmin, backend_xid FROM pg_stat_activity
                  WHERE backend_type = 'pg_fabric job worker' AND datname = current_database()"""
    with sales.transaction():
        sales.execute(OPTIMIZE)
        faults = [fabric.inject(Fault(*step, hang=True)) for step in steps]
    for _ in steps:
        fault = wait_for(lambda: next((each for each in faults if each.hits and each.hang), None))
        assert sales.execute(activity).fetchall() == [(None, None, None)], fault
        fault.hang = False


def test_workers_ignore_a_databases_search_path(table, sales, database, no_jvm):
    sales.execute(f"""
        CREATE SCHEMA trap;
        CREATE FUNCTION trap.now() RETURNS timestamptz RETURN to_timestamp(1 / floor(random()));
        ALTER DATABASE {database} SET search_path = trap, pg_catalog""")
    job_in_state(sales, scalar(sales, OPTIMIZE), "succeeded")


def test_a_servers_way_of_writing_values_changes_nothing(fabric, lakehouse, make_cluster):
    """Written as text in this style, India's time would be read back as Israel's."""
    for name in ("a_1", "ab1"):
        make_table(lakehouse, name)
    style = {"DateStyle": "SQL, DMY", "timezone": "Asia/Kolkata", "IntervalStyle": "sql_standard"}
    with make_cluster(style | {"standard_conforming_strings": "off"}).connect() as db:
        db.execute("CREATE EXTENSION pg_fabric")
        create_server(db, fabric, lakehouse)
        assert scalar(db, "SELECT fabric.set_policy('a_*', check_every => '1 day')") == 1
        times = """SELECT checked_at BETWEEN pg_postmaster_start_time() AND clock_timestamp(),
                          round(extract(epoch FROM next_check_at - checked_at) / 86400)
                   FROM fabric.fleet WHERE checked_at IS NOT NULL"""
        assert wait_for(lambda: db.execute(times).fetchall()) == [(True, 1)]


def test_fabrics_times_are_utc_whatever_the_hosts_zone(fabric, lakehouse, table, make_cluster):
    """Read as this host's time, an old job could be the one whose submission was lost."""
    old = fabric.scheduler.add(lakehouse.workspace, lakehouse.id, table_maintenance.JOB_TYPE)
    old.started_at -= timedelta(hours=1)
    old.finish("Completed")
    fabric.scheduler.script.hold_queue = True
    fabric.inject(Fault("POST", "/instances$", drop=True))

    with make_cluster({"timezone": "XXX+9"}, environment={"TZ": "XXX+9"}).connect() as db:
        db.execute("CREATE EXTENSION pg_fabric")
        options = {"engine": "maintenance_job", "request_timeout": "300ms"}
        create_server(db, fabric, lakehouse, options=options)
        job_id = scalar(db, OPTIMIZE)
        wait_for(lambda: len(fabric.scheduler.instances) > 1 or job(db, job_id)["finished_at"])
    assert len(fabric.scheduler.instances) == 2, "the submission was not repeated"


def test_workers_writes_are_counted_for_autovacuum(sales):
    sales.execute("SELECT fabric.run_due()")
    writes = """SELECT n_tup_ins + n_tup_upd FROM pg_stat_user_tables
                WHERE relid = 'fabric_private.heartbeat'::regclass"""
    wait_for(lambda: scalar(sales, writes))
