"""How soon after its COMMIT a running worker claims a job."""

import statistics
from datetime import timedelta

from emulator.samples import add_samples
from support.cluster import scalar
from support.jobs import job_in_state, sessions_closed
from support.sandbox import sandbox

RUNS = 50
TARGET_MS = 100


def main() -> bool:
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

    # The first may have found the worker still starting.
    del delays[0]
    print(
        f"COMMIT to claim, {RUNS} jobs: median {statistics.median(delays):.1f} ms, "
        f"worst {max(delays):.1f} ms (target: {TARGET_MS} ms)"
    )
    return max(delays) >= TARGET_MS
