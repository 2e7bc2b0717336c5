"""What is stored survives dumps and upgrades, and a copy does nothing until it is resumed."""

import os
import shutil
from contextlib import ExitStack

import psycopg
import pytest

from support.cluster import PG_CONFIG, Cluster, pg_config, rows, scalar, staged_server
from support.fleet import fleet, make_table, sweep
from support.folders import public_folder
from support.installation import describe_installation
from support.jobs import job, job_in_state, sessions_closed, worker_pids
from support.servers import create_server
from support.stand_in import tables_sent
from support.waiting import wait_for
from support.written_tables import overwritten

pytestmark = pytest.mark.usefixtures("no_jvm")

KEPT = ["policies", "holds", "budgets", "fleet", "jobs", "alerts"]
KEPT += ["health_history", "fleet_history"]
CHANGING = {"status", "next_check_at", "used_cu_hours"}


def populate(fabric, lakehouse, connection):
    """Something for every view of KEPT, with the workers at rest afterwards."""
    make_table(lakehouse, "small", 20)
    make_table(lakehouse, "broken").path(1).write_text("{")
    overwritten(lakehouse.table_folder("held"))
    connection.execute("SELECT fabric.add_hold('held', 'the auditors', 0)")
    connection.execute("SELECT fabric.set_budget('sales', 12.5, max_sessions => 3)")
    job_in_state(connection, optimize(connection), "succeeded")
    sessions_closed(fabric)
    connection.execute("SELECT fabric.set_policy('*.*.*', '1 day', optimize => false)")
    sweep(connection)
    sweep(connection)
    wait_for(lambda: rows(connection, "TABLE fabric.alerts"))
    connection.execute("UPDATE fabric_private.watch SET next_check_at = now() + '1 day'")


def optimize(connection):
    return scalar(connection, "SELECT job_id FROM fabric.optimize('small')")


def stored(connection):
    def content(view):
        found = rows(connection, f"TABLE fabric.{view}")
        assert found, view
        return sorted(str({k: v for k, v in row.items() if k not in CHANGING}) for row in found)

    return {view: content(view) for view in KEPT}


@pytest.fixture
def target(cluster, database):
    """The name for a second database, which is dropped with the test."""
    yield f"{database}_copy"
    cluster.drop_database(f"{database}_copy")


def restore(cluster, database, target, form="plain"):
    dump = cluster.folder / "dump"
    cluster.run("pg_dump", "--format", form, "--file", dump, database)
    cluster.create_database(target, extension=False)
    if form == "plain":
        cluster.run("psql", "-X", "-v", "ON_ERROR_STOP=1", "--file", dump, target)
    else:
        cluster.run("pg_restore", "--exit-on-error", "--jobs=4", "--dbname", target, dump)
    return cluster.connect(target)


def assert_paused_until_resumed(fabric, copy):
    sent = len(tables_sent(fabric))
    job_id = optimize(copy)
    notices = []
    copy.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    wait_for(lambda: scalar(copy, "SELECT count(pid) FROM fabric.worker_status") == 2)
    fabric.traffic.requests.clear()
    copy.execute("SELECT fabric.run_due(everything => true)")
    with pytest.raises(psycopg.Error, match="timed out"):
        copy.execute("CALL fabric.wait(%s, '0.5 s')", [job_id])
    assert "restored copy" in notices[-1]
    assert fabric.requests() == []

    copy.execute("SELECT fabric.resume()")
    job_in_state(copy, job_id, "succeeded")
    assert len(tables_sent(fabric)) == sent + 1


@pytest.mark.parametrize("form", ["plain", "custom"])
def test_dump_and_restore(fabric, lakehouse, cluster, database, sales, target, form):
    populate(fabric, lakehouse, sales)
    before = stored(sales)
    sales.execute("SELECT fabric.pause('sales')")
    live = optimize(sales)

    with restore(cluster, database, target, form) as copy:
        assert stored(copy) == before, "all is there but the live job, which the original runs"
        assert describe_installation(copy) == describe_installation(sales)
        assert scalar(copy, "SELECT count(*) FROM fabric_private.pause") == 1
        copy.execute("SELECT fabric.resume('sales')")
        assert_paused_until_resumed(fabric, copy)
        assert scalar(copy, "SELECT max(job_id) FROM fabric.jobs") > live
        with pytest.raises(psycopg.Error, match="the auditors"):
            copy.execute("SELECT fabric.vacuum('held', engine => 'livy')")
        make_table(lakehouse, "later")
        sweep(copy)
        assert fleet(copy)["later"] == "healthy"


