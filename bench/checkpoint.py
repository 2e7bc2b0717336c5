"""A native checkpoint beside deltalake's, on a folder and in the emulator's OneLake."""

import multiprocessing
import os
import shutil
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

from bench import make_log
from bench.goals import goal, peak_mib
from support.cluster import scalar
from support.folder_servers import create_folder_server, hand_over
from support.folders import public_folder
from support.jobs import worker_pids
from support.sandbox import Sandbox, sandbox

SMALL, LARGE = 100_000, 1_000_000
LATENCY = 0.02
RUNS = 3
SPEED_GOAL = 2
GROWTH_GOAL = 1.5
MEMORY_GOAL_MIB = 150

Result = tuple[float, float]
"""Milliseconds, and the most MiB that one process had resident."""


def time_ours(box: Sandbox, name: str) -> Result:
    """On a new backend, from the call to the end of `wait`."""

    def checkpoint() -> Result:
        with box.connect() as db:
            started = time.perf_counter()
            job = scalar(db, "SELECT job_id FROM fabric.write_checkpoint(%s, 'native')", name)
            db.execute("CALL fabric.wait(%s)", [job])
            milliseconds = 1000 * (time.perf_counter() - started)
            if scalar(db, "SELECT engine FROM fabric.jobs WHERE job_id = %s", job) != "native":
                raise AssertionError("the job went to Spark")
            return milliseconds, peak_mib(db.info.backend_pid)

    memory = 0.0
    with ThreadPoolExecutor(1) as pool, box.connect() as watcher:
        running = pool.submit(checkpoint)
        while not running.done():
            time.sleep(0.05)
            memory = max([memory, *map(peak_mib, worker_pids(watcher, "job worker"))])
    milliseconds, callers_memory = running.result()
    return milliseconds, max(memory, callers_memory)


def run_deltalake(uri: str, options: dict[str, str] | None, ca_file: str) -> Result:
    """Runs in a process of its own, so as not to share the emulator's interpreter lock."""
    os.environ["SSL_CERT_FILE"] = ca_file
    from deltalake import DeltaTable

    # Listing the files first is optional, and would only slow it down.
    started = time.perf_counter()
    DeltaTable(uri, storage_options=options, without_files=True).create_checkpoint()
    return 1000 * (time.perf_counter() - started), peak_mib(os.getpid())


def time_deltalake(box: Sandbox, uri: str) -> Result:
    options = box.fabric.deltalake_options() if uri.startswith("az:") else None
    ca_file = str(box.fabric.certificates.ca_file)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(run_deltalake, uri, options, ca_file).result()


def best(label: str, table: Path, checkpoint: Callable[[], Result]) -> Result:
    """The best time and the most memory. Each run's checkpoint is checked and removed."""
    log = table / "_delta_log"
    pointer = (log / "_last_checkpoint").read_bytes()
    latest = max(log.glob("*.json")).stem
    results = []
    for _ in range(RUNS):
        results.append(checkpoint())
        written = log / f"{latest}.checkpoint.parquet"
        size = written.stat().st_size
        written.unlink()
        (log / "_last_checkpoint").write_bytes(pointer)
    milliseconds, memory = min(each for each, _ in results), max(each for _, each in results)
    print(f"{label:>24}{milliseconds:10.0f} ms{memory:7.0f} MiB{size:14,} bytes", flush=True)
    return milliseconds, memory


def memory_goal(memory: float) -> bool:
    return goal(f"under {MEMORY_GOAL_MIB} MiB: {memory:.0f}", memory < MEMORY_GOAL_MIB)


def compare(box: Sandbox, table: Path, name: str, uri: str) -> tuple[float, bool]:
    """Our milliseconds, and whether the goals are met."""
    ours, memory = best("pg_fabric", table, lambda: time_ours(box, name))
    theirs, _ = best(f"deltalake {version('deltalake')}", table, lambda: time_deltalake(box, uri))
    is_fast = goal(f"{SPEED_GOAL}x deltalake: {theirs / ours:.1f}x", theirs >= SPEED_GOAL * ours)
    return ours, is_fast & memory_goal(memory)


def write_table(box: Sandbox, table: Path, files: int) -> None:
    make_log.build(make_log.parse_arguments([str(table), f"--files={files}", "--touch"]))
    with box.connect() as db:
        hand_over(db, table)
    os.sync()
    print(f"{files:,} files in a folder:")


def main() -> bool:
    print(f"Best wall time of {RUNS}, on {len(os.sched_getaffinity(0))} cores.")
    table = public_folder("checkpoint").resolve() / "t"
    with sandbox(samples=False) as box:
        with box.connect() as db:
            create_folder_server(db, table.parent)
        write_table(box, table, SMALL)
        small, met = compare(box, table, "lake.dbo.t", str(table))

        print(f"The same in OneLake, with {1000 * LATENCY:g} ms added to each request:")
        lakehouse, traffic = box.lakehouse, box.fabric.traffic
        lakehouse.table_folder("t").parent.mkdir(parents=True, exist_ok=True)
        remote = table.rename(lakehouse.table_folder("t"))
        traffic.latency, traffic.is_recorded = LATENCY, False
        uri = f"az://{lakehouse.workspace.id}/{lakehouse.id}/{lakehouse.table_path('t')}"
        met &= compare(box, remote, "sales.dbo.t", uri)[1]
        shutil.rmtree(remote)

        write_table(box, table, LARGE)
        large, memory = best("pg_fabric", table, lambda: time_ours(box, "lake.dbo.t"))
    growth = large / small / (LARGE / SMALL)
    met &= goal(f"linear time: {growth:.2f}x as long for each file", growth <= GROWTH_GOAL)
    return not (met & memory_goal(memory))
