"""Which tables a lakehouse has, and the health of them all."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from psycopg import errors

from emulator.faults import Fault
from emulator.health_procedure import DataFile
from emulator.tds.replies import SqlError
from support.cluster import rows, scalar
from support.delta_logs import write_commit
from support.fleet import fleet, sweep
from support.servers import create_server
from support.waiting import wait_for

each_source = pytest.mark.parametrize("source", ["sql_endpoint", "delta_log"])


def add_table(lakehouse, name, schema="dbo"):
    folder = lakehouse.table_folder(name, schema)
    write_commit(folder, [DataFile(100, 10)])
    return folder


def add_catalog_entry(folder, content):
    (folder / "_metadata").mkdir()
    (folder / "_metadata/table.json.gz").write_bytes(content)


def by_name(db, call, *parameters):
    found = rows(db, f"SELECT * FROM fabric.{call}", *parameters)
    return {row["table_name"].removeprefix("sales."): row for row in found}


def column(report, name):
    return {table: row[name] for table, row in report.items()}


def listing_of(folder):
    return lambda request: request.query.get("directory", "").endswith(folder)


@pytest.fixture
def special_tables(lakehouse):
    """One table of each kind that is never maintained, and their ordinary neighbours."""
    bronze = lakehouse.workspace.add_lakehouse("Bronze")
    add_table(bronze, "raw")
    lakehouse.add_shortcut("Tables/dbo/link", bronze, "Tables/dbo/raw")
    lakehouse.add_shortcut("Tables/bronze", bronze, "Tables/dbo")
    (add_table(lakehouse, "ice") / "_delta_log/latest_conversion_log.txt").write_text("done")
    for name, query in [("view", "SELECT 1"), ("link2", None)]:
        entry = json.dumps({"viewText": query}).encode()
        add_catalog_entry(add_table(lakehouse, name), gzip.compress(entry))
    add_catalog_entry(add_table(lakehouse, "odd"), b"\x1f\x8b not gzip")
    return bronze


def test_shortcuts_and_other_kinds_are_marked(special_tables, sales):
    tables = by_name(sales, "tables()")
    assert {name: (row["kind"], row["is_shortcut"]) for name, row in tables.items()} == {
        "bronze.raw": ("table", True),
        "dbo.ice": ("iceberg", False),
        "dbo.link": ("table", True),
        "dbo.link2": ("table", False),
        "dbo.odd": ("table", False),
        "dbo.view": ("materialized_view", False),
    }
    assert f"Tables/dbo/raw of item {special_tables.id}" in tables["dbo.link"]["shortcut_target"]


def test_a_shortcut_is_marked_before_the_api_lists_it(fabric, special_tables, sales):
    fabric.inject(Fault("GET", "/shortcuts$", status=200, body={"value": []}, times=None))
    marked = scalar(sales, "SELECT array_agg(name) FROM fabric.tables() WHERE is_shortcut")
    assert marked == ["raw", "link"]


@pytest.mark.parametrize("api_lags", [False, True])
def test_special_tables_are_never_maintained(fabric, special_tables, sales, api_lags):
    if api_lags:
        fabric.inject(Fault("GET", "/shortcuts$", status=200, body={"value": []}, times=None))
    for name, cause in [
        ("link", "shortcut"),
        ("bronze.raw", "shortcut"),
        ("ice", "Iceberg"),
        ("view", "materialized"),
    ]:
        with pytest.raises(errors.WrongObjectType, match=cause):
            sales.execute("SELECT fabric.optimize(%s)", [name])

    with sales.transaction(force_rollback=True):
        for name in ("link2", "odd"):
            assert scalar(sales, "SELECT decision FROM fabric.optimize(%s)", name) == "queued"


def test_a_policy_proposes_no_work_on_special_tables(fabric, lakehouse, special_tables, sales):
    owned = add_table(lakehouse, "owned")
    features = {"readerFeatures": ["catalogManaged"], "writerFeatures": ["catalogManaged"]}
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7} | features
    (owned / f"_delta_log/{1:020}.json").write_text(json.dumps({"protocol": protocol}) + "\n")
    for name in ("ice", "view", "owned", "link2"):
        write_commit(lakehouse.table_folder(name), [DataFile(100_000, 1000)] * 50)
    sales.execute("ALTER SERVER sales OPTIONS (health_source 'delta_log')")
    sales.execute("SELECT fabric.pause(), fabric.set_policy('*.*.*')")
    sweep(sales)

    reasons = fleet(sales, "reason")
    for name, cause in [("ice", "Iceberg"), ("view", "materialized"), ("owned", "catalog-managed")]:
        assert cause in reasons[name]
    assert scalar(sales, "SELECT table_name FROM fabric.plan()") == "sales.dbo.link2"


def test_a_catalog_managed_table_is_read_but_never_maintained(lakehouse, sales):
    features = {"readerFeatures": ["catalogManaged"], "writerFeatures": ["catalogManaged"]}
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7} | features
    folder = lakehouse.table_folder("owned", "dbo")
    write_commit(folder, [DataFile(100_000, 1000)] * 50)
    (folder / f"_delta_log/{1:020}.json").write_text(json.dumps({"protocol": protocol}) + "\n")

    [decision] = rows(sales, "SELECT * FROM fabric.maybe_optimize('owned')")
    assert decision["decision"] == "skipped"
    assert "catalog-managed" in decision["reason"]
    for call in (
        "optimize('owned')",
        "purge_deleted_rows('owned')",
        "write_checkpoint('owned')",
        "vacuum('owned')",
        "analyze_table('owned')",
        "recompute_statistics('owned')",
        "set_statistics('owned', inject => false)",
        "set_retention('owned', '30 days')",
    ):
        with pytest.raises(errors.WrongObjectType, match="catalog-managed"):
            sales.execute(f"SELECT fabric.{call}")
    assert scalar(sales, "SELECT count(*) FROM fabric.jobs") == 0


@each_source
@pytest.mark.parametrize("has_schemas", [True, False])
def test_only_folders_with_commits_are_tables(fabric, lakehouse, db, has_schemas, source):
    other = lakehouse.workspace.add_lakehouse("Other", has_schemas=has_schemas)
    create_server(db, fabric, other)
    assert by_name(db, "lakehouse_health(source => %s)", source) == {}

    add_table(other, "orders")
    other.table_folder("no_log").mkdir()
    (other.table_folder("no_commit") / "_delta_log").mkdir(parents=True)
    other.table_folder("notes.txt").write_text("a file")
    assert column(by_name(db, "tables()"), "version") == {"dbo.orders": 0}
    report = by_name(db, "lakehouse_health(source => %s)", source)
    assert column(report, "source") == {"dbo.orders": source}


@pytest.mark.parametrize("call", ["tables()", "lakehouse_health(source => 'delta_log')"])
@pytest.mark.parametrize(
    "answer",
    [
        {"status": 403},
        {"status": 404, "headers": {"x-ms-error-code": "PathNotFound"}},
        {"status": 200, "body": {}},
    ],
    ids=["forbidden", "missing", "malformed"],
)
def test_a_failed_listing_never_means_no_tables(fabric, lakehouse, sales, call, answer):
    add_table(lakehouse, "orders")
    add_table(lakehouse, "staff", "hr")
    fabric.inject(Fault("GET", "", when=listing_of("/Tables"), **answer))
    with pytest.raises(psycopg.Error, match='folder "Tables"'):
        by_name(sales, call)

    fabric.inject(Fault("GET", "", when=listing_of("/Tables/hr"), **answer))
    failures = column(by_name(sales, call), "error")
    assert failures.pop("dbo.orders") is None
    assert 'folder "Tables/hr"' in failures.pop('hr."*"')
    assert not failures


def test_a_lakehouse_that_vanishes_is_not_empty(fabric, lakehouse, sales):
    add_table(lakehouse, "orders")
    gone = {"status": 404, "headers": {"x-ms-error-code": "ArtifactNotFound"}}
    fabric.inject(Fault("GET", "", when=listing_of("_delta_log"), **gone))
    report = by_name(sales, "lakehouse_health(source => 'delta_log')")
    assert "HTTP 404" in report["dbo.orders"]["error"]


def test_a_bad_table_spoils_only_its_own_row(fabric, lakehouse, sales):
    for number in range(600):
        add_table(lakehouse, f"t{number:03}")
    (lakehouse.table_folder("t007") / f"_delta_log/{1:020}.json").write_text("{")
    fabric.inject(Fault("GET", "/t550/", status=403))
    fabric.inject(Fault("GET", "/t590/", status=401))

    report = by_name(sales, "lakehouse_health(source => 'delta_log')")
    assert list(report) == [f"dbo.t{number:03}" for number in range(600)]
    assert "01.json" in report.pop("dbo.t007")["error"]
    refused = report.pop("dbo.t550")
    assert "access was refused" in refused["error"]
    assert refused["anomaly_type"] is refused["file_count"] is None
    assert {(row["file_count"], row["error"]) for row in report.values()} == {(1, None)}


@pytest.mark.parametrize("function", ["lakehouse_health", "table_files", "table_history"])
def test_a_cancel_in_a_folder_leaves_nothing_open(lakehouse, db, function):
    folder = lakehouse.table_folder("large")
    write_commit(folder, [DataFile(100, 10)] * 20_000)
    query = f"SELECT count(*) FROM fabric.{function}(%s)"
    count = scalar(db, query, str(folder))
    again_and_again = (
        f"SELECT count(*) FROM generate_series(1, 9999) n, fabric.{function}(%s || left('', n))"
    )

    db.execute("SET statement_timeout = 200")
    with pytest.raises(errors.QueryCanceled):
        scalar(db, again_and_again, str(folder))
    db.execute("RESET statement_timeout")
    held = [link.readlink() for link in Path(f"/proc/{db.info.backend_pid}/fd").iterdir()]
    assert not [path for path in held if "large" in path.parts]
    assert scalar(db, query, str(folder)) == count


def test_undiscovered_tables_do_not_vanish(fabric, lakehouse, sales):
    add_table(lakehouse, "old")
    fabric.sql.lag_behind(lakehouse)
    add_table(lakehouse, "new")

    report = by_name(sales, "lakehouse_health()")
    assert column(report, "anomaly_type") == {"dbo.new": None, "dbo.old": 0}
    assert "SQL endpoint" in report["dbo.new"]["error"]
    assert column(by_name(sales, "tables()"), "synced") == {"dbo.new": False, "dbo.old": True}


def test_the_endpoint_is_asked_about_several_tables_at_once(fabric, lakehouse, sales):
    sizes = {f"dbo.t{number:02}": 100 + number for number in range(24)}
    for name, size in sizes.items():
        write_commit(lakehouse.table_folder(name[4:], "dbo"), [DataFile(size, 10)])
    script = fabric.sql.script
    script.add_fault("query", "stall", matching="[t01]")

    with ThreadPoolExecutor() as pool:
        stalled = pool.submit(by_name, sales, "lakehouse_health()")
        wait_for(lambda: sum("EXEC" in batch for batch in fabric.sql.batches) == 5)
        sales.cancel()
        assert isinstance(stalled.exception(), errors.QueryCanceled)
    assert fabric.sql.wait_for_connections(0)

    script.add_fault("query", "cut", matching="[t05]")
    script.add_fault("query", SqlError(229, "denied"), matching="[t09]")
    report = by_name(sales, "lakehouse_health()")
    assert column(report, "file_size_bytes") == sizes | {"dbo.t09": None}
    assert "denied" in report["dbo.t09"]["error"]


def test_one_connection_serves_if_the_endpoint_refuses_more(fabric, lakehouse, sales):
    for number in range(16):
        add_table(lakehouse, f"t{number}")
    by_name(sales, "table_health('t0')")
    fabric.sql.script.add_fault("gateway_prelogin", "cut", times=100)
    assert list(column(by_name(sales, "lakehouse_health()"), "file_count").values()) == [1] * 16


def test_without_onelake_the_report_says_that_it_may_be_incomplete(fabric, lakehouse, sales):
    add_table(lakehouse, "orders")
    fabric.inject(Fault("GET", "", when=listing_of("/Tables"), status=403))
    report = by_name(sales, "lakehouse_health()")
    assert column(report, "anomaly_type") == {'"*"."*"': None, "dbo.orders": 0}
    assert "access was refused" in report['"*"."*"']["error"]


def test_the_log_answers_where_the_procedure_is_lacking(fabric, lakehouse, sales):
    add_table(lakehouse, "orders")
    fabric.sql.script.has_health_procedure = False
    for call in ("table_health('orders')", "lakehouse_health()"):
        health = by_name(sales, call)["dbo.orders"]
        assert (health["source"], health["file_count"]) == ("delta_log", 1)


def test_an_unreachable_endpoint_is_one_error(fabric, lakehouse, db):
    add_table(lakehouse, "orders")
    create_server(db, fabric, lakehouse, options={"sql_endpoint": "127.0.0.1:1"})
    with pytest.raises(errors.SqlclientUnableToEstablishSqlconnection):
        by_name(db, "lakehouse_health()")
    assert column(by_name(db, "tables()"), "synced") == {"dbo.orders": None}


def test_a_name_that_the_database_cannot_hold_has_an_error(fabric, lakehouse, cluster, db):
    add_table(lakehouse, "größe")
    add_table(lakehouse, "表")
    db.execute("CREATE DATABASE inventory_latin1 ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    with cluster.connect("inventory_latin1") as latin1:
        latin1.execute("CREATE EXTENSION pg_fabric")
        create_server(latin1, fabric, lakehouse)
        report = by_name(latin1, "lakehouse_health(source => 'delta_log')")
    cluster.drop_database("inventory_latin1")
    assert column(report, "file_count") == {"dbo.größe": 1, "dbo.???": None}
    assert "cannot hold" in report["dbo.???"]["error"]
