"""Small rewrites that a policy wants share one Spark statement, and run side by side."""

import psycopg
import pytest

from emulator.faults import Fault
from emulator.samples import add_samples
from support.cluster import rows, scalar
from support.delta_logs import Log, add
from support.fleet import make_table, pass_time, sweep
from support.jobs import job_in_state, sessions_closed, worker_pids
from support.servers import create_server
from support.stand_in import tables_of, tables_sent
from support.waiting import wait_for

STATEMENTS = "/statements$"


@pytest.fixture
def sales(fabric, lakehouse, db):
    options = {"health_source": "delta_log", "request_timeout": "1s"}
    create_server(db, fabric, lakehouse, options=options)
    return db


def start(connection, lakehouse, names=""):
    """Have a policy propose work on all tables at once. The first name ranks best."""
    for number, name in enumerate(names):
        make_table(lakehouse, name, 60 - number)
    connection.execute("SELECT fabric.pause(), fabric.set_policy('*.*.*', quiet_for => '0')")
    sweep(connection)
    connection.execute("SELECT fabric.resume()")


def jobs(connection, count, condition="finished_at IS NOT NULL"):
    """By table, once that many meet the condition."""
    query = f"SELECT * FROM fabric.jobs WHERE {condition}"
    found = wait_for(
        lambda: len(found := rows(connection, query)) >= count and found, condition, timeout=300
    )
    return {each["table_name"].rpartition(".")[2]: each for each in found}


def statements(fabric):
    """The tables of each, joined."""
    sent = [each for session in fabric.livy.sessions for each in session.statements]
    return ["".join(tables_of(each)) for each in sent]


def test_each_has_its_own_settings_and_its_own_fate(fabric, lakehouse, sales):
    add_samples(lakehouse, "FactSales", "Customers")
    make_table(lakehouse, "Hollow", 20)
    start(sales, lakehouse)
    ended = jobs(sales, 3)

    assert len(statements(fabric)) == 1
    assert len(fabric.requests("POST", "/refreshMetadata$")) == 1
    assert ended["Hollow"]["state"] == "failed"
    assert "SparkException" in ended["Hollow"]["error"]
    for name in ("FactSales", "Customers"):
        assert (ended[name]["outcome"], ended[name]["files_after"]) == ("improved", 1)
        commit = max(lakehouse.table_folder(name).glob("_delta_log/*.json"))
        assert f'"pg_fabric job {ended[name]["job_id"]}"' in commit.read_text()


@pytest.mark.parametrize(("limit", "expected"), [(1, list("abcde")), (3, ["abc", "de"])])
def test_budget_limits_a_batch(fabric, lakehouse, sales, no_jvm, limit, expected):
    with pytest.raises(psycopg.Error, match="parallel_jobs must be"):
        sales.execute("SELECT fabric.set_budget('sales', parallel_jobs => 0)")
    sales.execute("SELECT fabric.set_budget('sales', parallel_jobs => %s)", [limit])
    start(sales, lakehouse, "abcde")
    jobs(sales, 5)
    assert statements(fabric) == expected
    assert len(fabric.livy.sessions) == 1


def test_large_rewrite_runs_alone(fabric, lakehouse, sales, no_jvm):
    files = (add(f"{number}.parquet", 1_000_000, 5_000) for number in range(4000))
    Log(lakehouse.table_folder("L")).create(*files)
    start(sales, lakehouse, "ab")
    jobs(sales, 3)
    assert statements(fabric) == ["L", "ab"]


def test_tables_whose_session_died_run_alone_next_time(fabric, lakehouse, sales, no_jvm):
    fabric.livy.script.hold_statements = True
    start(sales, lakehouse, "ab")
    jobs(sales, 2, "state = 'running'")
    fabric.livy.sessions[0].end()
    jobs(sales, 2, "state = 'failed'")

    fabric.livy.script.hold_statements = False
    pass_time(sales, "2 hours")
    jobs(sales, 4)
    assert statements(fabric)[0] == "ab"
    assert sorted(statements(fabric)[1:]) == ["a", "b"]


def test_one_poll_serves_all(fabric, lakehouse, sales, no_jvm):
    fabric.livy.script.hold_statements = True
    start(sales, lakehouse, "abcdef")
    jobs(sales, 6, "detail = 'Spark is working'")
    next_steps = "SELECT count(DISTINCT next_step_at) FROM fabric_private.job"
    wait_for(lambda: scalar(sales, next_steps) == 1, "the jobs to share their next step")


