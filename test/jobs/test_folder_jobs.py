"""Which table a folder server's job acts on."""

from support.cluster import scalar
from support.folder_servers import create_folder_server, hand_over
from support.jobs import job_in_state
from support.written_tables import overwritten

ENDED = ("succeeded", "failed", "skipped", "cancelled")


def set_retention(db, name="lake.dbo.orders"):
    return scalar(db, "SELECT job_id FROM fabric.set_retention(%s, '20 days')", name)


def commits(table):
    return sorted((table.folder / "_delta_log").glob("*.json"))


def test_servers_with_nested_roots_share_a_tables_queue(db, lake):
    overwritten(lake / "sales/orders")
    create_folder_server(db, lake / "sales", "nested")
    db.execute("SELECT fabric.pause()")
    set_retention(db, "lake.sales.orders")
    set_retention(db, "nested.dbo.orders")
    assert scalar(db, "SELECT count(DISTINCT table_id) FROM fabric_private.job") == 1


def test_a_job_does_not_follow_its_server_to_another_folder(db, lake):
    old, new = overwritten(lake / "orders"), overwritten(lake.parent / "other/orders")
    hand_over(db, lake.parent)
    db.execute("SELECT fabric.pause()")
    job_id = set_retention(db)
    db.execute(f"ALTER SERVER lake OPTIONS (SET folder '{lake.parent}/other')")
    db.execute("SELECT fabric.resume()")

    assert "now leads to another folder" in job_in_state(db, job_id, *ENDED)["error"]
    assert len(commits(old)) == len(commits(new)) == 3


def test_a_job_does_not_follow_a_link_that_replaces_its_table(db, lake):
    table = overwritten(lake / "orders")
    hand_over(db, lake)
    db.execute("SELECT fabric.pause()")
    job_id = set_retention(db)
    table.folder.symlink_to(table.folder.rename(lake.parent / "outside"))
    db.execute("SELECT fabric.resume()")

    assert "symbolic link" in job_in_state(db, job_id, *ENDED)["error"]
    assert len(commits(table)) == 3
