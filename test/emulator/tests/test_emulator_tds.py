"""The emulator's SQL endpoint, held to Microsoft's own driver and to what users have reported."""

import json
import struct

import mssql_python
import pytest

from emulator import tokens
from emulator.health_procedure import DataFile, HealthProcedure, anomaly_type
from emulator.tds.replies import Column, Result
from support.cluster import rows
from support.delta_logs import write_commit
from support.endpoint import editing_forwarder
from support.type_examples import TYPES

SQL_COPT_SS_ACCESS_TOKEN = 1256


@pytest.fixture
def log_in(fabric, lakehouse, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(fabric.certificates.ca_file))
    mssql_python.pooling(enabled=False)
    connections = []

    def log_in(token=None, database=lakehouse.name, port=fabric.sql.port, password=None):
        target = f"Server=localhost,{port};Database={database};Encrypt=yes;ConnectRetryCount=0"
        encoded = (token or fabric.tenant.issue(tokens.SQL)).encode("utf-16-le")
        attributes = {SQL_COPT_SS_ACCESS_TOKEN: struct.pack("<I", len(encoded)) + encoded}
        if password:
            target, attributes = f"{target};UID=sa;PWD={password}", {}
        connections.append(mssql_python.connect(target, autocommit=True, attrs_before=attributes))
        return connections[-1].cursor()

    yield log_in
    for connection in connections:
        connection.close()


def health(cursor, name):
    return tuple(cursor.execute(f"EXEC sys.sp_get_table_health_metrics N'{name}'").fetchone())


def test_microsofts_driver_and_table_health_get_the_same_row(fabric, samples, sales, log_in):
    cursor = log_in()
    for name, code in {"FactSales": 3, "DimStore": 0, "Customers": 2, "Events": 3}.items():
        theirs = health(cursor, f"dbo.{name}")
        [ours] = rows(sales, "SELECT * FROM fabric.table_health(%s)", f"dbo.{name}")
        assert (ours["source"], ours["anomaly_type"], len(theirs)) == ("sql_endpoint", code, 36)
        assert theirs == (
            ours["anomaly_type"],
            ours["anomaly"],
            ours["snapshot_version"],
            ours["checkpoint_version"],
            ours["physical_row_count"],
            ours["deleted_row_count"],
            ours["file_count"],
            ours["deleted_bitmap_count"],
            ours["file_size_bytes"],
            *ours["row_count_histogram"],
            *ours["deleted_row_histogram"],
            *ours["file_size_histogram"],
        )
    assert [login.workflow for login in fabric.sql.logins] == ["security_token", "adal"]


def test_microsofts_driver_reads_every_type(fabric, log_in):
    cursor = log_in()
    for remote, _, values in TYPES:
        result = Result([Column("v", remote)], [[value] for value in [*values, None]])
        fabric.sql.script.results["[t]"] = result
        found = [row[0] for row in cursor.execute("SELECT v FROM [t]").fetchall()]
        assert found == [*values, None], remote.name


def test_refuses_what_fabric_refuses(fabric, log_in):
    for arguments, reason in [
        ({"password": "hunter2"}, "SQL authentication is not supported"),
        ({"token": fabric.tenant.issue(tokens.FABRIC)}, "Incorrect audience"),
        ({"token": fabric.tenant.issue(tokens.SQL, lifetime=-1)}, "Token is expired"),
        ({"token": tokens.Tenant().issue(tokens.SQL)}, "invalid token"),
        ({"database": "salesdatalakehouse"}, "database was not found"),
    ]:
        with pytest.raises(mssql_python.Error, match=reason):
            log_in(**arguments)


def test_hangs_up_on_a_client_without_a_trace_id(fabric, log_in):
    def rename_trace_id(prelogin):
        position = next(p for p in range(8, len(prelogin), 5) if prelogin[p] == 5)
        return prelogin[:position] + b"\x7f" + prelogin[position + 1 :]

    with (
        editing_forwarder(fabric.sql.port, rename_trace_id) as port,
        pytest.raises(mssql_python.Error),
    ):
        log_in(port=port)
    assert fabric.sql.logins[0].refusal == "PRELOGIN has no TRACEID"


