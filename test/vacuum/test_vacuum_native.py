"""What a native vacuum deletes and keeps, in OneLake and in a folder."""

import json
import os
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from support.ageing import DAY_MS, age
from support.cluster import rows, scalar
from support.folder_servers import hand_over
from support.jobs import job_in_state
from support.vacuum_calls import (
    accepted,
    commit_infos,
    previewed,
    queue,
    refusal,
    use_livy,
    vacuumed,
)
from support.vacuum_histories import contents_of, files_of
from support.waiting import wait_for
from support.written_tables import (
    RETENTION,
    VECTOR_PATH,
    WrittenTable,
    add,
    change_file,
    days_ago,
    overwritten,
    remove,
    vector,
)

NOW = ", '0 hours'"
INVENTORY = "CREATE TABLE i (path text, length int, isdir bool, modificationtime bigint)"


class Place:
    """A database's only server."""

    def __init__(self, db, root, uri):
        self.db, self.root, self.uri = db, root, uri
        self.folder = root / "t"

    def vacuum(self, arguments="", force=False):
        """The job, and the files that went. Both previews must have foretold those."""
        hand_over(self.db, self.root)
        before = self.contents()
        listed = previewed(self.db, f"'t'{arguments}")
        [summary] = rows(self.db, f"SELECT * FROM fabric.vacuum_summary('t'{arguments})")
        job = vacuumed(self.db, f"'t'{arguments}, force => {force}")
        after = self.contents()

        gone = {path for path in before if path not in after}
        assert job["engine"] == "native"
        assert gone == {f"t/{path}" for path in listed}
        assert all(after[path] == before[path] for path in before.keys() - gone)
        freed = (len(gone), sum(len(before[path]) for path in gone))
        assert freed == (summary["file_count"], summary["size_bytes"])
        assert freed == tuple(job[f"{x}_before"] - job[f"{x}_after"] for x in ("files", "bytes"))
        assert not rows(self.db, "TABLE fabric_private.file_check")
        return job | summary, listed

    def contents(self):
        paths = (path for path in files_of(self.root) if "_last_" not in path)
        return {path: (self.root / path).read_bytes() for path in paths}


@pytest.fixture(params=["onelake", "folder"])
def place(request, db):
    if request.param == "folder":
        root = request.getfixturevalue("lake")
        return Place(db, root, lambda name: f"file://{root}/{name}")
    request.getfixturevalue("sales")
    request.getfixturevalue("fabric").livy.script.hold_start = True
    lakehouse = request.getfixturevalue("lakehouse")
    return Place(db, lakehouse.table_folder("t").parent, lakehouse.table_uri)


def test_it_deletes_each_kind_of_file_and_records_itself(place):
    table = WrittenTable(place.folder).commit(20, add("p=1/a", **vector()), add("b"))
    table.commit(15, remove("p=1/a", **vector()), change_file("_change_data/c"))
    for name in (VECTOR_PATH, "orphan", "_hidden/old"):
        table.put(name, 20)
    table.put("in-flight", 6)
    (place.folder / "x/y").mkdir(parents=True)
    (place.folder / "_empty").mkdir()

    job, gone = place.vacuum()
    assert gone == {"p=1/a", VECTOR_PATH, "orphan", "_change_data/c"}
    assert (job["outcome"], job["detail"]) == ("improved", "deleted 4 files (400 bytes)")
    start, end = commit_infos(place.folder)
    assert (start["version"], start["operation"]) == (2, "VACUUM START")
    assert start["operationMetrics"] == {"numFilesToDelete": "4", "sizeOfDataToDelete": "400"}
    assert (end["version"], end["operationParameters"]) == (3, {"status": "COMPLETED"})
    assert end["operationMetrics"]["numDeletedFiles"] == "4"

    # As in Spark, a folder that one vacuum empties goes with the next.
    left = {"_empty", "_hidden", "_hidden/old", "b", "in-flight"}
    assert set(contents_of(place.folder)) == left | {"p=1", "ab", "_change_data", "x"}
    assert place.vacuum()[0]["outcome"] == "no_effect"
    assert set(contents_of(place.folder)) == left


def test_deltalake_reads_and_writes_on_after_a_compaction_and_a_vacuum(place):
    """The compacted files are old, but their removal is not."""
    for number in range(3):
        write_deltalake(place.folder, pa.table({"id": [number]}), mode="append")
    age(place.folder, lambda time: time - 30 * DAY_MS)
    DeltaTable(place.folder).optimize.compact()
    assert place.vacuum()[1] == set()
    assert len(place.vacuum(NOW, force=True)[1]) == 3

    parameters = commit_infos(place.folder)[-2]["operationParameters"]
    assert str(parameters["retentionCheckEnabled"]).lower() == "false"
    assert int(parameters["specifiedRetentionMillis"]) == 0
    write_deltalake(place.folder, pa.table({"id": [3]}), mode="append")
    ids = DeltaTable(place.folder).to_pyarrow_dataset().to_table(use_threads=False)["id"]
    assert sorted(ids.to_pylist()) == [0, 1, 2, 3]


