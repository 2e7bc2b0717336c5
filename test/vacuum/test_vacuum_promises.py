"""All that a hold or a retention covers, however a log spells it. No test here starts Spark."""

import json
import shutil

import pytest

from emulator.catalog import ONELAKE_HOST
from emulator.faults import Fault
from support.cluster import scalar
from support.errors import failure
from support.jobs import job_in_state
from support.servers import create_server
from support.vacuum_calls import accepted, blocked_by, queue, refusal
from support.waiting import wait_for
from support.written_tables import (
    RETENTION,
    WrittenTable,
    add,
    change_file,
    overwritten,
    remove,
    vector,
)

pytestmark = pytest.mark.usefixtures("livy")

FEED = "delta.enableChangeDataFeed"


@pytest.fixture(autouse=True)
def no_spark(fabric):
    fabric.livy.script.hold_start = True


@pytest.fixture
def dropped(lakehouse, table):
    return f"{lakehouse.table_uri('t')}/v0.parquet"


def past_clone(lakehouse, path, properties=None, *changes, name="c", **removal):
    """It took the file in version 0, and dropped it in version 1, before its window."""
    clone = WrittenTable(lakehouse.table_folder(name), properties).commit(15, add("", path=path))
    return clone.commit(9, remove("", path=path, **removal), *changes)


def hold(db, name, version):
    return scalar(db, "SELECT fabric.add_hold(%s, 'audit', %s)", name, version)


@pytest.mark.parametrize("is_latest", [True, False])
@pytest.mark.parametrize(
    ("feed", "changes", "changes_data", "is_needed"),
    [
        ("true", [], True, True),
        ("false", [], True, False),
        ("true", [], False, False),
        ("true", [change_file("_change_data/c")], True, False),
    ],
)
def test_a_hold_on_a_clone_covers_its_feed(
    sales, lakehouse, dropped, feed, changes, changes_data, is_needed, is_latest
):
    clone = past_clone(lakehouse, dropped, {FEED: feed}, *changes, dataChange=changes_data)
    if not is_latest:
        clone.set_property(8, FEED, "false" if feed == "true" else "true")
    hold(sales, "c", 1)
    assert (blocked_by(sales) is not None) == is_needed


def test_a_clones_feed_needs_the_vectors_of_removed_files(sales, lakehouse, table):
    table.put("old.bin", 20)
    (table.folder / "v0.parquet").unlink()
    old = vector(f"{lakehouse.table_uri('t')}/old.bin", "p")
    clone = WrittenTable(lakehouse.table_folder("c"), {FEED: "true"}).commit(15, add("a", **old))
    clone.commit(9, remove("a", **old))
    assert accepted(sales)
    hold(sales, "c", 1)
    assert "still needs 1 file" in refusal(sales, "vacuum('t')")


@pytest.mark.parametrize("is_cleaned", [False, True])
@pytest.mark.parametrize(("then", "now"), [("true", "false"), ("false", "true")])
def test_the_feed_setting_of_the_held_commit_decides(sales, folder, then, now, is_cleaned):
    table = WrittenTable(folder, {FEED: then}).commit(20, add("a")).commit(15, remove("a"))
    if is_cleaned:
        table.checkpoint(15).clean_log()
    hold(sales, "t", 1)
    table.set_property(1, FEED, now)
    assert (blocked_by(sales) is not None) == (then == "true")


def test_a_feed_that_is_switched_on_covers_its_first_commit(sales, folder):
    table = WrittenTable(folder).commit(20, add("a"))
    table.metadata["configuration"][FEED] = "true"
    table.commit(15, remove("a"), {"metaData": table.metadata}).set_property(1, FEED, "false")
    hold(sales, "t", 1)
    assert "needs 1 file" in refusal(sales, "vacuum('t')")


def test_a_hold_covers_its_own_vectors_by_absolute_path(sales, lakehouse, folder):
    old = vector(f"{lakehouse.table_uri('t')}/old.bin", "p")
    table = WrittenTable(folder).commit(20, add("a", **old))
    table.put("old.bin", 20)
    table.commit(15, remove("a", **old), add("a")).commit(1).checkpoint(1, add("a"))
    assert accepted(sales)
    hold(sales, "t", 0)
    assert "absolute path" in refusal(sales, "vacuum('t')")


@pytest.mark.parametrize("lost", ["_change_data/c", "a"])
@pytest.mark.parametrize("version", [0, 1])
def test_a_broken_feed_cannot_be_held(sales, folder, lost, version):
    changes = [] if lost == "a" else [change_file(lost)]
    table = WrittenTable(folder, {FEED: "true"}).commit(20, add("a"))
    table.commit(15, remove("a"), *changes)
    (folder / lost).unlink()
    call = f"SELECT fabric.add_hold('t', 'x', {version})"
    assert "can be held is 2, which the next commit will make" in failure(sales, call)
    table.set_property(1, FEED, "false")
    assert "can be held is 2." in failure(sales, call)
    assert hold(sales, "t", 2)
    oldest = scalar(sales, "SELECT oldest_readable_version FROM fabric.vacuum_summary('t')")
    assert oldest == 1


