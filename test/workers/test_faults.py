"""Two hundred jobs on all engines, and a policy's, through crashes and a Fabric that misbehaves.

PGF_FAULT_SEED picks the jobs, and which requests meet which trouble.
"""

import itertools
import os
import random
import re
from collections import Counter
from contextlib import suppress

import psycopg

from emulator.faults import Fault
from support.cluster import rows, scalar
from support.delta_logs import add, remove
from support.engines import ENGINES, import_notebooks
from support.fleet import fleet, make_table
from support.jobs import kill_worker, sessions_closed, worker_pids
from support.servers import create_server
from support.waiting import wait_for
from support.written_tables import overwritten

JOBS = 200
FILES = 20
ROWS_PER_FILE = 5_000
LANES = ["livy"] * 5 + ["maintenance_job"] * 4 + ["notebook"] * 3
OPTIONS = {"request_timeout": "1s", "health_source": "delta_log"}

SESSIONS, SESSION = "/sessions$", "/sessions/[^/]+$"
STATEMENTS, STATEMENT = "/statements$", r"/statements/\d+$"
INSTANCES, INSTANCE = "/jobs/instances$", "/jobs/instances/[^/]+$"
EXIT_VALUE = "/execute/instances/[^/]+$"
SUBMIT = {
    "livy": STATEMENTS,
    "maintenance_job": "/tableMaintenance/instances$",
    "notebook": "/execute/instances$",
}

DEATHS = [
    *(f"{who} {how}" for who in ("runner", "job worker") for how in ("terminated", "killed")),
    "immediate shutdown",
    "postmaster killed",
]

# Where a crash finds a job. The last is after the intent is committed, and before the answer.
MOMENTS = {
    "queued": "state = 'queued'",
    "submitting": "state = 'submitting' AND submitted_at IS NULL",
    "running": "state = 'running'",
    "cancelling": "state = 'running' AND server_name <> 'watched'",
    "unknown": "state = 'unknown' AND submitted_at > since",
    "sending": "state = 'submitting' AND submitted_at > since",
}


def troubles(rng):
    """Each strikes once, at a request that every run is long enough to make."""
    later = {"headers": {"Retry-After": "1"}}
    huge = {"status": 200, "body": bytes(65 << 20)}
    anywhere = [{"status": 500}, {"status": 503}, {"status": 429, **later}, {"delay": 0.2}]
    anywhere += [{"drop": True}, {"cut": True}]
    lost = [{"lose_answer": True}, *({"lose_answer": True, "status": n} for n in (502, 520))]
    submitting = [*anywhere, *lost, {"status": 430, **later}, {"status": 401}]
    plans = [
        ("POST", SESSIONS, 4, [*anywhere, *lost, {"status": 430, **later}]),
        ("POST", SUBMIT["livy"], 25, [*submitting, *lost, {"lose_answer": True, **huge}]),
        ("POST", SUBMIT["maintenance_job"], 20, submitting),
        ("POST", SUBMIT["notebook"], 15, submitting),
        ("GET", STATEMENT, 30, [*anywhere * 2, huge, {"hang": True}, {"status": 401}]),
        ("GET", SESSION, 50, anywhere * 2),
        ("GET", STATEMENTS, 4, anywhere),
        ("DELETE", SESSION, 4, [{"status": 500}, {"drop": True}, {"lose_answer": True}]),
        ("GET", INSTANCE, 60, [*anywhere * 2, {"status": 404}, {"status": 401}]),
        ("GET", INSTANCES, 4, anywhere),
        ("GET", EXIT_VALUE, 10, anywhere),
        ("GET", "/notebooks$", 15, anywhere),
        ("GET", "_delta_log/", 200, anywhere * 2),
        ("POST", "/token$", 50, anywhere),
    ]
    return [
        Fault(method, pattern, skip=rng.randrange(among), **kind)
        for method, pattern, among, kinds in plans
        for kind in kinds
    ]


def tables_in(statement):
    """By location or by name, as each engine's code gives them."""
    return set(re.findall(r"\btable_\d+\b", statement.code))


