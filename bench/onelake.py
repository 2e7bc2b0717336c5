"""Health through the emulator's OneLake, with latency, beside deltalake on threads."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from importlib.metadata import version

from bench.delta_log import SMALL, SPEED_GOAL, Case
from support.cluster import scalar
from support.round_trips import round_trips
from support.sandbox import Sandbox, sandbox

TABLES = Case("1,000 tables", SMALL, runs=3, tables=1000)
SCHEMA = "fleet"
LATENCY = 0.02
PEER_THREADS = 16
ROUND_TRIP_GOAL = 3

Result = tuple[float, int]
"""Seconds, and the bytes of all tables."""


def run_deltalake(uris: list[str], options: dict[str, str], ca_file: str) -> Result:
    """Runs in a process of its own, so as not to share the emulator's interpreter lock."""
    os.environ["SSL_CERT_FILE"] = ca_file
    from deltalake import DeltaTable

    def table_bytes(uri: str) -> int:
        adds = DeltaTable(uri, storage_options=options).get_add_actions()
        return sum(adds.column("size_bytes").to_pylist())

    started = time.perf_counter()
    with ThreadPoolExecutor(PEER_THREADS) as pool:
        total = sum(pool.map(table_bytes, uris))
    return time.perf_counter() - started, total


def time_deltalake(box: Sandbox) -> Result:
    lakehouse = box.lakehouse
    root = f"az://{lakehouse.workspace.id}/{lakehouse.id}/Tables/{SCHEMA}"
    options = box.fabric.deltalake_options()
    uris = [f"{root}/t{number}" for number in range(TABLES.tables)]
    ca_file = str(box.fabric.certificates.ca_file)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(run_deltalake, uris, options, ca_file).result()


def time_sql(box: Sandbox) -> Result:
    """On a new backend, so with its sign-in, discovery, connections and listing of tables."""
    query = "SELECT sum(file_size_bytes) FROM fabric.lakehouse_health('sales', 'delta_log')"
    with box.connect() as connection:
        started = time.perf_counter()
        total = int(scalar(connection, query))
        return time.perf_counter() - started, total


def compare_fleet(box: Sandbox) -> bool:
    results = []
    peer = f"deltalake {version('deltalake')}, {PEER_THREADS} threads"
    print(f"{TABLES.label}, with {1000 * LATENCY:g} ms added to each request:")
    for label, run in [("pg_fabric", time_sql), (peer, time_deltalake)]:
        box.fabric.traffic.requests.clear()
        results.append(run(box))
        print(f"{label:>30} {results[-1][0]:7.2f} s {len(box.fabric.requests()):7,} requests")

    (ours, our_bytes), (theirs, their_bytes) = results
    if our_bytes != their_bytes:
        raise AssertionError(f"we count {our_bytes} bytes, and deltalake {their_bytes}")
    print(f"Speed-up: {theirs / ours:.1f}x; the goal is {SPEED_GOAL:g}x")
    return theirs >= SPEED_GOAL * ours


def count_round_trips(box: Sandbox) -> bool:
    """The latency is raised so that time spent computing cannot pass for a round trip."""
    box.fabric.traffic.latency = latency = 10 * LATENCY
    counts = []
    print("Round trips of table_health on a small table: to OneLake, and to Entra and REST")
    with box.connect() as connection:
        for label, name in [
            ("a backend's first call", f"{SCHEMA}.t0"),
            ("the same table again", f"{SCHEMA}.t0"),
            ("another table", f"{SCHEMA}.t1"),
            ("another schema", "dbo.t0"),
        ]:
            box.fabric.traffic.requests.clear()
            scalar(connection, "SELECT 1 FROM fabric.table_health(%s, 'delta_log')", name)
            counts.append(round_trips(box.fabric.requests(service="onelake"), latency))
            others = round_trips(box.fabric.requests(), latency) - counts[-1]
            print(f"{label:>30} {counts[-1]:3} {others:3}")
    return max(counts) <= ROUND_TRIP_GOAL


def main() -> bool:
    with sandbox(samples=False) as box:
        tables = box.lakehouse.tables_folder
        TABLES.copy_to(tables / SCHEMA)
        box.fabric.traffic.latency = LATENCY
        met = compare_fleet(box)
        box.lakehouse.table_folder("t0").symlink_to(tables / SCHEMA / "t0")
        met &= count_round_trips(box)
    print("Goals met" if met else "Goals MISSED")
    return not met
