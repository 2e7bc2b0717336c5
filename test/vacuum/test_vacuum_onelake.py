"""What a default vacuum does about things that only OneLake and Fabric can present it with."""

import pytest

from emulator.faults import Fault
from support.jobs import job
from support.vacuum_calls import blocked_by, commit_infos, queue, refusal, vacuumed
from support.waiting import wait_for
from support.written_tables import overwritten


@pytest.fixture
def table(fabric, lakehouse):
    fabric.livy.script.hold_start = True
    return overwritten(lakehouse.table_folder("t"))


@pytest.mark.parametrize("engine", ["native", "livy"])
def test_nothing_is_deleted_through_a_shortcut_inside_the_table(sales, lakehouse, table, engine):
    table.put("../../../Files/raw/theirs.csv", 40)
    lakehouse.add_shortcut("Tables/dbo/t/p=1/raw", lakehouse, "Files/raw")
    assert 'the shortcut "p=1/raw"' in refusal(sales, f"vacuum('t', engine => '{engine}')")
    assert "shortcut" in blocked_by(sales)


def test_a_shortcut_beside_the_table_is_no_obstacle(sales, lakehouse, table):
    lakehouse.add_shortcut("Tables/dbo/t2", lakehouse, "Tables/dbo/t")
    vacuumed(sales)
    assert not table.has("v0.parquet")


@pytest.mark.parametrize(
    ("answer", "is_kept"),
    [
        ({"status": 403}, True),
        ({"status": 200, "body": {}}, True),
        ({"status": 200, "body": {"environment": {"runtimeVersion": "1.3"}}}, True),
        ({"status": 200, "body": {"environment": {"runtimeVersion": "2.0"}}}, False),
    ],
)
def test_a_metadata_folder_goes_only_if_spark_is_known_to_take_it(
    sales, fabric, table, answer, is_kept
):
    table.put("metadata/v1.metadata.json", 20)
    fabric.inject(Fault("GET", "/spark/settings", times=None, **answer))
    vacuumed(sales)
    assert table.has("metadata/v1.metadata.json") == is_kept
    assert not table.has("v0.parquet")


@pytest.mark.parametrize("trouble", [{"drop": True}, {"status": 400}, {"status": 501}])
def test_it_goes_to_spark_if_only_the_blob_host_is_unusable(sales, fabric, table, trouble):
    """A firewall may let through only the host that reading needs."""
    fabric.inject(Fault("PUT", "/Tables/", times=None, **trouble))
    job_id = queue(sales, "vacuum('t')")
    wait_for(lambda: fabric.livy.sessions or job(sales, job_id)["error"])
    assert job(sales, job_id)["engine"] == "livy"
    assert "Blob host" in job(sales, job_id)["detail"]
    assert commit_infos(table.folder) == []