class Run:
    def __init__(self, fabric, cluster, rng):
        self.fabric, self.cluster, self.rng = fabric, cluster, rng
        self.db = cluster.connect()
        self.names, self.engines, self.job_ids = {}, {}, {}
        self.optimized, self.vacuumed = {}, {}
        self.held, self.cancelled, self.done = set(), set(), set()
        self.obstacles = []

    def queue_jobs(self, workspace):
        """None is due until it is released."""
        self.db.execute("CREATE EXTENSION pg_fabric")
        lanes = {f"lane{number}": engine for number, engine in enumerate(LANES)}
        lakehouses = [workspace.add_lakehouse(name) for name in lanes]
        import_notebooks(self.fabric, lakehouses[0])
        for each in lakehouses:
            options = OPTIONS | ENGINES[lanes[each.name]]
            create_server(self.db, self.fabric, each, each.name, options)

        for number in range(JOBS):
            table, lakehouse = f"table_{number}", self.rng.choice(lakehouses)
            self.names[table] = f"{lakehouse.name}.dbo.{table}"
            self.engines[table] = lanes[lakehouse.name]
            if number % 3 == 0:
                self.vacuumed[table] = overwritten(lakehouse.table_folder(table))
            else:
                self.optimized[table] = make_table(lakehouse, table, FILES)

        with self.db.transaction():
            for table in self.names:
                action = "vacuum" if table in self.vacuumed else "optimize"
                query = f"SELECT job_id FROM fabric.{action}(%s)"
                self.job_ids[table] = scalar(self.db, query, self.names[table])
            self.db.execute("UPDATE fabric_private.job SET next_step_at = now() + '1 day'")

    def set_policy(self, workspace):
        """Its jobs are the only ones that share statements."""
        self.watched = workspace.add_lakehouse("watched")
        make_table(self.watched, "fine")
        create_server(self.db, self.fabric, self.watched, "watched", OPTIONS)
        self.db.execute("SELECT fabric.set_budget('watched', max_sessions => 100)")
        self.db.execute("SELECT fabric.set_policy('watched.*.*', cooldown => '0')")

    def give_policy_work(self):
        for _ in range(2):
            table = f"table_{len(self.optimized) + len(self.vacuumed)}"
            self.optimized[table] = make_table(self.watched, table, FILES)
        self.db.execute("SELECT fabric.run_due(everything => true)")

    def stand_in(self, statement):
        """Leaves the traces that Spark would, by which a job whose answer was lost is judged."""
        for table in tables_in(statement) - self.done:
            self.done.add(table)
            if table in self.vacuumed:
                (self.vacuumed[table].folder / "v0.parquet").unlink()
            else:
                log = self.optimized[table]
                gone = [remove(f"part-{number}.parquet") for number in range(FILES)]
                whole = add("whole.parquet", rows=FILES * ROWS_PER_FILE)
                actions = [{"commitInfo": {"operation": "OPTIMIZE"}}, *gone, whole]
                log.commit(1, actions, "tmp").rename(log.path(1))

    def sent(self):
        """How often each table's command reached Spark."""
        runs = [each.session for each in self.fabric.scheduler.instances if each.session]
        sessions = [*self.fabric.livy.sessions, *runs]
        return Counter(t for each in sessions for sent in each.statements for t in tables_in(sent))

    def release(self, tables):
        due = "UPDATE fabric_private.job SET next_step_at = now() WHERE job_id = ANY (%s)"
        self.db.execute(due, [[self.job_ids[each] for each in tables]])
        self.db.execute("SELECT fabric.resume()")

    def try_to_hold(self, tables):
        """The vacuum may win the race, and then the hold is refused."""
        for table in tables:
            if table in self.vacuumed and self.rng.random() < 0.3:
                with suppress(psycopg.Error):
                    self.db.execute("SELECT fabric.add_hold(%s, 'test', 0)", [self.names[table]])
                    self.held.add(table)

    def obstruct(self, fault):
        self.obstacles.append(fault)
        self.fabric.traffic.faults.insert(0, fault)

    def reach(self, moment, tables):
        """Release the tables, and keep a job of the first one's engine at that moment."""
        engine = self.engines[tables[0]]
        since = scalar(self.db, "SELECT now()")
        self.fabric.livy.script.hold_statements = moment in ("running", "cancelling")
        if moment == "submitting":
            self.obstruct(Fault("GET", f"/{tables[0]}/_delta_log/", delay=0.5, times=None))
        elif moment == "unknown":
            self.obstruct(Fault("POST", SUBMIT[engine], lose_answer=True))
        elif moment == "sending":
            self.obstruct(Fault("POST", SUBMIT[engine], delay=0.5, times=None))
        self.release(tables)

        query = f"""SELECT min(job_id) FROM fabric.jobs, CAST(%s AS timestamptz) since
                    WHERE engine = %s AND {MOMENTS[moment]}"""
        job_id = wait_for(lambda: scalar(self.db, query, since, engine), f"{engine}: {moment}")
        if moment == "cancelling":
            self.obstruct(Fault("POST", "/cancel$", delay=0.5, times=None))
            self.db.execute("SELECT fabric.cancel(%s)", [job_id])
            self.cancelled.add(job_id)

    def crash(self, death):
        victim, _, how = death.rpartition(" ")
        if how == "terminated":
            for pid in wait_for(lambda: worker_pids(self.db, victim)):
                self.db.execute("SELECT pg_terminate_backend(%s, 10000)", [pid])
        elif how == "killed" and victim != "postmaster":
            kill_worker(self.cluster, self.db, victim)
        elif death == "immediate shutdown":
            self.cluster.restart(mode="immediate")
        else:
            self.cluster.kill()
            self.cluster.start()
        self.db.close()
        self.db = self.cluster.connect()

        self.fabric.livy.script.hold_statements = False
        while self.obstacles:
            self.fabric.traffic.faults.remove(self.obstacles.pop())
        self.db.execute("SELECT fabric.run_due()")  # starts a runner without five seconds' delay


