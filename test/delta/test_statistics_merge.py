"""table_statistics against Spark's own aggregates, and on logs that other writers leave."""

import json
import math
import random
import shutil
from datetime import date, datetime, timedelta
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from support.cluster import rows
from support.delta_logs import PROTOCOL, TYPED_VALUES, Log, add, metadata, remove
from support.delta_tables import expected_figures
from support.folders import public_folder

COLUMNS = """
    id BIGINT, tiny TINYINT, price DECIMAL(10,2), huge DECIMAL(38,10), ratio DOUBLE, single FLOAT,
    day DATE, at TIMESTAMP, wall TIMESTAMP_NTZ, word STRING, long STRING, flag BOOLEAN,
    nothing INT, `a.b c` INT, nest STRUCT<n: INT, deep: STRUCT<s: STRING, none: DATE>>,
    list ARRAY<INT>, part INT, region STRING"""

VALUES = """
    SELECT id - 9223372036854775807, id - 20, IF(id % 5 = 0, NULL, id * 1.01 - 7),
        1234567890123456789012345678.0123456789 + id,
        CASE id WHEN 7 THEN double('NaN') WHEN 8 THEN double('-Infinity') ELSE id / 7 END,
        float(id / 3 - 2), date_add(DATE'1969-12-20', int(id * 400)),
        timestamp_micros(id * 123456789 - 1000000001), timestamp_micros(id * 987654321 + 17),
        IF(id % 7 = 0, NULL, element_at(array('é', 'z"\\\\', '秋', '', '😀'), int(id % 5 + 1))),
        repeat('x', 31) || IF(id % 2 = 0, '😀', 'y') || repeat('😀', 3) || id, id % 3 = 0,
        NULL, id,
        IF(id % 4 = 0, NULL, named_struct('n', id * id, 'deep', struct(string(id), NULL))),
        IF(id % 2 = 0, array(1), NULL), NULLIF(id % 3, 0) * 5, 'north'
    FROM range({}, {})"""


def statistics(db, table):
    found = rows(db, "SELECT * FROM fabric.table_statistics(%s)", str(table))
    return {row["column_name"]: row for row in found}


def comparable(kind, text):
    """A value from either side's text, in Spark's order."""
    if kind in ("float", "double"):
        return (True, 0) if math.isnan(float(text)) else (False, float(text))
    if kind.startswith("timestamp") or kind == "date":
        return datetime.fromisoformat(text.removesuffix("+00"))
    return text.encode() if kind in ("string", "boolean") else Decimal(text)


def compare_with_spark(spark, name, found):
    """Check every figure, and return the columns' (nulls, minimum, maximum) exactness."""
    figures = ["count(*)"]
    for column, row in found.items():
        path = column if "`" in column else "`" + column.replace(".", "`.`") + "`"
        ordered = "NULL" if row["bounds_coverage"] is None else path
        figures += [f"count_if({path} IS NULL)", f"string(min({ordered}))"]
        figures += [f"string(max({ordered}))"]
    count, *truth = spark.sql(f"SELECT {', '.join(figures)} FROM {name}").first()

    for number, row in enumerate(found.values()):
        nulls, low, high = truth[3 * number : 3 * number + 3]
        assert row["row_count"] == count
        if row["null_count"] is not None:
            assert row["least_null_count"] <= nulls <= row["null_count"], row
            assert row["nulls_exact"] == (row["least_null_count"] == row["null_count"])
        for side, true_text in (("min", low), ("max", high)):
            text, exact = row[f"{side}_value"], row[f"{side}_exact"]
            if text is None:
                assert exact is None or (exact and true_text is None), row
            elif exact or true_text is not None:
                ours, true = (comparable(row["data_type"], each) for each in (text, true_text))
                encloses = ours <= true if side == "min" else ours >= true
                assert ours == true if exact else encloses, (row, true_text)
    return {
        column: (row["nulls_exact"], row["min_exact"], row["max_exact"])
        for column, row in found.items()
    }


