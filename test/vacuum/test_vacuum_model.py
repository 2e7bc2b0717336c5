"""On random histories, vacuums and holds are allowed just when a model of Delta finds no harm.

No job runs. When a vacuum is allowed, the model deletes what Spark would.
"""

import random
from collections import Counter

from psycopg import errors

from support.ageing import DAY_MS, HOUR_MS
from support.delta_model import Lake, blobs
from support.delta_model_files import SPELLINGS, LakeFiles, Placement
from support.delta_model_writers import Writers
from support.servers import create_server
from support.vacuum_histories import seeds
from support.written_tables import days_ago

# The last two are rare: only a held feed needs a file, in the table and in a clone's source.
USUAL_SEEDS = "1-60,205,304"
WEEK_MS = 7 * DAY_MS
JOB_TIMEOUT_MS = 6 * HOUR_MS
REFUSALS = (errors.ObjectNotInPrerequisiteState, errors.DependentObjectsStillExist)


class Disagreement(Exception):
    pass


class History:
    """Weeks of other programs' work, and then a few calls of ours among more of it."""

    def __init__(self, seed, db, lakehouses, tally):
        self.db, self.lakehouses, self.tally = db, lakehouses, tally
        self.rng = random.Random(seed)
        self.lake = Lake()
        self.files = LakeFiles(self.lake)
        self.writers = Writers(self.lake, self.rng, f"t{seed}")
        self.now = days_ago(0)
        self.story = []
        self.raises = {}

    def run(self):
        rng, tables = self.rng, self.lake.tables
        span = rng.choice([12, 20, 30, 45])
        ages = [rng.randrange(span) + self.part_of_day() for _ in range(rng.randint(8, 30))]
        self.writers.time = self.now - int((span + 0.5) * DAY_MS)
        self.writers.create()
        for age in sorted(ages, reverse=True):
            self.write(self.now - int(age * DAY_MS))

        self.writers.time = self.now - 600_000
        for _ in range(rng.randint(1, 3)):
            for _ in range(rng.randint(0, 4)):
                step = rng.choice([self.hold, self.hold, self.queue_raise, self.write_now])
                step(rng.choice(tables))
            littered = [table for table in tables if self.lake.doomed(self.now, table, 7)]
            self.vacuum(rng.choice(littered * 4 + tables))
            if held := [table for table in tables if table.holds]:
                self.release(rng.choice(held))

    def part_of_day(self):
        """Of an age. At 0.8, a commit leaves its window before the job's deadline.

        None is nearer to an edge: the job would wait for that, as test_vacuum_timing.py shows.
        """
        return (
            0.8 + self.rng.random() / 10_000
            if self.rng.random() < 0.15
            else self.rng.uniform(0.1, 0.7)
        )

    def write(self, time):
        self.writers.time = time
        self.story.append(f"{(self.now - time) / DAY_MS:.1f} days ago: {self.writers.step()}")

    def write_now(self, _table):
        self.write(self.writers.time + 1000)

    def call(self, function, table, arguments="", *, keep=True):
        """The row that one of our functions gives, and its refusal. One of them is None."""
        for new in self.lake.tables[len(self.files.placements) :]:
            where = self.rng.choice(self.lakehouses)
            spelling = self.rng.choice(list(SPELLINGS))
            self.files.placements[new.name] = Placement(where, spelling, self.rng.random() < 0.7)
            self.story.append(f"{new.name} is in {where.name}, and spells URLs with {spelling}")
        self.files.sync()
        home = self.files.placements[table.name].lakehouse
        call = f"fabric.{function}('{home.name}.dbo.{table.name}'{arguments})"
        self.story.append(call)
        try:
            with self.db.transaction(force_rollback=not keep):
                return self.db.execute(f"SELECT * FROM {call}").fetchall(), None
        except REFUSALS as error:
            self.story.append(f"  refused: {error.diag.message_primary}")
            return None, error

    def hold(self, table):
        # A hold on the last commit that dropped a file needs that file for its feed alone.
        drops = [
            n for n, v in enumerate(table.versions) if v.removed and v.time < self.now - WEEK_MS
        ]
        number = self.rng.choice([self.rng.randrange(len(table.versions)), *drops[-1:]])
        is_whole = self.lake.can_hold(table, number)
        _, refusal = self.call("add_hold", table, f", 'audit', {number}")
        self.tally["holds refused" if refusal else "holds accepted"] += 1
        if refusal and is_whole:
            raise Disagreement("a hold was refused, though nothing is lost")
        if not refusal and not is_whole:
            raise Disagreement("a hold was accepted on what is already lost")
        if not refusal:
            table.holds.append(number)

    def release(self, table):
        self.call("release_hold", table, ", 'audit'")
        table.holds.clear()

    def queue_raise(self, table):
        if table not in self.raises:
            days = table.latest.properties.retention_days + self.rng.choice([7, 30])
            queued, refusal = self.call("set_retention", table, f", '{days} days', force => true")
            if not refusal:
                self.raises[table], table.queued_retention_days = queued[0][2], days
                self.tally["raises queued"] += 1

    def finish_raise(self, table):
        """A table's jobs run in order, so its own raise ends before its vacuum's last check."""
        self.db.execute("SELECT fabric.cancel(%s)", [self.raises.pop(table)])
        self.writers.time += 1000
        table.alter(self.writers.time, retention_days=table.queued_retention_days)
        table.queued_retention_days = 0
        self.story.append(f"the raise of {table.name} has run")

    def vacuum(self, table):
        if table in self.raises:
            self.finish_raise(table)
        days, retain = table.latest.properties.retention_days, ""
        if self.rng.random() < 0.15:
            days = self.rng.randint(1, days)
            retain = f", retain => '{days} days'"
        force = ", force => true" if retain or days < 7 else ""
        doomed = self.lake.doomed(self.now, table, days)
        if self.rng.random() < 0.1:
            listed, _ = self.call("vacuum_dry_run", table, retain)
            if {path for path, *_ in listed} != {blob.path for blob in doomed}:
                raise Disagreement("the preview lists other files than Spark would delete")

        _, refusal = self.call("vacuum", table, retain + force, keep=False)
        # Spark may fix its cutoff at any time until the job's deadline. For the table's own
        # window, a statement that starts late waits or stops: see test_vacuum_timing.py.
        deadline = self.now + JOB_TIMEOUT_MS
        at_once, late = self.touched(table, days, self.now), self.touched(table, days, deadline)
        unguarded = [p for p in late if p.table is not table or p.cause != "window"]
        broken = [promise for promise in at_once + unguarded if self.lake.is_readable(promise)]
        if not refusal:
            if broken:
                raise Disagreement(f"a vacuum was allowed that breaks {broken[0]}")
            self.tally["vacuums that deleted files" if doomed else "vacuums of nothing"] += 1
            self.lake.delete(doomed)
        elif broken:
            is_clone = all(promise.table is not table for promise in broken)
            self.tally[f"vacuums refused for {'a clone' if is_clone else 'the table'}"] += 1
        elif not all(map(self.lake.is_readable, at_once + late)) or self.is_damaged(table):
            self.tally["vacuums refused amid earlier losses"] += 1
        elif any(p.table is not table for p in self.touched(table, days, self.now, deadline)):
            self.tally["vacuums refused for a clone's last hours"] += 1
        else:
            raise Disagreement("a vacuum was refused, though it harms nobody")

    def touched(self, table, days, promised_at, deleted_at=None):
        doomed = self.lake.doomed(deleted_at or promised_at, table, days)
        return [p for p in self.lake.promises(promised_at, table, days) if p.needs & doomed]

    def is_damaged(self, table):
        """The manual says that these refuse a vacuum, whatever it would delete."""
        has_lost_hold = any(not t.is_in_log(n) for t in self.lake.tables for n in t.holds)
        return has_lost_hold or not self.lake.has(blobs(table.latest.live))


