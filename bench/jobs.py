"""How soon after its COMMIT a job is claimed, and how soon a small native one is seen to end."""

import statistics
import time
from datetime import timedelta

from emulator.samples import add_samples
from support.cluster import scalar
from support.folder_servers import create_folder_server, hand_over
from support.folders import public_folder
from support.jobs import job_in_state, sessions_closed
from support.sandbox import sandbox
from support.written_tables import overwritten

RUNS = 50
TARGET_MS = 100


def claim_delays() -> list[float]:
    delays: list[float] = []
    with sandbox(samples=False) as box, box.connect() as db:
        add_samples(box.lakehouse, "DimStore")
        box.fabric.livy.script.hold_start = True
        # Fifty sessions in a few seconds would have to wait for Fabric's quota.
        db.execute("ALTER SERVER sales OPTIONS (ADD calls_per_minute '9999')")
        for _ in range(RUNS + 1):
            with db.transaction():
                job_id = scalar(db, "SELECT job_id FROM fabric.optimize('DimStore')")
                before_commit = scalar(db, "SELECT clock_timestamp()")
            claimed = job_in_state(db, job_id, "submitting")["started_at"]
            delays.append((claimed - before_commit) / timedelta(milliseconds=1))
            db.execute("SELECT fabric.cancel(%s)", [job_id])
            sessions_closed(box.fabric)

    return delays


def native_times() -> list[float]:
    """From the call of set_retention on a folder until wait returns."""
    times: list[float] = []
    root = public_folder("lake")
    overwritten(root / "t")
    with sandbox(samples=False) as box, box.connect() as db:
        create_folder_server(db, root)
        hand_over(db, root)
        for hours in range(200, 200 + RUNS + 1):
            start = time.perf_counter()
            query = "SELECT job_id FROM fabric.set_retention('lake.dbo.t', %s)"
            db.execute("CALL fabric.wait(%s)", [scalar(db, query, f"{hours} hours")])
            times.append((time.perf_counter() - start) * 1000)
    return times


def summary(times: list[float]) -> str:
    return f"{len(times)} jobs: median {statistics.median(times):.1f} ms, worst {max(times):.1f} ms"


def main() -> bool:
    # The first of each may have found the workers still starting.
    delays = claim_delays()[1:]
    print(f"COMMIT to claim, {summary(delays)} (target: {TARGET_MS} ms)")
    print(f"A native job, from the call to the end of wait, {summary(native_times()[1:])}")
    return max(delays) >= TARGET_MS
