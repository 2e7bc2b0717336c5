"""Shallow clones hold their sources' files. No test here starts Spark."""

import shutil

import pytest

from emulator.faults import Fault
from support.cluster import rows, scalar
from support.fleet import fleet, make_table, sweep
from support.jobs import job_in_state
from support.servers import create_server
from support.vacuum_calls import accepted, queue, refusal
from support.waiting import wait_for
from support.written_tables import (
    WrittenTable,
    add,
    days_ago,
    overwritten,
    remove,
)

pytestmark = pytest.mark.usefixtures("livy")


@pytest.fixture(autouse=True)
def no_spark(fabric):
    fabric.livy.script.hold_start = True


def clone(folder, source, name="v0.parquet"):
    return WrittenTable(folder).commit(15, add("", path=f"{source}/{name}"))


@pytest.mark.parametrize("spelling", ["ids", "names", "shortcut"])
def test_a_clone_on_another_server_holds_its_files(sales, fabric, lakehouse, table, spelling):
    gold = lakehouse.workspace.add_lakehouse("Gold")
    gold.add_shortcut("Tables/dbo/link", lakehouse, "Tables/dbo/t")
    source = {
        "ids": lakehouse.table_uri("t"),
        "names": "abfss://Analytics@westus-onelake.dfs.fabric.microsoft.com/S.Lakehouse/Tables/t",
        "shortcut": gold.table_uri("link"),
    }[spelling]
    clone(gold.table_folder("copy"), source)
    assert accepted(sales)
    create_server(sales, fabric, gold, "gold")
    message = refusal(sales, "vacuum('sales.dbo.t', force => true)")
    assert 'shallow clone "gold.dbo.copy" still needs 1 file' in message


def test_a_clone_holds_only_what_its_own_window_needs(sales, lakehouse, table):
    source = lakehouse.table_uri("t")
    clone(lakehouse.table_folder("current"), source, "v2.parquet")
    clone(lakehouse.table_folder("long_ago"), source).commit(
        8, remove("", path=f"{source}/v0.parquet")
    )
    assert accepted(sales)
    clone(lakehouse.table_folder("lately"), source).commit(
        6, remove("", path=f"{source}/v0.parquet")
    )
    assert "lately" in refusal(sales, "vacuum('t')")


def test_a_hold_on_a_clone_reaches_its_source(sales, lakehouse, table):
    source = lakehouse.table_uri("t")
    clone(lakehouse.table_folder("c"), source).commit(8, remove("", path=f"{source}/v0.parquet"))
    sales.execute("SELECT fabric.add_hold('c', 'audit', 0)")
    assert "shallow clone" in refusal(sales, "vacuum('t')")


def test_a_hold_on_a_clone_follows_its_rename(sales, lakehouse, table):
    source, folder = lakehouse.table_uri("t"), lakehouse.table_folder("c")
    clone(folder, source).commit(8, remove("", path=f"{source}/v0.parquet"))
    sales.execute("SELECT fabric.add_hold('c', 'audit', 0)")
    folder.rename(folder.with_name("d"))
    assert 'clone "sales.dbo.d" still needs 1 file' in refusal(sales, "vacuum('t')")


@pytest.mark.parametrize("is_forgotten", [False, True])
@pytest.mark.parametrize("age", [6.99, 2])
def test_a_clones_window_goes_by_its_commits(sales, lakehouse, table, age, is_forgotten):
    source = lakehouse.table_uri("t")
    early = remove("", path=f"{source}/v0.parquet", deletionTimestamp=days_ago(7.01))
    copy = clone(lakehouse.table_folder("c"), source).commit(age, early)
    if is_forgotten:
        copy.commit(0).checkpoint(0)
    assert "shallow clone" in refusal(sales, "vacuum('t')")


def test_a_clone_that_was_rewritten_before_its_window_holds_nothing(sales, lakehouse, table):
    source = lakehouse.table_uri("t")
    copy = clone(lakehouse.table_folder("c"), source)
    copy.commit(8, remove("", path=f"{source}/v0.parquet")).commit(2).checkpoint(2)
    assert accepted(sales)
    copy.clean_log()
    assert accepted(sales)


