"""OneLake locations, pasted in place of the names of tables and servers."""

from urllib.parse import quote

import pytest

from support.cluster import closed_port, scalar
from support.errors import failure
from support.fleet import make_table
from support.servers import create_mapping, create_server

HOST = "onelake.dfs.fabric.microsoft.com"
NAME = "größe 100%25.a*"
LABEL = f'sales.gold."{NAME}"'


@pytest.fixture(autouse=True)
def tables(lakehouse):
    make_table(lakehouse, NAME, schema="gold")
    make_table(lakehouse, "t")


@pytest.fixture
def root(lakehouse):
    return f"abfss://{lakehouse.workspace.id}@{HOST}/{lakehouse.id}"


def resolve(db, location):
    return scalar(db, "SELECT table_name FROM fabric.table_health(%s, 'delta_log')", location)


def refusal(db, location):
    return failure(db, f"SELECT fabric.table_health('{location}')")


@pytest.mark.parametrize("by_id", [False, True])
def test_locations_as_fabric_shows_them(fabric, lakehouse, db, root, by_id):
    workspace = lakehouse.workspace
    ids = {"workspace": workspace.id, "lakehouse": lakehouse.id}
    create_server(db, fabric, lakehouse, options=ids if by_id else {})
    make_table(neighbour := workspace.add_lakehouse("Other"), NAME, schema="gold")
    create_server(db, fabric, neighbour, "other")

    for location in (
        f"{root}/Tables/gold/{NAME}",
        f" {root.upper()}/tables/gold/{NAME}/\r\n",
        f"abfss://Analytics@{HOST}/SalesDataLakehouse.Lakehouse/Tables/gold/{NAME}",
        f"abfs://analytics@westus-{HOST}/salesdatalakehouse.lakehouse/Tables/gold/{NAME}",
        f"https://{HOST}/{workspace.id}/{lakehouse.id}/Tables/gold/{quote(NAME)}",
        "https://onelake.blob.fabric.microsoft.com/Analytics/SalesDataLakehouse.Lakehouse"
        f"/Tables/gold/{quote(NAME)}?sv=2024",
    ):
        assert resolve(db, location) == LABEL, location


def test_lakehouse_without_schemas(fabric, lakehouse, sales):
    flat = lakehouse.workspace.add_lakehouse("Flat", has_schemas=False)
    make_table(flat, "t")
    create_server(sales, fabric, flat, "flat")
    tables = f"abfss://Analytics@{HOST}/Flat.Lakehouse/Tables"
    assert resolve(sales, f"{tables}/t") == "flat.dbo.t"
    assert "at Tables/table" in refusal(sales, f"{tables}/dbo/t")


def test_jobs_policies_and_server_arguments_take_locations(sales, root):
    sales.execute("SELECT fabric.pause()")
    sales.execute("SELECT fabric.optimize(%s)", [f"{root}/Tables/gold/{NAME}"])
    assert scalar(sales, "SELECT table_name FROM fabric.jobs") == LABEL
    sales.execute("SELECT fabric.set_policy(%s)", [f"{root}/Tables/gold/{NAME}"])
    assert scalar(sales, "SELECT pattern FROM fabric.policies") == LABEL
    for place in (root, f"{root}/Tables/"):
        assert scalar(sales, "SELECT count(*) FROM fabric.tables(%s)", place) == 2
    assert "not a lakehouse's" in failure(sales, f"SELECT fabric.tables('{root}/Tables/dbo/t')")


def test_location_that_is_no_table_is_refused_with_its_cause(lakehouse, sales, root):
    for location, cause in (
        ("s3://bucket/t", "not in OneLake"),
        ("abfss://", "not in OneLake"),
        (f"{root.replace(HOST, 'lake.invalid')}/Tables/dbo/t", "not in OneLake"),
        ("https://lake.invalid/a/b/Tables/t?sig=hush", "not in OneLake"),
        (f"https://{HOST}/Analytics", "names no lakehouse"),
        (f"{root}/Files/t", "not under the lakehouse's folder Tables"),
        (root, "at Tables/schema/table"),
        (f"{root}/Tables/t", "at Tables/schema/table"),
        (f"{root}/Tables/dbo/t/_delta_log", "at Tables/schema/table"),
        (f"{root}/Tables/dbo/u", 'table "dbo.u" does not exist'),
        (f"{root}/Tables/dbo/{'t' * 3000}", "longer than 2048 bytes"),
        (f"abfss://Analytics@{HOST}/Gold.Lakehouse/Tables/dbo/t", "lakehouse 'Gold'"),
        (f"abfss://{lakehouse.id}@{HOST}/{lakehouse.id}/Tables/dbo/t", "no server that you may"),
    ):
        message = refusal(sales, location)
        assert cause in message
        assert "hush" not in message


def test_which_server_a_location_means(fabric, lakehouse, db, connect, root):
    location = f"{root}/Tables/dbo/t"
    down = {"api_url": f"https://127.0.0.1:{closed_port()}", "retry_timeout": "1ms"}
    create_server(db, fabric, lakehouse, "down", down)
    assert "unreachable" in refusal(db, location)
    create_server(db, fabric, lakehouse)
    assert resolve(db, location) == "sales.dbo.t"
    create_server(db, fabric, lakehouse, "twin")
    assert '"sales" and "twin" both lead' in refusal(db, location)

    db.execute("CREATE ROLE paster LOGIN IN ROLE fabric_reader")
    for server in ("sales", "twin"):
        create_mapping(db, fabric, server, "paster")
    paster = connect("paster")
    assert "no server that you may use" in refusal(paster, location)
    db.execute("GRANT USAGE ON FOREIGN SERVER twin TO paster")
    assert resolve(paster, location) == "twin.dbo.t"
