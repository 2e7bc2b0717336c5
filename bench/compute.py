"""The Spark compute that three rules spend on one history of 20 tables, and the health they get.

Each rule has its own copy of the tables, and runs once a day through the emulator's Livy.
"""

import os
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench.history import WORKLOADS, Table
from emulator import tokens
from emulator.catalog import Lakehouse
from emulator.health_procedure import HealthProcedure
from emulator.sessions import Session
from support.cluster import rows, scalar
from support.fleet import pass_time
from support.rest_client import RestClient, loopback_session
from support.sandbox import Sandbox, sandbox
from support.waiting import wait_for

DAYS = 5
GOAL = 0.5
STATED_SESSION_SECONDS = 10
ALL = "all"

# As in src/workers/step.c and step.h.
POLL_FRACTION = 6
SHORTEST_POLL = 0.25
LONGEST_POLL = 10


class Replay:
    """A copy of the tables, and what has been spent on each kind of them."""

    def __init__(self, lakehouse: Lakehouse) -> None:
        self.lakehouse = lakehouse
        self.tables = {name: Table(lakehouse, name) for name in WORKLOADS}
        self.figures: defaultdict[str, defaultdict[str, float]] = defaultdict(
            lambda: defaultdict(float)
        )
        for name, table in self.tables.items():
            WORKLOADS[name].begin(table)

    def count(self, table: str, **amounts: float) -> None:
        for kind in (WORKLOADS[table].kind, ALL):
            for figure, amount in amounts.items():
                self.figures[kind][figure] += amount

    def sample_health(self) -> None:
        """Called before and after each day's maintenance."""
        for name, table in self.tables.items():
            table.refresh()
            samples = 2 * DAYS
            self.count(
                name, files=len(table.files) / samples, deleted=table.deleted_rows() / samples
            )

    def bill(self, session: Session) -> None:
        """A statement is billed until the next one starts, and the first from the session's start.

        Commands that it runs side by side share its time equally.
        """
        starts = [session.ready_at, *(each.started_at for each in session.statements[1:])]
        kinds = {ALL}
        for statement, start, end in zip(
            session.statements, starts, [*starts[1:], session.closed_at], strict=True
        ):
            output = statement.output or {}
            if output.get("status") != "ok" or '"ename"' in output["data"]["text/plain"]:
                raise AssertionError(f"a command failed: {statement}")
            names = [name for name in self.tables if f"/{name}`" in statement.code]
            busy = statement.ended_at - statement.started_at
            for name in names:
                self.count(
                    name, commands=1, billed=(end - start) / len(names), busy=busy / len(names)
                )
                kinds.add(WORKLOADS[name].kind)
        for kind in kinds:
            self.figures[kind]["sessions"] += 1


class Livy:
    """The client of the two other rules. It polls as our runner does, and checks nothing."""

    def __init__(self, box: Sandbox, lakehouse: Lakehouse) -> None:
        self._url = box.fabric.api_url + RestClient(box.fabric, lakehouse).sessions_path
        self._http = loopback_session(box.fabric)
        self._http.headers["Authorization"] = f"Bearer {box.fabric.tenant.issue(tokens.POWER_BI)}"

    def optimize_in_one_session(self, tables: list[Table]) -> None:
        session = self._start(self._url, {"name": "nightly"}, "idle")
        for table in tables:
            code = f"spark.sql('OPTIMIZE {table.spark_name}').collect()"
            self._start(f"{session}/statements", {"code": code, "kind": "pyspark"}, "available")
        self._call("DELETE", session)

    def _start(self, collection: str, body: object, awaited_state: str) -> str:
        began = time.monotonic()
        url = f"{collection}/{self._call('POST', collection, body)['id']}"
        while (state := self._call("GET", url)["state"]) != awaited_state:
            if state not in ("starting", "waiting", "running"):
                raise AssertionError(f"{url} is {state}")
            delay = (time.monotonic() - began) / POLL_FRACTION
            time.sleep(min(max(delay, SHORTEST_POLL), LONGEST_POLL))
        return url

    def _call(self, method: str, url: str, body: object = None) -> Any:
        response = self._http.request(method, url, json=body)
        response.raise_for_status()
        return response.json() if response.content else None


def optimize_everything(box: Sandbox, replay: Replay) -> None:
    Livy(box, replay.lakehouse).optimize_in_one_session(list(replay.tables.values()))


def follow_tutorial(box: Sandbox, replay: Replay) -> None:
    livy = Livy(box, replay.lakehouse)
    for table in replay.tables.values():
        health = HealthProcedure()(table.folder)
        if not health:
            raise AssertionError(f"{table.folder} cannot be read")
        if health["PotentialAnomalyType"]:
            livy.optimize_in_one_session([table])


def run_policy(box: Sandbox, replay: Replay) -> None:
    """The workers find a day gone since they last looked."""
    is_done = """
        SELECT NOT EXISTS (SELECT FROM fabric_private.pending_check WHERE due_at <= now())
           AND NOT EXISTS (SELECT FROM fabric.plan() WHERE waiting_for IS NULL)
           AND NOT EXISTS (SELECT FROM fabric_private.job WHERE finished_at IS NULL)
           AND NOT EXISTS (SELECT FROM fabric_private.session WHERE closed_at IS NULL)"""
    with box.connect() as db:
        if rows(db, "TABLE fabric.policies"):
            pass_time(db, "1 day")
        else:
            # The day's writes were replayed a moment ago, and no writer is running.
            db.execute("SELECT fabric.set_policy('sales.*.*', quiet_for => '0')")
        wait_for(
            lambda: not box.fabric.livy.live_sessions() and scalar(db, is_done),
            "the day's work",
            timeout=1800,
        )