@pytest.mark.parametrize("mode", ["full", "lite"])
def test_the_window_goes_by_commits_and_not_by_tombstones(place, mode):
    table = WrittenTable(place.folder).commit(40, add("early"), add("twice"), add("old"))
    table.commit(30, remove("old"), remove("twice")).commit(20, add("twice"))
    table.commit(6, *(remove(name, deletionTimestamp=days_ago(8)) for name in ("early", "twice")))
    job, gone = place.vacuum(f", mode => '{mode}'")
    assert (gone, job["kept_bytes"]) == ({"old"}, 0)


def test_a_raised_retention_keeps_what_a_checkpoint_forgot(place):
    table = WrittenTable(place.folder).commit(40, add("old")).commit(10, remove("old"), add("new"))
    table.commit(1).checkpoint(1, add("new")).set_property(0, RETENTION, "interval 30 days")
    table.put("orphan", 40)
    assert place.vacuum()[1] == {"orphan"}


def test_it_keeps_live_files_that_spark_would_not_recognise(place):
    table = WrittenTable(place.folder)
    for name in ("p=café/a", "vectors", "orphan"):
        table.put(name, 20)
    table.commit(
        20, add("", path="p=caf%C3%A9/a"), add("b", **vector(f"{place.uri('t')}/vectors", "p"))
    )
    assert place.vacuum()[1] == {"orphan"}


def test_it_keeps_what_a_hold_needs_and_says_so(place):
    overwritten(place.folder)
    hold = scalar(place.db, "SELECT fabric.add_hold('t', 'audit', 1)")
    job, gone = place.vacuum(NOW, force=True)
    assert gone == {"v0.parquet"}
    assert (job["blocked_by"], job["oldest_readable_version"]) == (None, 1)
    assert (job["kept_bytes"], job["kept_for"]) == (100, 'the hold of "audit" on version 1')
    for text in (job["reason"], job["detail"]):
        assert f"1 file (100 bytes) kept for {job['kept_for']}" in text

    place.db.execute("SELECT fabric.release_hold(%s)", [hold])
    assert place.vacuum(NOW, force=True)[1] == {"v1.parquet"}


def test_a_hold_of_one_version_keeps_only_its_files(place):
    table = WrittenTable(place.folder, {"delta.enableChangeDataFeed": "true"})
    table.commit(30, add("before"))
    table.commit(25, remove("before"), add("held", **vector()), change_file("_change_data/c"))
    table.put(VECTOR_PATH, 25)
    table.commit(20, remove("held", **vector()), add("after")).commit(15, remove("after"))
    place.db.execute("SELECT fabric.add_hold('t', 'year end', 1, only_version => true)")
    assert scalar(place.db, "SELECT only_version FROM fabric.holds")
    job, gone = place.vacuum()
    assert (gone, job["kept_bytes"]) == ({"before", "after", "_change_data/c"}, 200)

    # That version is whole, though later ones are not.
    assert scalar(place.db, "SELECT fabric.add_hold('t', 'again', 1, only_version => true)")
    assert "no longer readable" in refusal(place.db, "add_hold('t', 'x', 1)")
    assert "no longer readable" in refusal(place.db, "add_hold('t', 'x', 2, only_version => true)")


@pytest.mark.parametrize("order", [(True, False), (False, True)])
def test_the_wider_of_two_equal_holds_counts(sales, lakehouse, order):
    overwritten(lakehouse.table_folder("t"))
    for only in order:
        sales.execute("SELECT fabric.add_hold('t', 'audit', 0, only_version => %s)", [only])
    assert rows(sales, "SELECT only_version FROM fabric.holds") == [{"only_version": False}]


def test_spark_is_refused_only_if_the_one_held_version_needs_a_file(sales, lakehouse):
    use_livy(sales)
    table = WrittenTable(lakehouse.table_folder("t")).commit(30, add("live"))
    table.commit(20, add("a")).commit(15, remove("a"))
    sales.execute("SELECT fabric.add_hold('t', 'x', 0, only_version => true)")
    assert accepted(sales)
    sales.execute("SELECT fabric.add_hold('t', 'y', 1, only_version => true)")
    assert '"y" on version 1 needs 1 file' in refusal(sales, "vacuum('t')")