def test_batch_may_be_larger_than_the_quota(fabric, lakehouse, sales, no_jvm):
    sales.execute("ALTER SERVER sales OPTIONS (SET calls_per_minute '30')")
    sales.execute("SELECT fabric.set_budget('sales', parallel_jobs => 30)")
    fabric.livy.script.hold_statements = True
    start(sales, lakehouse, [f"t{number}" for number in range(30)])
    assert len(wait_for(lambda: tables_sent(fabric), "the statement", 50)) == 30


def test_job_does_not_join_while_its_table_has_another(db):
    """As when a user's request commits just as the policy's is queued. No worker runs here."""
    db.execute("""
        INSERT INTO fabric_private.lake_table
        SELECT id, gen_random_uuid(), gen_random_uuid(), 'dbo', 't' FROM generate_series(1, 3) id;

        INSERT INTO fabric_private.job (
            table_id, role_name, state, batch,
            table_name, server_name, engine, action, options, conditional, time_limit)
        SELECT *, 't', 'sales', 'livy', 'optimize', '{}', true, '1 hour'
        FROM (VALUES (2, 'user', 'running', NULL),
                     (1, 'policy', 'submitting', md5('')::uuid),
                     (2, 'policy', 'queued', md5('')::uuid),
                     (3, 'policy', 'queued', md5('')::uuid)) live""")
    db.execute("SELECT fabric_private.claim_jobs('{}', 1)")
    states = "SELECT array_agg(state ORDER BY job_id) FROM fabric.jobs"
    assert scalar(db, states) == ["running", "submitting", "queued", "submitting"]


def test_table_that_fails_its_check_does_not_hold_up_the_rest(fabric, lakehouse, sales, no_jvm):
    fabric.livy.script.hold_start = True
    start(sales, lakehouse, "abc")
    jobs(sales, 3, "detail = 'waiting for a Spark session'")
    fabric.inject(Fault("GET", "/dbo/b/", status=503, times=None))
    fabric.livy.script.hold_start = False
    assert sorted(jobs(sales, 2)) == ["a", "c"]
    assert statements(fabric) == ["ac"]


def test_cancelling_one_sends_the_others_again(fabric, lakehouse, sales, no_jvm):
    fabric.livy.script.hold_statements = True
    start(sales, lakehouse, "abc")
    job_id = jobs(sales, 3, "state = 'running'")["b"]["job_id"]
    sales.execute("SELECT fabric.cancel(%s)", [job_id])
    job_in_state(sales, job_id, "cancelled")
    wait_for(lambda: len(statements(fabric)) == 2)
    assert fabric.livy.sessions[0].deleted

    fabric.livy.script.hold_statements = False
    states = {name: each["state"] for name, each in jobs(sales, 3).items()}
    assert states == {"a": "succeeded", "b": "cancelled", "c": "succeeded"}
    assert statements(fabric) == ["abc", "ac"]


@pytest.mark.parametrize(
    "trouble", [{"lose_answer": True}, {"drop": True}, {"status": 430}, {"status": 401}], ids=str
)
def test_troubled_submission_arrives_once(fabric, lakehouse, sales, no_jvm, trouble):
    fault = fabric.inject(Fault("POST", STATEMENTS, headers={"Retry-After": "1"}, **trouble))
    start(sales, lakehouse, "abc")
    assert {each["state"] for each in jobs(sales, 3).values()} == {"succeeded"}
    assert (fault.hits, statements(fabric)) == (1, ["abc"])
    sessions_closed(fabric)


def test_next_runner_finds_the_statement(fabric, lakehouse, sales, no_jvm):
    fabric.inject(Fault("POST", STATEMENTS, delay=0.7))
    start(sales, lakehouse, "abc")
    jobs(sales, 3, "submitted_at IS NOT NULL")
    sales.execute("SELECT pg_terminate_backend(%s, 10000)", worker_pids(sales, "runner"))
    sales.execute("SELECT fabric.run_due()")
    assert {each["state"] for each in jobs(sales, 3).values()} == {"succeeded"}
    assert tables_sent(fabric) == list("abc")