RULES: dict[str, Callable[[Sandbox, Replay], None]] = {
    "everything": optimize_everything,
    "tutorial": follow_tutorial,
    "pg_fabric": run_policy,
}


def write_day(box: Sandbox, replays: list[Replay], day: int) -> None:
    spark = box.fabric.spark
    with ThreadPoolExecutor(len(replays)) as pool:
        writes = [
            pool.submit(workload.live, replay.tables[name], day, spark)
            for name, workload in WORKLOADS.items()
            for replay in replays
        ]
    for write in writes:
        write.result()


def warm_up(box: Sandbox) -> None:
    """Have the JVM load and compile what maintenance needs, on a table of each kind."""
    lakehouse = box.lakehouse.workspace.add_lakehouse("warm_up")
    workloads = {each.kind: each for each in WORKLOADS.values()}
    workloads["again"] = workloads["streaming"]
    for name, workload in workloads.items():
        table = Table(lakehouse, name)
        workload.begin(table)
        workload.live(table, 1, box.fabric.spark)
        Livy(box, lakehouse).optimize_in_one_session([table])

    cold, *_, warm = (
        statement.ended_at - statement.started_at
        for session in box.fabric.livy.sessions
        for statement in session.statements
    )
    print(f"Not billed: the JVM's first OPTIMIZE took {cold:.1f} s, and one like it {warm:.1f} s")


def spark_cpu_seconds(box: Sandbox) -> float:
    """Unlike the time on the clock, it depends little on what else the machine is doing."""
    gateway: Any = box.fabric.spark.sparkContext._gateway
    fields = Path(f"/proc/{gateway.proc.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def replay_history(box: Sandbox) -> dict[str, Replay]:
    workspace = box.lakehouse.workspace
    replays = {
        rule: Replay(box.lakehouse if rule == "pg_fabric" else workspace.add_lakehouse(rule))
        for rule in RULES
    }
    order = list(RULES)
    for day in range(1, DAYS + 1):
        write_day(box, list(replays.values()), day)
        for rule in order:
            replays[rule].sample_health()
            cpu_before = spark_cpu_seconds(box)
            RULES[rule](box, replays[rule])
            replays[rule].figures[ALL]["cpu"] += spark_cpu_seconds(box) - cpu_before
            replays[rule].sample_health()
        # Neither a warmer JVM nor a busier machine is always the same rule's lot.
        order.append(order.pop(0))
        print(f"day {day} done", flush=True)

    for replay in replays.values():
        for session in box.fabric.livy.sessions:
            if session.lakehouse is replay.lakehouse:
                replay.bill(session)
        for name, table in replay.tables.items():
            replay.count(name, rewritten=table.bytes_rewritten)
    for name in WORKLOADS:
        if len({replay.tables[name].live_rows() for replay in replays.values()}) != 1:
            raise AssertionError(f"the copies of {name} have different numbers of rows")
    return replays


def print_figures(replays: dict[str, Replay]) -> None:
    print(
        f"{'Tables':17}{'Rule':11}{'Commands':>9}{'Sessions':>9}{'Billed s':>9}{'Command s':>10}"
        f"{'MB rewritten':>13}{'Mean files':>11}{'Mean deleted':>13}"
    )
    for kind in dict.fromkeys([*(each.kind for each in WORKLOADS.values()), ALL]):
        for rule, replay in replays.items():
            of = replay.figures[kind]
            print(
                f"{kind:17}{rule:11}{of['commands']:9.0f}{of['sessions']:9.0f}{of['billed']:9.1f}"
                f"{of['busy']:10.1f}{of['rewritten'] / 1e6:13.1f}{of['files']:11.1f}"
                f"{of['deleted']:13,.0f}"
            )
    cpu = (f"{rule} {replay.figures[ALL]['cpu']:.1f}" for rule, replay in replays.items())
    print(f"Spark's CPU seconds: {', '.join(cpu)}")


def main() -> bool:
    with sandbox(samples=False) as box:
        warm_up(box)
        replays = replay_history(box)
    print_figures(replays)

    everything, tutorial, ours = (replay.figures[ALL] for replay in replays.values())
    ratio = ours["billed"] / tutorial["billed"]
    is_as_healthy = all(ours[figure] <= tutorial[figure] for figure in ("files", "deleted"))
    our_total, their_total = (
        each["billed"] + STATED_SESSION_SECONDS * each["sessions"] for each in (ours, tutorial)
    )
    print(
        f"Billed seconds: {ratio:.2f} of the tutorial's (the goal is {GOAL:g}), and "
        f"{ours['billed'] / everything['billed']:.2f} of optimizing everything's\n"
        f"Tables are {'no ' if is_as_healthy else ''}less healthy than under the tutorial\n"
        f"Not measured: if each session cost {STATED_SESSION_SECONDS} s more, the first ratio "
        f"would be {our_total / their_total:.2f}"
    )
    met = ratio <= GOAL and is_as_healthy
    print("Goal met" if met else "Goal MISSED")
    return not met
