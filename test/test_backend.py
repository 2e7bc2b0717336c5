"""What a library loaded into PostgreSQL owes the server and its other users."""

import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from emulator.faults import Fault
from support.cluster import PG_CONFIG, REPOSITORY, rows, scalar, staged_server
from support.fleet import make_table
from support.jobs import job_in_state
from support.waiting import wait_for

FROM_LOG = "SELECT file_count FROM fabric.table_health('dbo.t', 'delta_log')"
OPTIMIZE = "SELECT job_id FROM fabric.optimize('dbo.t')"


@pytest.fixture
def table(lakehouse):
    return make_table(lakehouse, "t", files=10)


def signals(process, field):
    """The standard signals in a mask of a process or thread under /proc."""
    mask = int(re.search(rf"{field}:\s*(\w+)", (process / "status").read_text())[1], 16)
    return {number for number in range(1, 32) if mask >> (number - 1) & 1}


def test_exported_symbols_are_prefixed():
    staged_server(PG_CONFIG)
    command = ["nm", "-D", "--defined-only", "-j", REPOSITORY / "pg_fabric.so"]
    symbols = subprocess.check_output(command, text=True).split()
    assert "_PG_init" in symbols
    # Names that start with an underscore are PostgreSQL's, the linker's or a sanitizer's.
    assert [name for name in symbols if not re.match("(pg_finfo_)?pgf_|Pg_magic|_", name)] == []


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
    backend = Path(f"/proc/{sales.info.backend_pid}")
    handled = signals(backend, "SigCgt")
    assert scalar(sales, "SELECT file_count FROM fabric.table_health('dbo.t')") == 10
    assert signals(backend, "SigCgt") == handled

    threads = [each for each in (backend / "task").iterdir() if each.name != backend.name]
    assert threads, "the connection that is kept has a relay"
    for thread in threads:
        assert {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1} <= signals(thread, "SigBlk")


@pytest.mark.parametrize(
    "function", ["maybe_optimize", "optimize", "vacuum", "analyze_table", "set_policy"]
)
def test_read_only_transaction_is_refused_before_any_request(fabric, table, sales, function):
    sales.execute("SET default_transaction_read_only = on")
    with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
        sales.execute(f"SELECT fabric.{function}('dbo.t')")
    assert fabric.traffic.requests == []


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


def test_remote_error_with_a_zero_byte_is_stored(fabric, table, sales):
    refusal = {"errorCode": "BadRequest", "message": "no pool\0 here"}
    fabric.inject(Fault("POST", "/sessions$", status=400, body=refusal, times=None))
    assert "no pool" in job_in_state(sales, scalar(sales, OPTIMIZE), "failed")["error"]


def test_workers_writes_are_counted_for_autovacuum(sales):
    sales.execute("SELECT fabric.run_due()")
    writes = """SELECT n_tup_ins + n_tup_upd FROM pg_stat_user_tables
                WHERE relid = 'fabric_private.heartbeat'::regclass"""
    wait_for(lambda: scalar(sales, writes))
