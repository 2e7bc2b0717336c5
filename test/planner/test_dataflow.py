"""Tables that Dataflow Gen2 writes, known by the signs in their logs. No Spark."""

import pytest

from support.cluster import rows, scalar
from support.delta_logs import PROTOCOL, add, metadata, remove
from support.fleet import fleet, make_table, sweep
from support.jobs import job_in_state
from support.stand_in import tables_sent
from support.vacuum_calls import accepted, queue, refusal
from support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("no_jvm")

BUCKET = {"Day_Start": "2024-02-01 12:00:00 AM", "Day_End": "2024-03-01 12:00:00 AM"}
BY_DATAFLOW = {"commitInfo": {"engineInfo": "Microsoft Mashup Engine/2.140.1"}}
POLICY = "SELECT fabric.set_policy('sales.*.*', quiet_for => '0')"


@pytest.fixture
def log(lakehouse):
    return make_table(lakehouse, "t", 8)


@pytest.fixture
def warnings(sales):
    heard = []
    sales.add_notice_handler(lambda notice: heard.append(notice.message_primary))
    return heard


def decision(db):
    query = "SELECT decision || ': ' || reason FROM fabric.maybe_optimize('t', dry_run => true)"
    return scalar(db, query)


def remedies(db):
    return {
        row["kind"]: row["remedy"] for row in rows(db, "SELECT * FROM fabric.table_findings('t')")
    }


def job_count(db):
    return scalar(db, "SELECT count(*) FROM fabric.jobs")


@pytest.mark.parametrize("in_checkpoint", [False, True])
def test_a_live_bucket_stops_every_rewrite_and_nothing_else(sales, log, in_checkpoint):
    tagged = add("bucket", tags=BUCKET)
    log.commit(1, [tagged])
    if in_checkpoint:
        files = [add(f"part-{number}.parquet", 100_000, 5_000) for number in range(8)]
        log.checkpoint(1, [PROTOCOL, metadata(), *files, tagged])
        log.path(0).unlink()
        log.path(1).unlink()

    assert decision(sales).startswith(
        "skipped: 9 small files, 1 expected after; not rewritten, since Dataflow Gen2 refreshes"
    )
    for call in ("optimize('t')", "purge_deleted_rows('t')", "optimize('t', zorder_by => '{id}')"):
        assert "refreshes it incrementally" in refusal(sales, call)
    assert "allow_rewrites" in remedies(sales)["incremental_refresh"]
    assert remedies(sales)["small_files"].startswith("-- no rewrite is safe")
    assert accepted(sales, "vacuum('t')")
    assert accepted(sales, "write_checkpoint('t')")

    log.commit(2, [remove("bucket")])
    assert decision(sales).startswith("would_queue")


def test_other_tags_mean_nothing(sales, log):
    log.commit(1, [add("a", tags={"Day_Start": "1", "Hour_End": "2", "_Start": "", "_End": ""})])
    assert decision(sales).startswith("would_queue")


def test_a_checkpoint_takes_the_place_of_the_rewrite(sales, log):
    for version in range(1, 102):
        log.commit(version, [add(f"bucket-{version}", tags=BUCKET)])
    assert decision(sales) == "would_queue: 102 commits without a checkpoint"


@pytest.mark.parametrize("sign", ["commit", "folder"])
def test_without_tags_a_policy_advises_and_a_call_warns(sales, log, warnings, sign):
    if sign == "commit":
        log.commit(1, [BY_DATAFLOW])
    else:
        (log.folder / "_mashup_temporary").mkdir()
    sales.execute(POLICY)
    sweep(sales)
    assert fleet(sales) == {"t": "skipped"}
    assert "not rewritten, since Dataflow Gen2 writes it" in fleet(sales, "reason")["t"]
    assert job_count(sales) == 0

    warnings.clear()
    assert accepted(sales, "optimize('t')")
    assert accepted(sales, "maybe_optimize('t')")
    assert ["may be unsafe to rewrite" in each for each in warnings] == [True, True]

    sales.execute("SELECT fabric.allow_rewrites('t')")
    wait_for(lambda: job_count(sales), "the policy's job")
    assert accepted(sales, "purge_deleted_rows('t')")
    assert len(warnings) == 2


def test_an_override_covers_only_what_its_owner_saw(sales, log):
    log.commit(1, [BY_DATAFLOW])
    assert "although Dataflow Gen2 writes it" in scalar(sales, "SELECT fabric.allow_rewrites('t')")
    log.commit(2, [add("bucket", tags=BUCKET)])
    assert decision(sales).startswith("skipped")

    sales.execute("SELECT fabric.allow_rewrites('t')")
    assert decision(sales).startswith("would_queue")
    assert accepted(sales, "optimize('t')")
    sales.execute(remedies(sales)["incremental_refresh"])
    assert decision(sales).startswith("skipped")

    sales.execute("SELECT fabric.allow_rewrites('t')")
    log.commit(3, [metadata(id="another table")])
    assert decision(sales).startswith("skipped")


@pytest.mark.parametrize(
    ("action", "state", "text"),
    [
        (add("bucket", tags=BUCKET), "failed", "refreshes it incrementally"),
        (BY_DATAFLOW, "succeeded", "not run: Dataflow Gen2"),
    ],
)
def test_the_runner_looks_again(fabric, sales, log, action, state, text):
    fabric.livy.script.hold_start = True
    sales.execute(POLICY)
    wait_for(lambda: fabric.livy.sessions, "a session")
    log.commit(1, [action])
    fabric.livy.script.hold_start = False
    job = job_in_state(sales, 1, state)
    assert text in (job["error"] or job["detail"])
    assert tables_sent(fabric) == []


def test_a_job_that_a_user_asked_for_runs(fabric, sales, log):
    log.commit(1, [BY_DATAFLOW])
    job_in_state(sales, queue(sales, "maybe_optimize('t')"), "succeeded")
    assert tables_sent(fabric) == ["t"]