def test_nothing_promised_is_lost_and_nothing_harmless_is_refused(fabric, lakehouse, sales):
    gold = lakehouse.workspace.add_lakehouse("Gold")
    create_server(sales, fabric, gold, "gold")
    chosen = seeds("PGF_MODEL_SEEDS", USUAL_SEEDS)
    tally, failures = Counter(), {}
    for seed in chosen:
        history = History(seed, sales, [lakehouse, gold], tally)
        try:
            # No worker sees a job that is never committed.
            with sales.transaction(force_rollback=True):
                history.run()
        except Disagreement as disagreement:
            failures[seed] = str(disagreement)
            print(f"Seed {seed}: {disagreement}", *history.story, sep="\n    ")
        history.files.remove()
        fabric.traffic.requests.clear()
    print(f"{len(chosen)} histories:", dict(sorted(tally.items())))
    assert not failures

    # Agreement would prove little if the histories were tame. A few seeds may be, by chance.
    if len(chosen) >= 60:
        shares = {"vacuums that deleted files": 0.25, "holds accepted": 0.25, "raises queued": 0.1}
        shares |= {"vacuums refused for a clone": 0.05, "vacuums refused for the table": 0.05}
        shares |= {"holds refused": 0.03}
        assert all(tally[name] >= share * len(chosen) for name, share in shares.items()), tally
