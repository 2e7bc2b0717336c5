"""Our previews and our vacuum against Spark's own, on random histories."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.ageing import HOUR_MS, modified_ms
from support.folder_servers import hand_over
from support.vacuum_calls import use_livy, vacuumed
from support.vacuum_histories import HAS_LITE, contents_of, files_of, history, seeds
from support.written_tables import days_ago

LISTING = 'CREATE TABLE listing (path text, length bigint, "isDir" bool, "modificationTime" bigint)'


def fill_listing(db, inventory):
    db.execute("TRUNCATE listing")
    db.cursor().executemany("INSERT INTO listing VALUES (%s, %s, %s, %s)", inventory)


@pytest.fixture(scope="module")
def histories():
    pool = ThreadPoolExecutor(3)
    yield {seed: pool.submit(history, seed) for seed in seeds()}
    pool.shutdown(cancel_futures=True)


@pytest.mark.parametrize("seed", seeds())
def test_previews_equal_sparks(sales, lakehouse, histories, seed):
    past = histories[seed].result()
    folder = lakehouse.table_folder("t")
    past.copy_to(folder)
    retain = past.retain_hours and f"{past.retain_hours} hours"
    cutoff = days_ago(0) - (past.retain_hours or 168) * HOUR_MS
    old_data = {
        path
        for path in files_of(folder)
        if "part-" in path and "_delta_log" not in path and modified_ms(folder / path) < cutoff
    }
    assert set(past.doomed) == {"full", "inventory"} | ({"lite"} if HAS_LITE else set())
    assert old_data - set(past.doomed["full"]), "only their age protects the files"

    use_livy(sales)
    sales.execute(LISTING)
    for name, location in [("t", lakehouse.table_uri("t")), (str(folder), str(folder))]:
        fill_listing(sales, past.inventory(folder, location))
        for mode, listed in past.doomed.items():
            sparks = [path for path in listed if path != "loose"]  # the inventory's folder
            found = sales.execute(
                "SELECT path FROM fabric.vacuum_dry_run(%s, %s, %s, %s)",
                [name, retain, mode, "listing" if mode == "inventory" else None],
            )
            ours = sorted(path for (path,) in found)
            if name != "t" and not HAS_LITE:
                # A folder has no runtime to ask for, and is judged as Delta 4.1 would.
                ours = [path for path in ours if not path.startswith("metadata/")]
            assert sparks, f"nothing to delete in mode {mode}"
            assert ours == sparks, f"{name} in mode {mode}"


@pytest.mark.parametrize("seed", seeds())
def test_a_native_vacuum_leaves_what_sparks_does(sales, lakehouse, lake, histories, seed):
    past = histories[seed].result()
    retain = f"'{past.retain_hours} hours'" if past.retain_hours else "NULL"
    sales.execute(LISTING)
    for name, folder in [("sales.dbo.t", lakehouse.table_folder("t")), ("lake.dbo.t", lake / "t")]:
        # A folder has no runtime to ask for, and is judged as Delta 4.1 would.
        differs = ("metadata/",) if folder.parent == lake and not HAS_LITE else ()
        for mode, sparks in past.doomed.items():
            past.copy_to(folder)
            hand_over(sales, folder)
            before = contents_of(folder)
            inventory = "'listing'" if mode == "inventory" else "NULL"
            location = str(folder) if folder.parent == lake else lakehouse.table_uri("t")
            fill_listing(sales, past.inventory(folder, location))

            arguments = f"'{name}', {retain}, '{mode}', force => true, inventory => {inventory}"
            assert vacuumed(sales, arguments)["engine"] == "native"
            left = past.left if mode == "full" else set(before) - (set(sparks) - {"loose"})
            wrong = set(contents_of(folder)) ^ set(left)
            assert not [path for path in wrong if not path.startswith(differs)], f"{name}, {mode}"
            shutil.rmtree(folder)