def test_copy_leaves_the_originals_session_alone(
    fabric, lakehouse, cluster, database, sales, target
):
    make_table(lakehouse, "small", 20)
    fabric.livy.script.hold_statements = True
    running = job_in_state(sales, optimize(sales), "running")["job_id"]
    [session] = fabric.livy.sessions

    with restore(cluster, database, target) as copy:
        copy.execute("SELECT fabric.resume()")
        job_in_state(copy, optimize(copy), "running")
        assert (len(fabric.livy.sessions), session.deleted) == (2, False)
    fabric.livy.script.hold_statements = False
    job_in_state(sales, running, "succeeded")


def test_role_that_reads_all_data_can_take_the_dump(fabric, lakehouse, cluster, database, sales):
    """Row security on a table of ours would forbid it."""
    populate(fabric, lakehouse, sales)
    sales.execute("CREATE ROLE backup_taker LOGIN IN ROLE pg_read_all_data")
    assert "the auditors" in cluster.run("pg_dump", "--username=backup_taker", database)


def test_tables_load_in_any_order_beside_preloaded_workers(fabric, lakehouse, make_cluster):
    """`pg_restore --jobs` picks an order by size. Here each comes before those it refers to."""
    cluster = make_cluster({"fabric.databases": "copy"}, preload=True)
    cluster.create_database("app")
    with cluster.connect("app") as db:
        create_server(db, fabric, lakehouse)
        populate(fabric, lakehouse, db)
        before = stored(db)
        tables = scalar(db, "SELECT max(extconfig::regclass[]::text[]) FROM pg_extension")
        cluster.run("pg_dump", "--format=custom", "--file=dump", "app")
    cluster.drop_database("app")

    def load(*options):
        cluster.run("pg_restore", "--exit-on-error", "--dbname=copy", *options, "dump")

    cluster.create_database("copy", extension=False)
    load("--schema-only")
    fabric.traffic.requests.clear()
    names = [each.removeprefix("fabric_private.") for each in reversed(tables)]
    for name in names:
        if name != "origin":
            load("--data-only", f"--table={name}")

    # The workers take a turn, with a listing due, while nothing yet says that this is a copy.
    cluster.run(
        "psql", "-Xc", "UPDATE fabric_private.sweep_scope SET listed_at = '-infinity'", "copy"
    )
    cluster.restart()
    with cluster.connect("copy") as copy:
        idle = """SELECT count(*) FROM fabric.worker_status JOIN pg_stat_activity USING (pid)
                  WHERE state = 'idle' AND started_at > pg_postmaster_start_time()"""
        wait_for(lambda: scalar(copy, idle) == 2)
        assert fabric.requests() == []
        load("--data-only", "--table=origin")
        assert stored(copy) == before
        assert_paused_until_resumed(fabric, copy)


def test_copy_without_policies_is_paused_too(fabric, lakehouse, cluster, database, sales, target):
    """Its pg_cron schedule would otherwise act."""
    make_table(lakehouse, "small", 20)
    with restore(cluster, database, target) as copy:
        assert_paused_until_resumed(fabric, copy)


@pytest.mark.parametrize("was_used", [True, False])
def test_copy_of_a_template_is_paused_if_that_was_in_use(fabric, lakehouse, make_cluster, was_used):
    make_table(lakehouse, "small", 20)
    cluster = make_cluster()
    cluster.create_database("model")
    with cluster.connect("model") as model:
        create_server(model, fabric, lakehouse)
        if was_used:
            job_in_state(model, optimize(model), "succeeded")
            sessions_closed(fabric)
    cluster.restart()
    cluster.run("createdb", "--template=model", "copy")

    with cluster.connect("copy") as copy:
        if was_used:
            assert_paused_until_resumed(fabric, copy)
        else:
            job_in_state(copy, optimize(copy), "succeeded")


def test_every_table_and_sequence_is_dumped_unless_it_must_not_be(db):
    undumped = """
        SELECT array_agg(relname::text ORDER BY relname) FROM pg_class c, pg_extension e
        WHERE relnamespace::regnamespace::text LIKE 'fabric%' AND relkind IN ('r', 'p', 'S')
          AND extname = 'pg_fabric' AND c.oid <> ALL (extconfig)"""
    assert scalar(db, undumped) == ["activation", "deferral", "heartbeat", "installation"]