def test_bad_quoting_and_the_wrong_case_fail(lakehouse, log_in):
    for name in ("it's", "a]b", "Orders"):
        write_commit(lakehouse.table_folder(name), [])
    cursor = log_in()
    assert health(cursor, "[it''s]") == health(cursor, "dbo.[a]]b]") == health(cursor, "Orders")
    for name, reason in {
        "[it's]": "Incorrect syntax",
        "[a]b]": "Cannot find the object",
        "orders": "Cannot find the object",
        "Orders'; DROP TABLE Orders --": "Incorrect syntax",
    }.items():
        with pytest.raises(mssql_python.Error, match=reason):
            health(cursor, name)


def test_a_lagging_endpoint_catches_up_when_refreshed(fabric, lakehouse, log_in):
    folder, cursor, file_count = lakehouse.table_folder("t"), log_in(), 6
    for version in range(2):
        write_commit(folder, [DataFile(100, 1)], version)
        assert health(cursor, "t")[file_count] == version + 1

    fabric.sql.lag_behind(lakehouse)
    write_commit(folder, [DataFile(100, 1)], 2)
    assert health(cursor, "t")[file_count] == 2
    fabric.sql.refresh_metadata(lakehouse)
    assert health(cursor, "t")[file_count] == 3


# Files, bytes, rows and deleted rows of real tables, and the code that Fabric gave them.
REPORTED = [
    (1, 7_231, 730, 0, 0),
    (2, 18_188, 2_052, 0, 0),
    (8, 18_921, 50, 0, 0),
    (8, 147_708, 5_000, 0, 0),
    (11, 32_157, 11, 0, 0),
    (17, 50_000, 17, 0, 0),
    (185, 595_226, 500, 0, 0),
    (198, 600_000, 750, 0, 0),
    (35, 752_000_000, 35 * 454_773, 0, 0),
    (64, 1_068_000_000, 64 * 239_527, 0, 3),
    (64, 756_888_497, 10_000_000, 0, 3),
    (64, 549_101_140, 10_000_000, 0, 3),
    (88, 7_050_600, 339_884, 0, 3),
    (136, 8_500_000, 136 * 1_756, 0, 3),
    (300, 1_421_407, 60_000, 0, 3),
    (450, 2_000_000, 90_000, 0, 3),
    (608, 6_201_883, 169_227, 0, 3),
    (880, 6_700_000, 880 * 112, 0, 3),
    (2_000, 6_733_756, 49_337, 0, 3),
    (4_000, 957_198_969, 10_000_000, 0, 3),
    (4_400, 1_052_898_766, 11_000_000, 0, 3),
    (6_000, 1_369_000_000, 6_000 * 2_500, 0, 3),
    (19_433, 85_694_861, 296_452, 127_225, 2),
    (28_149, 116_700_000, 350_980, 192_030, 2),
]


def test_codes_agree_with_reports_from_fabric():
    for count, *totals, code in REPORTED:
        files = [DataFile(*((total + i) // count for total in totals)) for i in range(count)]
        assert anomaly_type(files, commits_since_checkpoint=10) == code, (count, totals)


def test_figures_agree_with_the_public_test_tables(shared):
    columns = {
        "version": "SnapshotVersion",
        "file_count": "FileCount",
        "total_bytes": "FileSizeInBytes",
        "physical_rows": "PhysicalRowCount",
        "deleted_rows": "DeletedRowCount",
        "files_with_deletion_vectors": "DeletedBitmapCount",
    }
    tables = json.loads((shared / "delta-tables/expected.json").read_text())
    for name, expected in tables.items():
        found = HealthProcedure()(shared / "delta-tables" / name)
        known = {column: expected[key] for key, column in columns.items()}
        known = {column: value for column, value in known.items() if value is not None}
        assert {column: found[column] for column in known} == known, name