@pytest.mark.parametrize("feed", ["true", "false"])
def test_a_feed_needs_its_commit_and_not_just_a_checkpoint(sales, folder, feed):
    table = WrittenTable(folder, {FEED: feed}).commit(20).commit(15).checkpoint(15)
    table.set_property(1, FEED, "true").clean_log()
    if feed == "true":
        assert "change feed" in refusal(sales, "add_hold('t', 'x', 1)")
    assert hold(sales, "t", 2 if feed == "true" else 1)


def test_a_clones_broken_feed_cannot_be_held(sales, lakehouse, table, dropped):
    past_clone(lakehouse, dropped, {FEED: "true"}).commit(8)
    (table.folder / "v0.parquet").unlink()
    assert "no longer readable" in refusal(sales, "add_hold('c', 'x', 1)")
    assert hold(sales, "c", 2)


SPELLINGS = [
    "abfss://{ws}@{host}:443/{lh}/Tables/dbo/t/{file}",
    "ABFSS://{WS}@{HOST}/{LH}/Tables/dbo/t/{file}",
    "abfs://{ws}@westus-{host}./{lh}/Tables/dbo/t/{file}",
    "wasbs://{ws}@onelake.blob.fabric.microsoft.com/{lh}/Tables/dbo/t/{file}",
    "https://{host}:443/{ws}/{lh}/Tables/dbo/t/{file}?sv=2024",
    "abfss://{ws}@0123.z01.dfs.fabric.microsoft.com/{lh}/Tables/dbo/t/{file}",
    "abfss://Analytics@{HOST}:443/SalesDataLakehouse.Lakehouse/Tables/dbo/t/{file}",
    "abfss://{ws}@{host}//{lh}/Tables/dbo/%74/x/.././/{file}",
    "/{lh}/Tables/dbo/t/{file}",
    "../t/{file}",
]


def spell(spelling, lakehouse, file):
    parts = {"ws": lakehouse.workspace.id, "lh": lakehouse.id, "host": ONELAKE_HOST}
    upper = {name.upper(): value.upper() for name, value in parts.items()}
    return spelling.format(file=file, **parts, **upper)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_a_place_is_that_place(sales, lakehouse, table, spelling):
    def clone_with(action):
        shutil.rmtree(lakehouse.table_folder("c"), ignore_errors=True)
        clone = WrittenTable(lakehouse.table_folder("c")).commit(15, add("a"))
        clone.put(f"_delta_log/{1:020}.json", 15, json.dumps(action))

    clone_with(add("", path=spell(spelling, lakehouse, "v2.parquet")))
    assert accepted(sales)
    path = spell(spelling, lakehouse, "v0.parquet")
    heard = []
    sales.add_notice_handler(lambda notice: heard.append(notice.message_primary))
    for action in (add("", path=path), add("a", **vector(path, "p"))):
        clone_with(action)
        assert "still needs 1 file" in refusal(sales, "vacuum('t')")
        with sales.transaction(force_rollback=True):
            hold(sales, "c", 1)
    assert not heard
    (table.folder / "v0.parquet").unlink()
    assert "no longer readable" in refusal(sales, "add_hold('c', 'x')")


def test_a_place_that_only_looks_alike_holds_nothing(sales, lakehouse, table):
    overwritten(lakehouse.table_folder("copy"))
    for name, path in {
        "of_copy": spell(SPELLINGS[1], lakehouse, "v0.parquet").replace("/t/", "/copy/"),
        "elsewhere": f"abfss://data@storage.invalid/{ONELAKE_HOST}/t/v0.parquet",
    }.items():
        WrittenTable(lakehouse.table_folder(name)).commit(15, add("", path=path))
    assert accepted(sales)


@pytest.mark.parametrize("is_forgotten", [False, True])
def test_a_queued_raise_on_a_clone_protects_its_source(sales, lakehouse, dropped, is_forgotten):
    clone = past_clone(lakehouse, dropped)
    if is_forgotten:
        clone.commit(1).checkpoint(1)
    sales.execute("SELECT fabric.pause()")
    queue(sales, "set_retention('c', '8 days')")
    assert accepted(sales)
    job = queue(sales, "set_retention('c', '60 days')")
    assert "still needs 1 file" in refusal(sales, "vacuum('t', force => true)")
    sales.execute("SELECT fabric.cancel(%s)", [job])
    assert accepted(sales)


def test_a_raise_reaches_a_clone_that_a_checkpoint_has_forgotten(sales, lakehouse, dropped):
    clone = WrittenTable(lakehouse.table_folder("c")).commit(16, add("a"))
    clone.commit(15, add("", path=dropped)).commit(9, remove("", path=dropped))
    clone.commit(1).checkpoint(1, add("a"))
    assert accepted(sales)
    clone.set_property(0, RETENTION, "interval 60 days")
    assert "still needs 1 file" in refusal(sales, "vacuum('t')")