def programs(config):
    """A folder of PostgreSQL's programs, whose pg_ctl starts the server with the extension."""
    folder = public_folder("programs")
    shutil.copy(pg_config("bindir", config) / "pg_ctl", folder)
    (folder / "postgres").symlink_to(staged_server(config))
    for program in pg_config("bindir", config).iterdir():
        if not (folder / program.name).exists():
            (folder / program.name).symlink_to(program)
    return folder


def test_pg_upgrade_mid_job(fabric, lakehouse, make_cluster):
    old_config = os.environ.get("PGF_UPGRADE_FROM", PG_CONFIG)
    settings = {"fabric.databases": "app"}
    old = make_cluster(settings, preload=True, config=old_config)
    old.create_database("app")
    with old.connect("app") as db:
        create_server(db, fabric, lakehouse)
        populate(fabric, lakehouse, db)
        fabric.livy.script.hold_statements = True
        running = job_in_state(db, optimize(db), "running")["job_id"]
        wait_for(lambda: job(db, running)["detail"])
        before = stored(db)
        has_checksums = scalar(db, "SHOW data_checksums") == "on"
    old.stop()

    new = Cluster(settings, preload=True)
    binaries = programs(PG_CONFIG)
    if not has_checksums:
        old.run("pg_checksums", "--enable", "--no-sync", old.data_folder)
    initdb = ["-k", "-N", "-A", "trust", "-E", "UTF8", "--locale=C.UTF-8", "-U", "postgres"]
    new.run(binaries / "initdb", *initdb, new.data_folder)
    fabric.traffic.requests.clear()
    try:
        new.run(
            binaries / "pg_upgrade",
            *("--no-sync", "-b", programs(old_config), "-B", binaries),
            *("-d", old.data_folder, "-D", new.data_folder),
        )
    finally:
        for log in new.data_folder.glob("pg_upgrade_output.d/*/log/pg_upgrade_dump_*.log"):
            print(log.read_text()[-2000:])  # they are left only by a failure
    assert fabric.requests() == [], "a worker ran during the upgrade"

    with ExitStack() as stack:
        db = stack.enter_context(stack.enter_context(new).connect("app"))
        assert stored(db) == before
        new.create_database("fresh")
        fresh = stack.enter_context(new.connect("fresh"))
        assert describe_installation(db) == describe_installation(fresh)

        wait_for(lambda: worker_pids(db, "runner"))
        fabric.livy.script.hold_statements = False
        job_in_state(db, running, "succeeded")
        job_in_state(db, optimize(db), "succeeded")
        sessions_closed(fabric)
    assert tables_sent(fabric) == ["small"] * 3


def test_update_from_each_version_equals_a_fresh_installation(db):
    fresh = describe_installation(db)
    versions = "SELECT version FROM pg_available_extension_versions WHERE name = 'pg_fabric'"
    for each in rows(db, versions):
        db.execute("DROP EXTENSION pg_fabric; DROP SCHEMA fabric")
        db.execute(f"CREATE EXTENSION pg_fabric VERSION '{each['version']}'")
        db.execute("ALTER EXTENSION pg_fabric UPDATE")
        assert describe_installation(db) == fresh, each


def test_comparison_notices_what_an_update_script_could_forget(db):
    fresh = describe_installation(db)
    for slip in (
        "GRANT EXECUTE ON FUNCTION fabric.cancel TO PUBLIC",
        "ALTER FUNCTION fabric.cancel CALLED ON NULL INPUT",
        "ALTER VIEW fabric.jobs RESET (security_barrier)",
        "ALTER TABLE fabric_private.job ALTER retry_count SET DEFAULT 1",
        "ALTER TABLE fabric_private.job DROP CONSTRAINT job_state_check",
        "ALTER TYPE fabric_private.listed_table ADD ATTRIBUTE extra integer",
        "DROP INDEX fabric_private.job_one_at_a_time",
        "DROP TRIGGER note_job_end ON fabric_private.job",
        "COMMENT ON COLUMN fabric.jobs.state IS NULL",
        "ALTER EXTENSION pg_fabric DROP TABLE fabric_private.hold",
    ):
        with db.transaction(force_rollback=True):
            db.execute(slip)
            assert describe_installation(db) != fresh, slip
