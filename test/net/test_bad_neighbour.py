"""A server whose resolver hangs, and which has loaded libraries whose names clash with ours."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
from psycopg import errors

from emulator import tokens
from support.cluster import REPOSITORY, Cluster, closed_port, pg_config, scalar
from support.fleet import make_table
from support.folders import locked, public_folder
from support.processes import descriptors, has_ended, signals, status, threads
from support.servers import create_server
from support.waiting import wait_for

FILES = "SELECT file_count FROM fabric.table_health(%s, %s)"

# The option that names a host, and the source of health that needs it.
LOOKUPS = {
    "authority_url": ("https://stuck.invalid", "delta_log"),
    "onelake_url": ("https://stuck.invalid", "delta_log"),
    "sql_endpoint": ("stuck.invalid", "sql_endpoint"),
}


@pytest.fixture(scope="module")
def gate():
    path = public_folder("resolver") / "gate"
    path.touch(0o644)
    return path


@pytest.fixture(scope="module")
def cluster(gate):
    library = gate.with_name("bad_neighbour.so")
    source = REPOSITORY / "test/support/bad_neighbour.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", source, "-o", library], check=True)
    environment = {"LD_PRELOAD": str(library), "RESOLVER_GATE": str(gate)}
    # This must be kept from FreeTDS with no change to the environment during a lookup.
    environment["TDSPORT"] = str(closed_port())
    with Cluster(environment=environment) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def table(lakehouse):
    make_table(lakehouse, "t", files=3)


def lookups(pid):
    found = []
    for thread in threads(pid):
        with suppress(FileNotFoundError, ProcessLookupError):
            found += [thread] * (status(thread, "Name") == "lookup")
    return found


@pytest.fixture(params=LOOKUPS)
def stuck(request, fabric, lakehouse, sales, gate):
    """Starts a call, and gives its future once it has begun a lookup that cannot end."""
    host, source = LOOKUPS[request.param]

    @contextmanager
    def start():
        create_server(sales, fabric, lakehouse, "stuck", {request.param: host})
        pid = sales.info.backend_pid
        with ThreadPoolExecutor() as pool, locked(gate):
            call = pool.submit(sales.execute, FILES, ["stuck.dbo.t", source])
            wait_for(lambda: lookups(pid), "the lookup")
            yield call

    return start


def test_cancel_leaves_a_stuck_lookup_behind(sales, stuck):
    pid = sales.info.backend_pid
    with stuck() as call:
        for thread in lookups(pid):
            assert {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1} <= signals(thread, "SigBlk")
        sales.cancel_safe()
        assert isinstance(call.exception(timeout=10), errors.QueryCanceled)
        assert scalar(sales, FILES, "sales.dbo.t", "sql_endpoint") == 3
        assert lookups(pid)

    # When it ends after all, it disturbs nothing.
    wait_for(lambda: not lookups(pid), "the lookup to end")
    assert scalar(sales, FILES, "sales.dbo.t", "delta_log") == 3


def test_abandoned_lookups_keep_no_descriptor(fabric, lakehouse, sales, gate):
    pid = sales.info.backend_pid
    create_server(sales, fabric, lakehouse, "stuck", {"authority_url": "https://stuck.invalid"})

    def abandon(times):
        with ThreadPoolExecutor() as pool, locked(gate):
            for earlier in range(times):
                call = pool.submit(sales.execute, FILES, ["stuck.dbo.t", "delta_log"])
                wait_for(lambda count=earlier: len(lookups(pid)) > count, "another lookup")
                sales.cancel_safe()
                assert isinstance(call.exception(timeout=10), errors.QueryCanceled)
        wait_for(lambda: not threads(pid), "the lookups to end")
        return len(descriptors(pid))

    assert abandon(1) == abandon(5)


@pytest.mark.parametrize("option", ["authority_url", "sql_endpoint"])
def test_connect_timeout_ends_a_stuck_lookup(fabric, lakehouse, db, gate, option):
    host, source = LOOKUPS[option]
    options = {option: host, "connect_timeout": "200ms", "retry_timeout": "1ms"}
    # With this token the SQL endpoint is the first host to be called, as Entra is without it.
    given = {"client_secret": None, "access_token": fabric.tenant.issue(tokens.SQL)}
    create_server(
        db, fabric, lakehouse, options=options, mapping=given if option == "sql_endpoint" else {}
    )

    with ThreadPoolExecutor() as pool, locked(gate):
        error = pool.submit(db.execute, FILES, ["t", source]).exception(timeout=10)
    assert isinstance(error, errors.SqlclientUnableToEstablishSqlconnection)
    assert "Resolving timed out" in error.diag.message_detail


def test_backend_can_be_ended_during_a_lookup(sales, connect, stuck):
    pid = sales.info.backend_pid
    with stuck() as call:
        connect().execute("SELECT pg_terminate_backend(%s)", [pid])
        assert isinstance(call.exception(timeout=10), errors.AdminShutdown)
        wait_for(lambda: has_ended(pid), "the backend to exit", 10)


def test_names_that_other_libraries_export_too_are_not_used(sales):
    for source in ("sql_endpoint", "delta_log"):
        assert scalar(sales, FILES, "t", source) == 3


def test_a_freetds_variable_that_other_code_sets_later_is_refused(sales, gate):
    library = gate.with_name("set_tdsdump.so")
    dump = gate.with_name("dump")
    source = f"""#include "postgres.h"
                 #include "fmgr.h"
                 PG_MODULE_MAGIC;
                 void _PG_init(void) {{ setenv("TDSDUMP", "{dump}", 1); }}"""
    headers = pg_config("includedir-server")
    command = ["cc", "-shared", "-fPIC", f"-I{headers}", "-xc", "-", "-o", library]
    subprocess.run(command, input=source, text=True, check=True)
    sales.execute(f"LOAD 'pg_fabric'; LOAD '{library}'")
    with pytest.raises(errors.SystemError, match="environment variable TDSDUMP"):
        sales.execute(FILES, ["t", "sql_endpoint"])