def test_a_raise_on_a_clone_stops_a_waiting_vacuum(sales, fabric, lakehouse, dropped, no_jvm):
    past_clone(lakehouse, dropped)
    job = queue(sales, "vacuum('t')")
    wait_for(lambda: fabric.livy.sessions)
    queue(sales, "set_retention('c', '60 days')")
    fabric.livy.script.hold_start = False
    ended = job_in_state(sales, job, "failed")
    assert "still needs 1 file" in ended["error"]
    assert ended["submitted_at"] is None


def test_a_raise_on_a_clone_stops_a_submitted_vacuum(sales, fabric, lakehouse, dropped, no_jvm):
    past_clone(lakehouse, dropped)
    overwritten(lakehouse.table_folder("unrelated"))
    fabric.livy.script.hold_start, fabric.livy.script.hold_statements = False, True
    job = job_in_state(sales, queue(sales, "vacuum('t')"), "running")["job_id"]

    harmless = queue(sales, "set_retention('unrelated', '60 days')")
    seen = "SELECT before ->> 'raises' = %s FROM fabric_private.job WHERE job_id = %s"
    wait_for(lambda: scalar(sales, seen, str(harmless), job), "the vacuum to go on")
    queue(sales, "set_retention('c', '60 days')")
    assert "still needs 1 file" in job_in_state(sales, job, "cancelled")["detail"]


@pytest.mark.parametrize("call", ["add_hold('c', 'x', 0)", "set_retention('c', '60 days')"])
def test_a_promise_made_during_the_last_check_counts(
    sales, fabric, lakehouse, dropped, no_jvm, call
):
    past_clone(lakehouse, dropped)
    job = queue(sales, "vacuum('t')")
    wait_for(lambda: fabric.livy.sessions)

    # A table that is new is read by the last search, after the holds and the raises.
    overwritten(lakehouse.table_folder("new"))
    fabric.inject(stall := Fault("GET", "/new/_delta_log/", hang=True))
    fabric.livy.script.hold_start = False
    wait_for(lambda: stall.hits)
    sales.execute(f"SELECT * FROM fabric.{call}")
    stall.hang = False
    ended = job_in_state(sales, job, "failed")
    assert "still needs 1 file" in ended["error"]
    assert ended["submitted_at"] is None


def test_holds_on_clones_do_not_wait_for_each_other(sales, connect, fabric, lakehouse, dropped):
    past_clone(lakehouse, dropped)
    past_clone(lakehouse, dropped, name="d")
    queue(sales, "vacuum('t')")
    wait_for(lambda: fabric.livy.sessions)
    sales.execute("SET lock_timeout = '5s'")
    with (other := connect()).transaction():
        assert hold(other, "c", 0) != hold(sales, "d", 0)


@pytest.fixture
def gold(fabric):
    """A lakehouse in a workspace of its own."""
    workspace = fabric.catalog.add_workspace("Finance")
    yield workspace.add_lakehouse("Gold")
    fabric.catalog.workspaces.pop(workspace.id, None)


def by_ids(lakehouse):
    return {"workspace": lakehouse.workspace.id, "lakehouse": lakehouse.id}


@pytest.mark.parametrize("is_known", [False, True])
@pytest.mark.parametrize("has_ids", [False, True])
def test_a_deleted_lakehouse_blocks_nothing(sales, fabric, gold, dropped, has_ids, is_known):
    gold.workspace.add_lakehouse("Silver")
    WrittenTable(gold.table_folder("c")).commit(15, add("", path=dropped))
    create_server(sales, fabric, gold, "gold", by_ids(gold) if has_ids else {})
    if is_known:
        assert "shallow clone" in refusal(sales, "vacuum('sales.dbo.t')")
    shutil.rmtree(gold.workspace.lakehouses.pop(gold.id).folder)
    assert accepted(sales, "vacuum('sales.dbo.t')")


def test_a_renamed_lakehouse_is_not_taken_for_deleted(sales, fabric, gold, dropped):
    WrittenTable(gold.table_folder("c")).commit(15, add("", path=dropped))
    create_server(sales, fabric, gold, "gold")
    gold.name = "Platinum"
    assert 'shallow clone on server "gold"' in refusal(sales, "vacuum('sales.dbo.t')")


def test_a_workspace_is_deleted_only_if_fabric_says_so(sales, fabric, gold, table):
    create_server(sales, fabric, gold, "by_name")
    create_server(sales, fabric, gold, "by_id", by_ids(gold))
    fabric.catalog.remove_workspace(gold.workspace)

    # A name also leaves the list when the identity loses its role.
    assert '"by_name" could not be searched' in refusal(sales, "vacuum('sales.dbo.t')")
    sales.execute("DROP SERVER by_name CASCADE")
    assert accepted(sales, "vacuum('sales.dbo.t')")
    fabric.inject(Fault("GET", gold.workspace.id, status=404, times=None))
    assert '"by_id" could not be searched' in refusal(sales, "vacuum('sales.dbo.t')")
