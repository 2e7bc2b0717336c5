"""A fleet of 10,000 tables: the time and memory of a sweep, and the time of each view."""

import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support.cluster import Cluster, Connection, rows, scalar
from support.delta_logs import PROTOCOL, Log, add, metadata
from support.folders import public_folder
from support.jobs import worker_pids
from support.sandbox import DATABASE, Sandbox, sandbox
from support.servers import create_server

TABLES = 10_000
LAKEHOUSES = 15
ONE_NEEDS_WORK_IN = 5
LATENCY = 0.02
HISTORY_ROWS = 5_000_000
DAYS_OF_JOBS = 30
SMALL_FLEET = 200
SWEEPS = 100
RUNS = 3

SWEEP_GOAL_S = 15
REST_CALLS_A_MINUTE = 200
MEMORY_GOAL_MIB = 100
GROWTH_GOAL_MIB = 1
FLEET_GOAL_MS = 100

FLEET = "SELECT * FROM fabric.fleet"
READS = [
    FLEET,
    "SELECT * FROM fabric.plan()",
    "SELECT * FROM fabric.explain('lake0.dbo.t0')",
    "SELECT * FROM fabric.savings",
    "SELECT fabric.report()",
]
DISPATCH = "SELECT fabric_private.dispatch()"
BUSY_DISPATCH = f"{DISPATCH} -- with every session busy"
DISPATCHES = [DISPATCH, BUSY_DISPATCH]


def write_table(files_a_commit: int, rows_a_file: int) -> str:
    """Eleven commits and a checkpoint, with no data files behind them."""
    log = Log(public_folder("table"))
    state = [PROTOCOL, metadata()]
    log.create()
    for version in range(1, 11):
        names = (f"part-{version}-{number}.parquet" for number in range(files_a_commit))
        adds = [add(name, 100 * rows_a_file, rows_a_file) for name in names]
        log.commit(version, adds)
        state += adds
    log.checkpoint(10, state)
    return log.table


def await_checks(db: Connection) -> None:
    """Asks seldom and cheaply, so as to leave the cores to the sweep."""
    is_due = """SELECT EXISTS (SELECT FROM fabric_private.watch WHERE next_check_at <= now())
                    OR EXISTS (SELECT FROM fabric_private.sweep_scope
                               WHERE listed_at <= listing_asked_at)"""
    deadline = time.monotonic() + 1800
    while scalar(db, is_due):
        if time.monotonic() > deadline:
            raise TimeoutError("the sweep has not ended")
        time.sleep(0.1)


def sweep(db: Connection) -> None:
    db.execute("SELECT fabric.run_due(everything => true)")
    await_checks(db)


