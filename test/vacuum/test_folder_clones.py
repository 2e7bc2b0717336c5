"""Holds and shallow clones on folder servers."""

import shutil

import pytest

from support.cluster import scalar
from support.errors import failure
from support.folder_servers import create_folder_server
from support.written_tables import WrittenTable, add, overwritten, remove

ONELAKE = "abfss://{0.workspace.id}@onelake.dfs.fabric.microsoft.com/{0.id}/Tables/dbo/orders"


def would_delete(db, name="lake.dbo.orders"):
    """Would a vacuum take v0.parquet, which no version inside the retention needs?"""
    query = """
        SELECT count(*) > 0 FROM fabric.vacuum_dry_run(%s), fabric.vacuum_summary(%s)
        WHERE path = 'v0.parquet' AND blocked_by IS NULL"""
    return scalar(db, query, name, name)


def clone(folder, path):
    return WrittenTable(folder).commit(1, add(path))


@pytest.fixture
def other(db, lake):
    """The root of a second folder server."""
    root = lake.parent / "other"
    root.mkdir()
    create_folder_server(db, root, "other")
    return root


@pytest.mark.parametrize(
    "spelling",
    [
        "{root}/orders/v0.parquet",
        "file:{root}/orders/v0.parquet",
        "file://{root}//orders/./v0.parquet",
        "FILE://localhost{root}/orders/v0.parquet",
        "file:{link}/orders/v0.parquet",
        "../../lake/orders/v0.parquet",
    ],
)
def test_a_clone_on_another_folder_server_keeps_its_files(db, lake, other, spelling):
    overwritten(lake / "orders")
    (lake.parent / "link").symlink_to(lake)
    assert would_delete(db)

    clone(other / "copy", spelling.format(root=lake, link=lake.parent / "link"))
    assert not would_delete(db)


def test_a_clone_of_a_copy_keeps_only_the_copys_files(db, lake):
    overwritten(lake / "orders")
    shutil.copytree(lake / "orders", lake / "backup")
    clone(lake / "clone", f"file:{lake}/backup/v0.parquet")

    # One statement, so that the second search uses what the first has cached.
    unblocked = """
        SELECT array_agg(name)
        FROM unnest('{orders, backup}'::text[]) name, fabric.vacuum_summary(name)
        WHERE file_count = 1 AND blocked_by IS NULL"""
    assert scalar(db, unblocked) == ["orders"]


def test_a_clone_that_has_lost_its_name_still_counts(db, lake):
    overwritten(lake / "orders")
    clone(lake / "dbo/orders", f"file:{lake}/orders/v1.parquet")
    assert would_delete(db)

    shutil.rmtree(lake / "dbo")
    clone(lake / "dbo/orders", f"file:{lake}/orders/v0.parquet")
    assert not would_delete(db)


def test_a_hold_binds_every_server_and_follows_a_move_but_not_a_copy(db, lake, other):
    overwritten(lake / "sales/orders")
    create_folder_server(db, lake / "sales", "nested")
    assert would_delete(db, "nested.dbo.orders")
    db.execute("SELECT fabric.add_hold('lake.sales.orders', 'audit', version => 0)")
    assert not would_delete(db, "nested.dbo.orders")

    shutil.copytree(lake / "sales/orders", other / "orders")
    assert would_delete(db, "other.dbo.orders")
    shutil.rmtree(lake / "sales/orders")
    assert not would_delete(db, "other.dbo.orders")


def test_a_hold_on_a_clone_keeps_the_files_of_its_old_version(db, lake, other):
    overwritten(lake / "orders")
    source = f"file:{lake}/orders/v0.parquet"
    WrittenTable(other / "clone").commit(20, add(source)).commit(10, remove(source))
    assert would_delete(db)

    db.execute("SELECT fabric.add_hold('other.dbo.clone', 'audit', version => 0)")
    assert not would_delete(db)


@pytest.mark.parametrize("lost", ["orders/v0.parquet", "orders"])
def test_a_clone_whose_files_are_gone_cannot_be_held(db, lake, lost):
    overwritten(lake / "orders")
    clone(lake / "clone", f"file:{lake}/orders/v0.parquet")
    (lake / lost).rename(lake.parent / "removed")
    assert "no longer readable" in failure(db, "SELECT fabric.add_hold('clone', 'audit')")


def test_a_hold_does_not_look_for_files_outside_the_servers(db, lake):
    clone(lake / "clone", f"file:{lake.parent}/private/absent.parquet")
    notices = []
    db.add_notice_handler(lambda notice: notices.append(notice.message_primary))

    assert scalar(db, "SELECT fabric.add_hold('clone', 'audit')")
    assert any("outside the folder servers" in notice for notice in notices)


def test_a_folders_vacuum_asks_nothing_of_fabric(sales, fabric, lake):
    overwritten(lake / "orders")
    assert would_delete(sales)
    assert fabric.requests() == []


def test_a_folder_that_cannot_be_searched_stops_a_folders_vacuum(db, lake, other):
    overwritten(lake / "orders")
    other.rmdir()
    refusal = scalar(db, "SELECT blocked_by FROM fabric.vacuum_summary('lake.dbo.orders')")
    assert 'server "other" could not be searched' in refusal


def test_a_lakehouses_vacuum_honours_a_local_clone_but_needs_no_folder(sales, lakehouse, lake):
    overwritten(lakehouse.table_folder("orders", "dbo"))
    clone(lake / "clone", f"{ONELAKE.format(lakehouse)}/v0.parquet")
    assert not would_delete(sales, "sales.dbo.orders")

    lake.rename(lake.parent / "unmounted")
    assert would_delete(sales, "sales.dbo.orders")

    (lake.parent / "unmounted").rename(lake)
    sales.execute("SELECT fabric.add_hold('lake.dbo.clone', 'audit')")
    lake.rename(lake.parent / "unmounted")
    assert not would_delete(sales, "sales.dbo.orders")