def spelled(spelling, lakehouse, gold):
    """A name for the location of the table `t`."""
    gold.add_shortcut("Tables/dbo/link", lakehouse, "Tables/dbo/t")
    host = "westus-onelake.dfs.fabric.microsoft.com"
    return {
        "ids": lakehouse.table_uri("t"),
        "names": f"abfss://{lakehouse.workspace.name}@{host}/{lakehouse.name}.Lakehouse/Tables/dbo/t",
        "shortcut": gold.table_uri("link"),
    }[spelling]


@pytest.mark.parametrize("spelling", ["ids", "names", "shortcut"])
def test_a_clone_whose_source_has_lost_files_cannot_be_held(sales, lakehouse, table, spelling):
    source = spelled(spelling, lakehouse, lakehouse.workspace.add_lakehouse("Gold"))
    table.put("p=1/a b", 20)
    clone(lakehouse.table_folder("c"), source).commit(
        8, remove("", path=f"{source}/v0.parquet"), add("", path=f"{source}/p=1/a%20b")
    )
    with sales.transaction(force_rollback=True):
        sales.execute("SELECT fabric.add_hold('c', 'x', 0)")
    (table.folder / "v0.parquet").unlink()
    assert "no longer readable" in refusal(sales, "add_hold('c', 'x', 0)")
    sales.execute("SELECT fabric.add_hold('c', 'x', 1)")
    (table.folder / "p=1/a b").unlink()
    assert "no longer readable" in refusal(sales, "add_hold('c', 'y')")


def test_a_clone_of_a_dropped_table_cannot_be_held(sales, lakehouse):
    clone(lakehouse.table_folder("c"), lakehouse.table_uri("dropped"))
    assert "no longer readable" in refusal(sales, "add_hold('c', 'x')")


def test_a_hold_warns_of_files_outside_onelake(sales, lakehouse):
    clone(lakehouse.table_folder("c"), "abfss://data@storage.invalid/t")
    heard = []
    sales.add_notice_handler(lambda notice: heard.append(notice.message_primary))
    sales.execute("SELECT fabric.add_hold('c', 'x')")
    assert "needs files outside OneLake" in heard[0]


@pytest.mark.parametrize("spelling", ["ids", "names", "shortcut"])
def test_no_clone_is_held_while_its_source_is_vacuumed(sales, fabric, lakehouse, table, spelling):
    source = spelled(spelling, lakehouse, lakehouse.workspace.add_lakehouse("Gold"))
    clone(lakehouse.table_folder("c"), source).commit(8, remove("", path=f"{source}/v0.parquet"))
    WrittenTable(lakehouse.table_folder("other")).commit(20, add("a"))
    clone(lakehouse.table_folder("unrelated"), lakehouse.table_uri("other"), "a")
    sales.execute("ALTER SERVER sales OPTIONS (SET engine 'maintenance_job')")
    fabric.scheduler.script.hold_queue = True
    job = job_in_state(sales, queue(sales, "vacuum('t')"), "running")["job_id"]

    assert f"vacuum job {job} of its source" in refusal(sales, "add_hold('c', 'x', 0)")
    sales.execute("SELECT fabric.add_hold('unrelated', 'x')")
    sales.execute("SET default_transaction_isolation = 'repeatable read'")
    assert "isolation level" in refusal(sales, "add_hold('c', 'x', 0)")


@pytest.mark.parametrize("is_checked_first", [False, True])
def test_no_vacuum_passes_an_uncommitted_hold_on_a_clone(
    sales, connect, fabric, lakehouse, table, no_jvm, is_checked_first
):
    source = lakehouse.table_uri("t")
    clone(lakehouse.table_folder("c"), source).commit(8, remove("", path=f"{source}/v0.parquet"))
    if is_checked_first:
        job = queue(sales, "vacuum('t')")
        wait_for(lambda: fabric.livy.sessions)
    with (holder := connect()).transaction():
        holder.execute("SELECT fabric.add_hold('c', 'audit', 0)")
        if not is_checked_first:
            job = queue(sales, "vacuum('t')")
        fabric.livy.script.hold_start = False
        waits = "SELECT detail LIKE 'waiting for a transaction%%' FROM fabric.jobs"
        wait_for(lambda: scalar(sales, waits), "the job to wait")
    assert "shallow clone" in job_in_state(sales, job, "failed")["error"]
    assert table.has("v0.parquet")