def crashes(rng):
    """Each death at each moment. Each engine meets every moment, and every death."""
    engines = rng.sample(list(SUBMIT), len(SUBMIT))
    pairs = itertools.product(enumerate(DEATHS), enumerate(MOMENTS))
    plan = [(death, moment, engines[(d + m) % len(engines)]) for (d, death), (m, moment) in pairs]
    return rng.sample(plan, len(plan))


def test_no_job_is_lost_stuck_or_sent_twice(fabric, lakehouse, make_cluster, no_jvm):
    rng = random.Random(int(os.environ.get("PGF_FAULT_SEED", "1")))
    run = Run(fabric, make_cluster({"fabric.databases": "postgres"}, preload=True), rng)
    run.queue_jobs(lakehouse.workspace)
    run.set_policy(lakehouse.workspace)
    faults = [fabric.inject(each) for each in troubles(rng)]
    fabric.livy.script.before_statement = run.stand_in
    fabric.tenant.token_lifetime = 4

    plan = crashes(rng)
    waiting = list(run.names)
    # Each batch has a compaction for its crash to find, since a vacuum may be held.
    targets = []
    for _, _, engine in plan:
        targets.append(next(t for t in waiting if t in run.optimized and run.engines[t] == engine))
        waiting.remove(targets[-1])
    for number, (death, moment, _) in enumerate(plan):
        batch = [targets[number], *waiting[number :: len(plan)]]
        run.try_to_hold(batch)
        run.give_policy_work()
        run.reach(moment, batch)
        run.crash(death)
        run.try_to_hold(batch)

    live = """SELECT (SELECT count(*) FROM fabric.jobs WHERE finished_at IS NULL)
                   + (SELECT count(*) FROM fabric_private.open_session)"""
    with run.db:
        wait_for(lambda: set(fleet(run.db).values()) == {"healthy"}, "the policy", timeout=300)
        wait_for(lambda: scalar(run.db, live) == 0, "every job and session to end", timeout=300)
        jobs = {each["job_id"]: each for each in rows(run.db, "TABLE fabric.jobs")}
    sessions_closed(fabric)

    assert [each for each in fabric.scheduler.instances if not each.is_finished] == []
    assert 10 < len(run.held) < len(run.vacuumed) - 10
    sent = run.sent()
    assert {sent[each] for each in run.optimized.keys() - run.job_ids.keys()} == {1}
    for table, job_id in run.job_ids.items():
        job, traces = jobs[job_id], (sent[table], table in run.done)
        if table in run.held:
            assert traces == (0, False), job
            assert 'the hold of "test"' in job["error"], job
        elif job["state"] == "succeeded":
            assert traces == (1, True), job
        elif job_id in run.cancelled:
            assert (job["state"], sent[table] <= 1) == ("cancelled", True), job
        else:
            # Where Fabric cannot show that a lost submission never arrived, it is not repeated.
            assert (traces, "submission was lost" in job["error"]) == ((0, False), True), str(job)
    assert [each for each in faults if not each.hits] == []
    assert re.findall(r"terminated by signal (\d+)", run.cluster.log()) == ["9"] * 2 * len(MOMENTS)
