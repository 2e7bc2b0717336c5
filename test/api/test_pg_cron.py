"""Our calls as pg_cron's commands, which it runs over libpq or in background workers."""

import pytest

from support.cluster import Cluster, lacks_extension, rows, scalar
from support.fleet import make_table
from support.servers import create_server
from support.waiting import wait_for

COMMANDS = {
    "queue": "SELECT * FROM fabric.maybe_optimize('sales.dbo.queue')",
    "wait": "CALL fabric.wait(1)",
    "both": """DO $$
        DECLARE
            job bigint := (SELECT job_id FROM fabric.maybe_optimize('sales.dbo.both'));
        BEGIN
            COMMIT;
            CALL fabric.wait(job);
        END $$""",
    "block": "SELECT fabric.maybe_optimize('sales.dbo.block'); CALL fabric.wait(job_of('block'))",
    "failed": "CALL fabric.wait(2)",
}
JOB_OF = """CREATE FUNCTION job_of(name text) RETURNS bigint
            RETURN (SELECT job_id FROM fabric.jobs WHERE table_name = 'sales.dbo.' || name)"""
ENDED = """SELECT jobname, status, return_message
           FROM cron.job JOIN cron.job_run_details USING (jobid)
           WHERE status IN ('succeeded', 'failed')"""
LAUNCHER_SLEEPS = """SELECT count(*) FROM pg_stat_activity
                     WHERE backend_type = 'pg_cron launcher' AND wait_event_type = 'Extension'"""
SLEEPING_WITHOUT_SNAPSHOT = """
    SELECT count(*) FROM pg_stat_activity WHERE query LIKE '%fabric.wait%'
    AND wait_event_type = 'Extension' AND backend_xmin IS NULL AND backend_xid IS NULL"""


@pytest.mark.skipif(lacks_extension("pg_cron"), reason="this PostgreSQL has no pg_cron")
@pytest.mark.parametrize("in_workers", ["off", "on"])
def test_jobs_are_queued_and_awaited(fabric, lakehouse, no_jvm, in_workers):
    for name in COMMANDS:
        make_table(lakehouse, name, files=20)
    cluster = Cluster(
        {"shared_preload_libraries": "pg_cron", "cron.use_background_workers": in_workers}
    )
    cluster.settings["cron.host"] = cluster.folder

    with cluster:
        with cluster.connect() as db:
            wait_for(lambda: scalar(db, LAUNCHER_SLEEPS), "pg_cron to be past its first start")
            db.execute("CREATE EXTENSION pg_fabric; CREATE EXTENSION pg_cron")
            create_server(db, fabric, lakehouse)
            db.execute(JOB_OF)
            db.execute("SELECT fabric.pause(), fabric.optimize('wait')")
            db.execute("SELECT fabric.cancel(job_id) FROM fabric.optimize('failed')")
            for name, command in COMMANDS.items():
                db.execute("SELECT cron.schedule(%s, '@reboot', %s)", [name, command])
        cluster.restart()

        with cluster.connect() as db:
            wait_for(lambda: scalar(db, SLEEPING_WITHOUT_SNAPSHOT) == 2, "both waits")
            running = "SELECT count(pid) = 2 FROM fabric.worker_status"
            wait_for(lambda: scalar(db, running), "pg_cron's commands to start the workers")
            db.execute("SELECT fabric.resume()")

            wait_for(lambda: len(rows(db, ENDED)) == len(COMMANDS), "every command to end")
            runs = {each["jobname"]: each for each in rows(db, ENDED)}
            failures = {name for name, run in runs.items() if run["status"] == "failed"}
            assert failures == {"block", "failed"}, runs
            assert "commit first" in runs["block"]["return_message"]
            assert "job 2 was cancelled" in runs["failed"]["return_message"]

            db.execute("CALL fabric.wait(job_of('queue'))")
            done = (
                "SELECT array_agg(table_name ORDER BY table_name) FROM fabric.jobs WHERE state = %s"
            )
            assert scalar(db, done, "succeeded") == [
                f"sales.dbo.{n}" for n in ("both", "queue", "wait")
            ]
            assert scalar(db, "SELECT job_of('block')") is None