@contextmanager
def checked_fleet(tables: int, lakehouses: int) -> Iterator[tuple[Sandbox, Connection]]:
    """It is paused, so its proposals stay. Nothing is analyzed until we say so."""
    healthy, fragmented = write_table(1, 2_000_000), write_table(5, 5_000)
    settings = {"autovacuum": "off", "shared_buffers": "128MB", "max_wal_size": "4GB"}
    with sandbox(settings, samples=False) as box, box.connect() as db:
        db.execute("DROP SERVER sales CASCADE")
        for number in range(lakehouses):
            lakehouse = box.lakehouse.workspace.add_lakehouse(f"lake{number}")
            create_server(db, box.fabric, lakehouse, lakehouse.name, {"health_source": "delta_log"})
            for table in range(number * tables // lakehouses, (number + 1) * tables // lakehouses):
                content = healthy if table % ONE_NEEDS_WORK_IN else fragmented
                lakehouse.table_folder(f"t{table}").symlink_to(content)
        db.execute("SELECT fabric.pause()")
        db.execute("SELECT fabric.set_policy('*.*.*', quiet_for => '0')")
        await_checks(db)
        # The first sweep would have spent most of its time in the emulator's health procedure.
        for number in range(lakehouses):
            db.execute(f"ALTER SERVER lake{number} OPTIONS (DROP health_source)")
        sweep(db)
        yield box, db

        found = Counter(row["status"] for row in rows(db, FLEET))
        proposals = tables // ONE_NEEDS_WORK_IN
        if found != {"healthy": tables - proposals, "needs_work": proposals}:
            raise AssertionError(f"the fleet is {found}")


def sweeper_mib(db: Connection, field: str) -> float:
    [pid] = worker_pids(db, "sweeper")
    [kib] = re.findall(rf"{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(kib) / 1024


def time_sweeps(box: Sandbox, db: Connection) -> bool:
    fabric = box.fabric
    fabric.traffic.latency = LATENCY
    met = True
    print(
        f"{TABLES:,} unchanged tables in {LAKEHOUSES} lakehouses, {1000 * LATENCY:g} ms a request"
    )
    for _ in range(RUNS):
        fabric.traffic.requests.clear()
        fabric.sql.batches.clear()
        started = time.perf_counter()
        sweep(db)
        seconds = time.perf_counter() - started

        onelake = fabric.requests(service="onelake")
        listings = sum("_delta_log" in each.query.get("directory", "") for each in onelake)
        rest = len(fabric.requests(service="api"))
        print(
            f"  swept in {seconds:.1f} s (goal: {SWEEP_GOAL_S}): {listings:,} listings of logs, "
            f"{len(onelake) - listings} other OneLake requests, {rest} REST calls, "
            f"{len(fabric.sql.batches)} SQL batches"
        )
        met &= seconds < SWEEP_GOAL_S and listings == TABLES and rest <= REST_CALLS_A_MINUTE
        met &= len(onelake) - listings <= 2 * LAKEHOUSES  # its schemas, and the tables of one

    peak = sweeper_mib(db, "VmHWM")
    print(f"  the sweeper's peak resident memory: {peak:.0f} MiB (goal: {MEMORY_GOAL_MIB})")
    return met and peak < MEMORY_GOAL_MIB


def time_changed_sweep() -> None:
    """Every table is then a question to the SQL endpoint."""
    with checked_fleet(SMALL_FLEET, lakehouses=1) as (box, db):
        box.fabric.traffic.latency = box.fabric.sql.script.latency = LATENCY
        for _ in range(RUNS):
            db.execute("UPDATE fabric_private.watch SET log_state = NULL")
            box.fabric.sql.batches.clear()
            started = time.perf_counter()
            sweep(db)
            print(
                f"{SMALL_FLEET} changed tables swept in {time.perf_counter() - started:.2f} s, "
                f"with {len(box.fabric.sql.batches)} SQL batches"
            )


def add_history(db: Connection) -> None:
    """Checks over 80 days; and each day, a session a lakehouse and a job a proposal."""
    checks = HISTORY_ROWS // TABLES
    db.execute(f"""
        INSERT INTO fabric_private.health_record
        SELECT table_id, now() - ago * interval '80 days' / {checks}, snapshot_version,
               file_count + ago % 7, file_size_bytes, physical_row_count, deleted_row_count,
               anomaly_type
        FROM generate_series({checks}, 1, -1) ago,
             LATERAL (SELECT * FROM fabric_private.watch WHERE ago > 0 OFFSET 0) w;

        INSERT INTO fabric_private.fleet_record
        SELECT server_name, recorded_at - ago * interval '1 day', table_count, file_count + ago % 7,
               file_size_bytes, physical_row_count, deleted_row_count
        FROM generate_series(80, 1, -1) ago, fabric_private.fleet_record;

        CREATE TEMPORARY VIEW day AS
        SELECT now() - ago * interval '1 day' AS began_at,
               now() - ago * interval '1 day' + interval '20 s' AS ended_at
        FROM generate_series({DAYS_OF_JOBS}, 1, -1) ago;

        INSERT INTO fabric_private.session (
            server_name, role_name, workspace_id, lakehouse_id, ready_at, closed_at)
        SELECT server_name, role_name, workspace_id, lakehouse_id, began_at, ended_at
        FROM day, fabric_private.sweep_scope;

        INSERT INTO fabric_private.job (
            table_id, table_name, server_name, role_name, engine, action, options, conditional,
            reason, time_limit, by_policy, state, outcome, queued_at, submitted_at, finished_at)
        SELECT table_id, table_name, server_name, current_user, engine, action, options, true,
               p.reason, '1 hour', true, 'succeeded', 'improved', began_at, began_at, ended_at
        FROM day, fabric_private.proposal p JOIN fabric_private.watch USING (table_id);

        INSERT INTO fabric_private.track_record
        SELECT table_id, 'layout', max(finished_at), max(finished_at), 0, 0, 0
        FROM fabric_private.job GROUP BY table_id;

        UPDATE fabric_private.watch SET watched_since = now() - interval '80 days'""")


def best_ms(db: Connection, query: str) -> float:
    """Until the client has every row."""
    times = []
    for _ in range(RUNS):
        with db.transaction(force_rollback=True):
            if query in DISPATCHES:
                db.execute("SELECT fabric.resume(); SET LOCAL jit = off")  # as in the runner
            if query == BUSY_DISPATCH:
                db.execute(DISPATCH)
            started = time.perf_counter()
            db.execute(query, prepare=False)
            times.append(1000 * (time.perf_counter() - started))
    return min(times)


@contextmanager
def standby_of(primary: Cluster) -> Iterator[Connection]:
    standby = Cluster()
    options = ("--write-recovery-conf", "--checkpoint=fast", "--no-sync")
    primary.run("pg_basebackup", *options, "-D", standby.data_folder)
    with standby, standby.connect(DATABASE) as db:
        if not scalar(db, "SELECT pg_is_in_recovery()"):
            raise AssertionError("the copy is not a standby")
        yield db


def time_views(box: Sandbox, db: Connection) -> bool:
    add_history(db)
    columns = {"Never analyzed": {query: best_ms(db, query) for query in READS + DISPATCHES}}
    db.execute("VACUUM ANALYZE")
    columns["Analyzed"] = {query: best_ms(db, query) for query in READS + DISPATCHES}
    with standby_of(box.cluster) as standby:
        columns["Standby"] = {query: best_ms(standby, query) for query in READS}

    proposals = TABLES // ONE_NEEDS_WORK_IN
    print(
        f"With {HISTORY_ROWS:,} history rows, {DAYS_OF_JOBS * proposals:,} jobs and {proposals:,} "
        f"proposals, best of {RUNS} in ms (goal for fleet: {FLEET_GOAL_MS})"
    )
    print(f"{'':62}" + "".join(f"{heading:>16}" for heading in columns))
    for query in READS + DISPATCHES:
        times = (f"{column[query]:16.0f}" for column in columns.values() if query in column)
        print(f"  {query:60}" + "".join(times))
    return all(column[FLEET] < FLEET_GOAL_MS for column in columns.values())


def watch_memory() -> bool:
    """Shared buffers are left out: they fill up whatever we do."""
    sizes = []
    with checked_fleet(SMALL_FLEET, lakehouses=2) as (_, db):
        for _ in range(SWEEPS):
            sweep(db)
            sizes.append(sweeper_mib(db, "RssAnon"))
    early, late = max(sizes[:10]), max(sizes[-10:])
    print(
        f"{SWEEPS} sweeps of {SMALL_FLEET} tables: the sweeper's private memory is at most "
        f"{early:.1f} MiB after the first ten, and {late:.1f} MiB after the last ten"
    )
    return late - early < GROWTH_GOAL_MIB


def main() -> bool:
    with checked_fleet(TABLES, LAKEHOUSES) as (box, db):
        met = time_sweeps(box, db)
        met &= time_views(box, db)
    time_changed_sweep()
    met &= watch_memory()
    print("Goals met" if met else "Goals MISSED")
    return not met
