"""The VACUUM preview beside deltalake's and Spark's own DRY RUN, and a fleet's vacuums."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from unittest.mock import patch

from bench import make_log
from bench.delta_log import memory_mib
from emulator.spark import spark_session
from support.cluster import REPOSITORY, Cluster, scalar
from support.folders import public_folder
from support.sandbox import sandbox
from support.stand_in import NoSpark
from support.waiting import wait_for
from support.written_tables import WrittenTable, add, overwritten

DATABASE = "bench"
SMALL, LARGE = 100_000, 1_000_000
SPEED_GOALS = {"deltalake": 2, "Spark": 20}
GROWTH_GOAL = 1.5
MEMORY_GOAL_MIB = 200

FLEETS = 50, 400
ONE_CLONE_IN = 10
JOBS = 50

# The tests' Spark is tuned for tiny tables, which would be unfair to it here.
SPARK_SETTINGS = {
    "spark.sql.codegen.wholeStage": "true",
    "spark.sql.codegen.factoryMode": "FALLBACK",
    "spark.sql.shuffle.partitions": "2",
    "spark.databricks.delta.snapshotPartitions": "2",
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "2",
}


def best_of(runs: int, count_files: Callable[[], int]) -> tuple[float, int]:
    """The best milliseconds after a warm-up, and the count."""
    samples = []
    for _ in range(runs + 1):
        started = time.perf_counter()
        files = count_files()
        samples.append(1000 * (time.perf_counter() - started))
    return min(samples[1:]), files


def time_sql(cluster: Cluster, table: Path, query: str, runs: int) -> tuple[float, int, float]:
    """Also returns the backend's peak MiB above its start."""
    with cluster.connect(DATABASE) as connection:
        idle = memory_mib(connection, "VmRSS")
        statement = f"SELECT * FROM fabric.{query}".encode()
        timed = best_of(runs, lambda: len(connection.execute(statement, [str(table)]).fetchall()))
        return *timed, memory_mib(connection, "VmHWM") - idle


def time_deltalake(table: Path) -> tuple[float, int]:
    command = [sys.executable, "-m", "bench.peer_bench", str(table), "--runs=3"]
    output = subprocess.check_output([*command, "--peers", "vacuum-full"], cwd=REPOSITORY)
    report = json.loads(output)["vacuum-full"]
    return report["best_wall_ms"], report["figures"]["files_to_delete"]


def time_spark(table: Path) -> tuple[float, int]:
    os.environ["_JAVA_OPTIONS"] = "-XX:TieredStopAtLevel=4"
    spark = spark_session()
    for name, value in SPARK_SETTINGS.items():
        spark.conf.set(name, value)

    def count_files() -> int:
        found = spark.sql(f"VACUUM delta.`{table}` DRY RUN").collect()
        return sum(row.path.endswith((".parquet", ".bin")) for row in found)

    return best_of(3, count_files)


def report(name: str, milliseconds: float, files: int, remark: str) -> None:
    print(f"{name:>32}{milliseconds:10.1f} ms{files:10,} rows  {remark}", flush=True)


def time_ours(cluster: Cluster, table: Path, files: int) -> tuple[float, float]:
    """Writes the table. Returns the full preview's milliseconds, and the most MiB of any call."""
    facts = make_log.build(make_log.parse_arguments([str(table), f"--files={files}", "--touch"]))
    print(f"{facts['vacuum']['stored_files']:,} files in storage:")
    results = {
        query: time_sql(cluster, table, query, 9 if files == SMALL else 3)
        for query in ("vacuum_dry_run(%s)", "vacuum_summary(%s)")
    }
    for query, (milliseconds, rows, memory) in results.items():
        report(query.replace("(%s)", ""), milliseconds, rows, f"{memory:.0f} MiB")

    # A few more tombstones expire while we work.
    milliseconds, rows, _ = results["vacuum_dry_run(%s)"]
    if not 1 <= rows / facts["vacuum"]["files_to_delete"] < 1.01:
        raise AssertionError(f"the preview lists {rows} files, against {facts['vacuum']}")
    return milliseconds, max(memory for *_, memory in results.values())


def time_fleet(tables: int) -> tuple[float, float]:
    """The milliseconds for each table that a vacuum policy checks, and each of its first jobs."""
    with (
        patch("emulator.sessions.Interpreter", NoSpark),
        sandbox(samples=False) as box,
        box.connect() as db,
    ):
        for number in range(tables):
            overwritten(box.lakehouse.table_folder(f"t{number}"))
            if number % ONE_CLONE_IN == 0:
                path = f"{box.lakehouse.table_uri(f't{number}')}/v2.parquet"
                WrittenTable(box.lakehouse.table_folder(f"c{number}")).commit(1, add("", path=path))

        def time_each(name: str, call: str, count: int, progress: str) -> float:
            started, requests = time.perf_counter(), len(box.fabric.traffic.requests)
            db.execute(f"SELECT fabric.{call}".encode())
            wait_for(lambda: scalar(db, progress) >= count, name, timeout=600)
            milliseconds = 1000 * (time.perf_counter() - started) / count
            each = (len(box.fabric.traffic.requests) - requests) / count
            print(f"{f'{name}, {tables} tables':>32}{milliseconds:10.1f} ms{each:10.0f} requests")
            return milliseconds

        db.execute("ALTER SERVER sales OPTIONS (ADD health_source 'delta_log')")
        db.execute("ALTER SERVER sales OPTIONS (ADD calls_per_minute '9999')")
        db.execute("SELECT fabric.pause()")
        policy = "set_policy('sales.*.*', optimize => false, vacuum => true)"
        proposed = "SELECT count(*) FROM fabric_private.proposal"
        succeeded = "SELECT count(*) FROM fabric.jobs WHERE state = 'succeeded'"
        return (
            time_each("check", policy, tables, proposed),
            time_each("job", "resume()", JOBS, succeeded),
        )


def fleet_goals() -> list[bool]:
    print("For each table of a fleet on the emulator, without Spark:")
    small, large = map(time_fleet, FLEETS)
    return [
        goal(f"linear {name}: {after / before:.2f}x as long each", after <= GROWTH_GOAL * before)
        for name, before, after in zip(("checks", "jobs"), small, large, strict=True)
    ]


def goal(text: str, is_met: bool) -> bool:
    print(f"{'met' if is_met else 'MISSED'}: {text}")
    return is_met


def main() -> bool:
    releases = f"deltalake {version('deltalake')} and Spark {version('pyspark')}"
    print(f"Best wall time on {len(os.sched_getaffinity(0))} cores, beside {releases}.")
    table = public_folder("vacuum") / "table"
    met = fleet_goals()
    with Cluster() as cluster:
        cluster.create_database(DATABASE)
        small, _ = time_ours(cluster, table, SMALL)
        for peer, measure in (("deltalake", time_deltalake), ("Spark", time_spark)):
            milliseconds, files = measure(table)
            report(peer, milliseconds, files, f"{milliseconds / small:.0f}x ours")
            least = SPEED_GOALS[peer]
            met.append(goal(f"{least}x faster than {peer}", milliseconds >= least * small))
        shutil.rmtree(table)
        large, memory = time_ours(cluster, table, LARGE)
    growth = large / small / (LARGE / SMALL)
    met.append(goal(f"linear time: {growth:.2f}x as long for each file", growth <= GROWTH_GOAL))
    met.append(goal(f"under {MEMORY_GOAL_MIB} MiB: {memory:.0f}", memory < MEMORY_GOAL_MIB))
    return not all(met)