def test_it_keeps_what_a_clone_and_its_holds_need(place):
    names = ["live", "held", "later", "free"]
    WrittenTable(place.folder).commit(40, *map(add, names)).commit(30, *map(remove, names))
    live, held, later, _ = ({"path": f"{place.uri('t')}/{name}"} for name in names)
    clone = WrittenTable(place.root / "c").commit(35, add("", **live), add("", **held))
    clone.commit(20, remove("", **held), add("", **later)).commit(15, remove("", **later))
    place.db.execute("SELECT fabric.add_hold('c', 'audit', 0, only_version => true)")
    job, gone = place.vacuum()
    assert (gone, job["kept_bytes"]) == ({"later", "free"}, 200)
    assert job["kept_for"].startswith("shallow clone")
    assert job["kept_for"].endswith('.dbo.c"')


def test_it_keeps_what_a_queued_raise_needs(place):
    table = overwritten(place.folder)
    table.put("orphan", 8)
    hand_over(place.db, place.root)
    with place.db.transaction():
        job = queue(place.db, "vacuum('t')")
        raised = queue(place.db, "set_retention('t', '30 days')")
        assert previewed(place.db) == {"orphan"}
    assert f"kept for job {raised}" in job_in_state(place.db, job, "succeeded")["detail"]
    assert table.has("v0.parquet")
    assert not table.has("orphan")


def test_lite_leaves_orphans_and_comes_back_for_what_it_kept(place):
    table = overwritten(place.folder)
    table.put("orphan", 20)
    marker = place.folder / "_delta_log/_last_vacuum_info"
    place.db.execute("SELECT fabric.add_hold('t', 'audit', 0)")
    assert place.vacuum(", mode => 'lite'")[1] == set()
    assert not marker.exists()
    place.db.execute("SELECT fabric.release_hold('t', 'audit')")
    assert place.vacuum(", mode => 'lite'")[1] == {"v0.parquet"}
    assert json.loads(marker.read_text()) == {"latestCommitVersionOutsideOfRetentionWindow": 1}


def test_lite_becomes_a_full_vacuum_once_commits_are_cleaned_up(place):
    table = overwritten(place.folder).checkpoint(3, add("v2.parquet"))
    table.clean_log()
    job, gone = place.vacuum(", '1 day', 'lite'", force=True)
    assert gone == {"v0.parquet", "v1.parquet"}
    assert "fell back to a full vacuum" in job["detail"]


def test_an_inventory_only_nominates_files(place):
    table = overwritten(place.folder)
    for name in ("p=1/a", "p=2/b", "p=1/unlisted", "p=1/_hidden"):
        table.put(name, 20)
    table.put("p=1/young", 1)
    place.db.execute(INVENTORY)
    listed = ["v0.parquet", "v2.parquet", "p=1/a", "p=2/b", "p=1/_hidden", "p=1/young", "../t/v1"]
    place.db.execute("INSERT INTO i SELECT unnest(%s::text[]), 1, false, 0", [listed])
    assert place.vacuum(", inventory => 'i', path_like => 'p=1/' || chr(37)")[1] == {"p=1/a"}
    assert place.vacuum(", inventory => 'i'")[1] == {"v0.parquet", "p=2/b"}


def test_a_job_reads_an_inventory_as_its_role(sales, lakehouse, member):
    table = overwritten(lakehouse.table_folder("t"))
    user = member("fabric_maintainer")
    sales.execute(INVENTORY)
    sales.execute("INSERT INTO i VALUES ('v0.parquet', 1, false, 0)")
    sales.execute("GRANT SELECT ON i TO PUBLIC; SELECT fabric.pause()")
    job = queue(user, "vacuum('t', inventory => 'i')")
    sales.execute("REVOKE SELECT ON i FROM PUBLIC; SELECT fabric.resume()")
    assert "permission denied" in job_in_state(sales, job, "failed")["error"]
    assert table.has("v0.parquet")


def test_an_inventory_goes_to_the_engine_that_can_read_it(sales, fabric, lakehouse):
    fabric.livy.script.hold_start = True
    for name in ("t", "files"):
        overwritten(lakehouse.table_folder(name))
    sales.execute(INVENTORY)
    sales.execute("CREATE TEMPORARY TABLE mine (LIKE i)")
    assert "temporary" in refusal(sales, "vacuum('t', inventory => 'mine')")
    assert "PostgreSQL inventory" in refusal(
        sales, "vacuum('t', inventory => 'i', engine => 'livy')"
    )
    queue(sales, "vacuum('t', lakehouse_inventory => 'files')")
    [job] = rows(sales, "SELECT engine, detail FROM fabric.jobs")
    assert job["engine"] == "livy"
    assert "lakehouse_inventory" in job["detail"]


