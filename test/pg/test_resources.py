"""Descriptors that run out, and answers that could exhaust memory."""

import gzip
import json

import psycopg
import pytest

from emulator.faults import Fault
from support import sanitizers
from support.cluster import Cluster, rows, scalar
from support.errors import failure
from support.fleet import make_table
from support.jobs import job_in_state, worker_pids
from support.processes import descriptors, memory
from support.stand_in import NoSpark

MIB = 1 << 20
FROM_LOG = "SELECT file_count FROM fabric.table_health('t', 'delta_log')"
FROM_ENDPOINT = "SELECT file_count FROM fabric.table_health('t')"


@pytest.fixture(scope="module")
def cluster():
    """PostgreSQL lends libraries a third of these."""
    with Cluster({"max_files_per_process": 80}) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def table(lakehouse):
    return make_table(lakehouse, "t", files=3)


def use_up_descriptors(db):
    db.execute("CREATE EXTENSION dblink")
    target = f"host={db.info.host} dbname={db.info.dbname} user={db.info.user}"
    with pytest.raises(psycopg.Error, match=r"(?i)too many open files"):  # noqa: PT012
        for number in range(30):
            db.execute("SELECT dblink_connect(%s, %s)", [str(number), target])


def give_descriptors_back(db):
    db.execute("SELECT dblink_disconnect(name) FROM unnest(dblink_get_connections()) name")


def test_http_without_descriptors_is_an_error_that_passes(sales):
    use_up_descriptors(sales)
    assert "max_files_per_process" in failure(sales, FROM_LOG)
    give_descriptors_back(sales)
    assert scalar(sales, FROM_LOG) == 3


def test_sql_login_without_descriptors_is_an_error_that_passes(sales):
    assert scalar(sales, FROM_LOG) == 3
    use_up_descriptors(sales)
    sales.execute("SELECT dblink_disconnect('0')")  # enough to wait for a token
    for _ in range(20):
        assert "max_files_per_process" in failure(sales, FROM_ENDPOINT)
    give_descriptors_back(sales)
    assert scalar(sales, FROM_ENDPOINT) == 3


def test_few_descriptors_serve_many_tables(fabric, lakehouse, sales):
    for number in range(39):
        make_table(lakehouse, f"t{number}")
    before = len(descriptors(sales.info.backend_pid))
    fabric.traffic.latency = 0.005
    for source in ("delta_log", "sql_endpoint"):
        health = rows(sales, "SELECT error FROM fabric.lakehouse_health('sales', %s)", source)
        assert health == [{"error": None}] * 40
    assert len(descriptors(sales.info.backend_pid)) - before <= 80 // 3


def peak_growth(pid, work):
    """ASan holds freed memory back on purpose."""
    before = memory(pid, "VmHWM")
    work()
    return 0 if sanitizers.ENABLED else memory(pid, "VmHWM") - before


def test_answer_may_have_64_mib(fabric, lakehouse, sales):
    workspace = {"id": lakehouse.workspace.id, "displayName": "Analytics", "description": ""}
    listing = json.dumps({"value": [workspace]}).encode()
    for size in (64 * MIB + 1, 64 * MIB):
        body = listing.replace(b'""', b'"%s"' % (b"x" * (size - len(listing))))
        fabric.inject(Fault("GET", "/workspaces$", status=200, body=body))
    assert "larger than the 67108864 bytes allowed" in failure(sales, FROM_LOG)
    assert scalar(sales, FROM_LOG) == 3
    assert len(fabric.requests("GET", "/workspaces$")) == 2


def test_answer_of_millions_of_values_is_never_built(fabric, sales):
    """As json-c's tree, each would take 300 MiB to 2 GiB."""

    def ask():
        for start, value in [(b'{"value":[', b"{},"), (b'{"value":[', b"0,"), (b"{'\"':[", b"[],")]:
            body = start + value * (8 * MIB // len(value)) + b"0]}"
            fabric.inject(Fault("GET", "/workspaces$", status=200, body=body))
            assert "the answer is not Fabric's" in failure(sales, FROM_LOG)

    assert peak_growth(sales.info.backend_pid, ask) < 100 * MIB


def test_nothing_is_inflated_without_bound(fabric, table, sales):
    bomb = gzip.compress(b'{"viewText":"%s"}' % (b"x" * 128 * MIB), 1)
    packed = {"Content-Encoding": "gzip"}
    fabric.inject(Fault("GET", "/workspaces$", status=200, headers=packed, body=bomb))
    (metadata := table.folder.with_name("_metadata")).mkdir()
    (metadata / "table.json.gz").write_bytes(bomb)

    def ask():
        assert "the answer is not Fabric's" in failure(sales, FROM_LOG)
        assert scalar(sales, "SELECT kind FROM fabric.tables('sales')") == "table"

    assert peak_growth(sales.info.backend_pid, ask) < 100 * MIB


def test_huge_result_of_spark_ends_its_job(sales, no_jvm, monkeypatch):
    """As jsonb the numbers would be past its limit of 256 MB, and as a tree past 1 GB."""

    def print_numbers(self, kind, code):
        marker = code.partition("\n")[0].removeprefix("# ")
        printed = f'{marker}: {{"result": [{"1," * 22 * MIB}1]}}'
        return {"status": "ok", "data": {"text/plain": printed}}

    monkeypatch.setattr(NoSpark, "run", print_numbers)
    job = job_in_state(sales, scalar(sales, "SELECT job_id FROM fabric.optimize('t')"), "succeeded")
    assert job["outcome"] == "no_effect"
    assert len(str(job)) < 10_000
    peak = max(memory(pid, "VmHWM") for pid in worker_pids(sales, "job worker"))
    assert sanitizers.ENABLED or peak < 512 * MIB