def test_the_vacuums_of_one_statement_share_a_search(sales, fabric, lakehouse):
    for number in range(40):
        overwritten(lakehouse.table_folder(f"t{number}"))
    sales.execute("SELECT s.* FROM fabric.tables('sales') t, fabric.vacuum_summary(t.table_name) s")
    assert len(fabric.requests("GET", f"/t0/_delta_log/{0:020}.json")) < 20


def test_a_job_finds_a_clone_that_is_newer_than_the_search(sales, fabric, lakehouse, table, no_jvm):
    """A slow search is kept for long."""
    overwritten(lakehouse.table_folder("slow"))
    with sales.transaction():
        job = queue(sales, "vacuum('t')")
        fabric.inject(Fault("GET", "/slow/_delta_log/", delay=1))
    wait_for(lambda: fabric.livy.sessions)
    clone(lakehouse.table_folder("c"), lakehouse.table_uri("t"))
    fabric.livy.script.hold_start = False
    assert "shallow clone" in job_in_state(sales, job, "failed")["error"]


def test_a_search_that_fails_for_now_costs_no_other_work(sales, fabric, lakehouse):
    make_table(lakehouse, "t", files=20)
    WrittenTable(lakehouse.table_folder("t")).put("orphan", 20)
    gold = lakehouse.workspace.add_lakehouse("Gold")
    create_server(sales, fabric, gold, "gold")
    outage = Fault(
        "GET",
        "",
        lambda request: gold.id in request.query.get("directory", ""),
        status=503,
        times=None,
    )
    fabric.inject(outage)
    sales.execute("SELECT fabric.pause()")
    sales.execute("ALTER SERVER sales OPTIONS (ADD health_source 'delta_log')")
    sales.execute("SELECT fabric.set_policy('sales.dbo.t', vacuum => true)")

    def planned():
        sweep(sales)
        return sorted(row["action"] for row in rows(sales, "SELECT * FROM fabric.plan()"))

    assert planned() == ["optimize"]
    assert "could not be searched" in fleet(sales, "refused")["t"]
    outage.times = 0
    assert planned() == ["optimize", "vacuum"]


def test_the_clone_of_a_copy_is_not_ours(sales, lakehouse, table):
    overwritten(lakehouse.table_folder("copy"))
    clone(lakehouse.table_folder("clone"), lakehouse.table_uri("copy"))
    assert accepted(sales)
    assert "shallow clone" in refusal(sales, "vacuum('copy')")


def test_a_clone_that_the_caller_may_not_see_still_holds(sales, fabric, lakehouse, table, member):
    gold = lakehouse.workspace.add_lakehouse("Gold")
    clone(gold.table_folder("secret"), lakehouse.table_uri("t"))
    create_server(sales, fabric, gold, "gold")
    message = refusal(member("fabric_maintainer"), "vacuum('t')")
    assert 'shallow clone on server "gold"' in message
    assert "secret" not in message


def test_a_server_that_cannot_be_searched_blocks(sales, fabric, lakehouse, table):
    gold = fabric.catalog.add_workspace("Finance").add_lakehouse("Gold")
    create_server(sales, fabric, gold, "gold")
    fabric.inject(Fault("GET", f"^/{gold.workspace.id}", status=403, times=None))
    try:
        assert 'server "gold" could not be searched' in refusal(sales, "vacuum('sales.dbo.t')")
    finally:
        fabric.catalog.remove_workspace(gold.workspace)


def test_a_damaged_neighbour_blocks_only_if_it_may_be_a_clone(sales, lakehouse, table):
    def damage(neighbour):
        neighbour.put(f"_delta_log/{neighbour.version + 1:020}.json", 1, "{")
        return neighbour

    plain = damage(WrittenTable(lakehouse.table_folder("plain")).commit(9, add("a")).commit(8))
    assert accepted(sales)
    cloned = damage(clone(lakehouse.table_folder("cloned"), lakehouse.table_uri("t")))
    assert "shallow clone" in refusal(sales, "vacuum('t')")
    shutil.rmtree(cloned.folder)
    plain.clean_log()
    assert '"sales.dbo.plain" could not be searched' in refusal(sales, "vacuum('t')")