@pytest.mark.parametrize("mode", ["full", "lite"])
def test_no_path_in_the_log_leads_it_out_of_the_data(place, mode):
    overwritten(place.root / "u").put("orphan", 40)
    table = WrittenTable(place.folder).commit(40, add("a"), add("live"))
    table.put("_hidden/b", 40)
    commit = f"_delta_log/{0:020}.json"
    paths = [
        *("../u/orphan", "x/../../u/orphan", "%2E%2E/u/orphan", "..%2Fu%2Forphan"),
        *(f"{place.uri('u')}/orphan", f"{place.uri('t')}/../u/orphan", f"{place.root}/u/orphan"),
        *(commit, f"./{commit}", f"x/../{commit}", f"{place.uri('t')}/{commit}", "_delta_log"),
        *("_hidden/b", "live%00", "../t/live", ".", "a"),
    ]
    outside = vector("../u" + "0" * 20)
    (place.root / "u/deletion_vector_00000000-0000-0000-0000-000000000000.bin").touch()
    removals = [remove("", path=path, deletionTimestamp=days_ago(30)) for path in paths]
    removals.append(remove("c", deletionTimestamp=days_ago(30), **outside))
    table.put(f"_delta_log/{1:020}.json", 30, "".join(json.dumps(r) + "\n" for r in removals))
    assert place.vacuum(f", mode => '{mode}'")[1] == {"a"}


@pytest.mark.parametrize("mode", ["full", "lite"])
def test_it_neither_follows_nor_deletes_a_symbolic_link(db, lake, mode):
    overwritten(lake / "u").put("orphan", 40)
    table = WrittenTable(lake / "t").commit(40, add("a"))
    links = {"folder": lake / "u", "file": lake / "u/orphan", "log": "_delta_log"}
    for name, target in links.items():
        (table.folder / name).symlink_to(target)
        os.utime(table.folder / name, (0, 0), follow_symlinks=False)
    table.commit(30, *map(remove, ["a", "folder/orphan", "file", f"log/{0:020}.json"]))
    assert Place(db, lake, str).vacuum(f", mode => '{mode}'")[1] == {"a"}
    assert all((table.folder / name).is_symlink() for name in links)


@pytest.mark.parametrize("case", ["checkpoint_drops_file", "live_files_under_other_names"])
def test_damage_refuses_it(place, case):
    shutil.copytree(Path(__file__).parents[1] / "planner/damaged_tables" / case, place.folder)
    for file in place.folder.rglob("*"):
        os.utime(file, (days_ago(30) / 1000,) * 2)
    assert "lacks" in refusal(place.db, "vacuum('t')")
    assert previewed(place.db) == set()


def test_what_cannot_be_evaluated_refuses_it(place):
    table = overwritten(place.folder)
    overwritten(place.folder / "backup")
    assert "holds another table" in refusal(place.db, "vacuum('t')")
    shutil.rmtree(place.folder / "backup")
    place.db.execute("SELECT fabric.add_hold('t', 'x', 1, only_version => true)")
    table.checkpoint(3, add("v2.parquet")).clean_log()
    assert "no longer in the log" in refusal(place.db, "vacuum('t')")


def test_it_writes_the_checkpoint_that_falls_to_it_and_cleans_up_no_commit(place):
    table = WrittenTable(place.folder, {"delta.checkpointInterval": "3"})
    table.commit(60, add("a")).commit(50, remove("a"), add("b")).commit(40, add("c"))
    place.db.execute("SELECT fabric.add_hold('t', 'audit', 1)")
    assert place.vacuum()[1] == {"a"}
    assert table.has(f"_delta_log/{3:020}.checkpoint.parquet")
    assert all(table.has(f"_delta_log/{version:020}.json") for version in range(5))


@pytest.mark.parametrize(("asked", "engine"), [(None, "native"), ("livy", "livy")])
def test_a_policy_vacuums_with_its_engine(sales, fabric, lakehouse, asked, engine):
    fabric.livy.script.hold_start = True
    table = overwritten(lakehouse.table_folder("t"))
    sales.execute("ALTER SERVER sales OPTIONS (ADD health_source 'delta_log')")
    sales.execute("SELECT fabric.set_policy('t', vacuum => true, engine => %s)", [asked])
    [job] = wait_for(lambda: rows(sales, "SELECT * FROM fabric.jobs"))
    assert (job["action"], job["engine"]) == ("vacuum", engine)
    wait_for(lambda: fabric.livy.sessions if asked else not table.has("v0.parquet"))
