"""Fixtures for every test, and the run's last line. See docs/internals/development.md."""

import itertools
import os
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest

from emulator.fabric import Fabric
from emulator.samples import add_samples
from emulator.spark import spark_session
from support.cluster import Cluster
from support.folder_servers import create_folder_server, hand_over
from support.folders import public_folder
from support.openapi import OpenApi
from support.servers import add_sales_lakehouse, create_mapping, create_server
from support.stand_in import NoSpark
from support.vacuum_calls import use_livy

_database_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def shared():
    """The folder of other people's test files."""
    if not os.environ.get("PGF_SHARED"):
        pytest.skip("PGF_SHARED is not set")
    return Path(os.environ["PGF_SHARED"]).resolve()


@pytest.fixture(scope="session")
def openapi(shared):
    return OpenApi(shared / "openapi")


@pytest.fixture(scope="session")
def running_fabric():
    """The emulator, for fixtures of a wider scope than one test."""
    with Fabric() as fabric:
        yield fabric


@pytest.fixture
def fabric(running_fabric):
    """The emulator, with nothing scripted and nothing recorded."""
    running_fabric.reset()
    yield running_fabric
    crashes = list(running_fabric.traffic.crashes)
    running_fabric.reset()
    if crashes:
        raise ExceptionGroup("the emulator crashed", crashes)


@pytest.fixture
def lakehouse(fabric):
    """An empty SalesDataLakehouse with schemas, in a workspace Analytics of its own."""
    lakehouse = add_sales_lakehouse(fabric)
    yield lakehouse
    fabric.catalog.remove_workspace(lakehouse.workspace)


@pytest.fixture
def samples(lakehouse):
    """That lakehouse, holding fresh copies of the four sample tables."""
    add_samples(lakehouse)
    return lakehouse


@pytest.fixture
def spark():
    """Real Spark with Delta, with session settings that end with the test."""
    return spark_session()


@pytest.fixture
def no_jvm(monkeypatch):
    """Livy sessions start no Spark, and their statements succeed without doing anything."""
    monkeypatch.setattr("emulator.sessions.Interpreter", NoSpark)


@pytest.fixture(scope="session")
def cluster():
    """The cluster that tests share. It does not preload the extension."""
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def make_cluster():
    """Takes the arguments of Cluster, and starts one that ends with the test."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Cluster(*arguments, **options))


@pytest.fixture
def database(cluster):
    """The name of a new database that has the extension."""
    name = f"test_{next(_database_numbers)}"
    log_start = len(cluster.log())
    cluster.create_database(name)
    yield name
    log = cluster.log()[log_start:]
    print(log)  # pytest shows this only if the test failed
    assert "terminated by signal" not in log, "a server process crashed"
    cluster.drop_database(name)


@pytest.fixture
def connect(cluster, database):
    """Opens a connection to that database, optionally as a role, that ends with the test."""
    with ExitStack() as stack:

        def open_connection(*user):
            connection = cluster.connect(database, *user)
            stack.callback(connection.close)
            return connection

        yield open_connection


@pytest.fixture
def db(connect):
    """A superuser's connection to that database, in autocommit mode."""
    return connect()


@pytest.fixture
def sales(fabric, lakehouse, db):
    """That connection, once its database has the server `sales` on `lakehouse`."""
    create_server(db, fabric, lakehouse)
    return db


@pytest.fixture
def lake(db):
    """An empty folder, which is the root of the folder server `lake` in that database."""
    root = public_folder("lake").resolve() / "lake"
    root.mkdir()
    hand_over(db, root)
    create_folder_server(db, root)
    return root


@pytest.fixture
def livy(sales):
    """Spark does that server's vacuums too."""
    use_livy(sales)


@pytest.fixture
def member(sales, fabric, connect, database):
    """Connects as a new member of one of our roles, who may use the server."""

    def connect_as(role, name="user"):
        user = f"{database}_{name}"
        sales.execute(f"CREATE ROLE {user} LOGIN IN ROLE {role}")
        sales.execute(f"GRANT USAGE ON FOREIGN SERVER sales TO {user}")
        create_mapping(sales, fabric, role=user)
        return connect(user)

    return connect_as


def pytest_configure():
    # Tear down on these as on Ctrl-C, so that no cluster outlives the run.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


def pytest_unconfigure(config):
    if hasattr(config, "workerinput"):  # one of several processes, whose parent has the totals
        return
    outcomes = config.pluginmanager.get_plugin("terminalreporter").stats

    def tests(*names):
        return {report.nodeid for name in names for report in outcomes.get(name, [])}

    failed = tests("failed", "error")
    skipped = tests("skipped", "xfailed")
    line = f"{len(tests('passed') - failed)} passed, {len(failed)} failed"
    print(line + (f", {len(skipped)} skipped" if skipped else ""))