def test_figures_equal_or_enclose_those_of_spark(spark, lakehouse, sales):
    name = lakehouse.spark_name("typed")
    spark.sql(
        f"""CREATE TABLE {name} ({COLUMNS}) USING delta PARTITIONED BY (part, region)
        TBLPROPERTIES ('delta.columnMapping.mode' = 'name', 'delta.enableDeletionVectors' = true,
                       'delta.checkpoint.writeStatsAsStruct' = true,
                       'delta.checkpoint.writeStatsAsJson' = false)"""
    )
    spark.sql(f"INSERT INTO {name} {VALUES.format(0, 40)}")
    spark.sql(f"ALTER TABLE {name} RENAME COLUMN tiny TO renamed")

    found = statistics(sales, "typed")
    assert found == statistics(sales, lakehouse.table_folder("typed"))
    exactness = compare_with_spark(spark, name, found)
    assert {column: exact for column, exact in exactness.items() if not all(exact)} == {
        "at": (True, False, False),
        "wall": (True, False, False),
        "long": (True, False, False),
        "flag": (True, None, None),
        "list": (True, None, None),
    }
    assert {"renamed", "`a.b c`", "nest.deep.none"} < set(found)

    # The rows with the least and the greatest values go, from two of the three files.
    spark.sql(f"DELETE FROM {name} WHERE renamed IN (-20, 19, -13)")
    found = statistics(sales, "typed")
    exactness = compare_with_spark(spark, name, found)
    assert exactness["id"] == (True, False, False)
    assert exactness["price"][0] is False
    assert exactness["nothing"] == exactness["part"] == (True, True, True)

    jvm = spark._jvm
    log = jvm.org.apache.spark.sql.delta.DeltaLog.forTable(
        spark._jsparkSession, lakehouse.table_uri("typed")
    )
    log.checkpoint()
    from_checkpoint = statistics(sales, "typed")
    [checkpoint] = lakehouse.table_folder("typed").glob("_delta_log/*.checkpoint.parquet")
    kept = {"stats", "stats_parsed"} & set(pq.read_schema(checkpoint).field("add").type.names)
    if spark.version.startswith("3."):
        # Delta 3.2 cannot write the struct, so this checkpoint has lost the statistics.
        assert not kept
        assert {row["row_count"] for row in from_checkpoint.values()} == {None}
    else:
        assert kept == {"stats_parsed"}
        assert from_checkpoint == found


@pytest.fixture
def log():
    return Log(public_folder("statistics") / "t")


def test_statistics_as_a_struct(db, log):
    log.typed_checkpoint(3)
    found = statistics(db, log.table).values()
    assert [row["data_type"] for row in found] == list(TYPED_VALUES)
    assert [row["min_value"] for row in found] == [
        *(str(-(2**63)), "-7", "0.1", "-2.5", "true", 'a"\\\n é', "-0.012", str(10**37)),
        *("1969-12-31", "1969-12-31 23:59:59.25+00", "2026-03-01 01:02:03.004"),
    ]


def test_workers_agree_with_a_plain_merge(db, log):
    rng = random.Random(5)
    draws = {
        "long": lambda: rng.randrange(-(2**63), 2**63),
        "double": lambda: rng.uniform(-1, 1) * 10.0 ** rng.randrange(-30, 30),
        "string": lambda: "".join(rng.choices('ab"é秋😀', k=rng.randrange(1, 8))),
        "date": lambda: str(date(1, 1, 1) + timedelta(rng.randrange(3_650_000))),
    }
    files = []
    for _ in range(6000):
        pairs = {kind: sorted([draw(), draw()]) for kind, draw in draws.items()}
        kinds = rng.sample(list(draws), len(draws))
        files.append(
            {
                "nullCount": {kind: rng.randrange(5) for kind in kinds},
                "minValues": {kind: pairs[kind][0] for kind in kinds},
                "maxValues": {kind: pairs[kind][1] for kind in reversed(kinds)},
                "numRecords": 9,
            }
        )
    adds = [add(f"f{number}", stats=json.dumps(stats)) for number, stats in enumerate(files)]
    log.checkpoint(1, [PROTOCOL, metadata({kind: kind for kind in draws}), *adds[:5000]])
    log.commit(2, [*adds[5000:], *(remove(f"f{number}") for number in range(1000))])

    for kind, row in statistics(db, log.table).items():
        parse = type(draws[kind]())
        assert parse(row["min_value"]) == min(stats["minValues"][kind] for stats in files[1000:])
        assert parse(row["max_value"]) == max(stats["maxValues"][kind] for stats in files[1000:])
        assert row["null_count"] == sum(stats["nullCount"][kind] for stats in files[1000:])
        assert (row["row_count"], row["bounds_coverage"]) == (45000, 1)


def test_public_tables_give_their_live_rows(db, shared):
    folder = public_folder("statistics")
    for name, expected in expected_figures(shared).items():
        shutil.copytree(shared / "delta-tables" / name / "_delta_log", folder / name / "_delta_log")
        physical = expected["physical_row_count"]
        live = physical and physical - expected["deleted_row_count"]
        for row in statistics(db, folder / name).values():
            assert row["row_count"] == live, name
            if row["min_value"] and row["max_value"]:
                low, high = (row[f"{side}_value"] for side in ("min", "max"))
                assert comparable(row["data_type"], low) <= comparable(row["data_type"], high), name
