"""The sample tables: written by real Spark once, cached, and copied for each use."""

import shutil
import sys
from pathlib import Path

from emulator.catalog import Lakehouse
from emulator.spark import spark_session
from support.ageing import age_commits
from support.folders import cached_folder

# The last argument of range() is the number of files. The hashes keep the rows from compressing
# to a size at which a table is too small to be worth a diagnosis.
_STATEMENTS = {
    "FactSales": [
        """CREATE TABLE {table} USING delta AS
           SELECT id AS SaleId, CAST(id % 50 AS INT) AS StoreId, id * 7 % 120000 AS CustomerId,
                  date_add(DATE '2026-01-01', CAST(id / 400 AS INT)) AS SaleDate,
                  CAST(pmod(hash(id), 50000) / 100 AS DECIMAL(9, 2)) AS Amount,
                  md5(CAST(id AS STRING)) AS Receipt
           FROM range(0, 120000, 1, 200)"""
    ],
    "DimStore": [
        """CREATE TABLE {table} USING delta AS
           SELECT CAST(id AS INT) AS StoreId, concat('Store ', id) AS Name,
                  element_at(array('North', 'East', 'South', 'West'), CAST(id % 4 AS INT) + 1)
                      AS Region
           FROM range(0, 50, 1, 1)"""
    ],
    "Customers": [
        """CREATE TABLE {table} USING delta TBLPROPERTIES (delta.enableDeletionVectors = true) AS
           SELECT id AS CustomerId, concat('Customer ', id) AS Name,
                  md5(CAST(id AS STRING)) AS LoyaltyCard
           FROM range(0, 120000, 1, 2)""",
        "DELETE FROM {table} WHERE CustomerId % 5 < 3",
    ],
    "Events": [
        """CREATE TABLE {table} USING delta PARTITIONED BY (EventDate) AS
           SELECT id AS EventId, md5(CAST(id AS STRING)) AS Payload,
                  date_add(DATE '2026-01-01', CAST(id / 1200 AS INT)) AS EventDate
           FROM range(0, 120000, 1, 1)"""
    ],
}


def _write(folder: Path) -> None:
    print("Writing the sample tables with Spark; later runs reuse them.", file=sys.stderr)
    spark = spark_session()
    for name, statements in _STATEMENTS.items():
        for statement in statements:
            spark.sql(statement.format(table=f"delta.`{folder / name}`"))


def add_samples(lakehouse: Lakehouse, *names: str) -> None:
    """Copy the named sample tables, or all four, into a lakehouse, as at least an hour old."""
    samples = cached_folder("samples", [Path(__file__)], _write)
    for name in names or _STATEMENTS:
        shutil.copytree(samples / name, lakehouse.table_folder(name))
        age_commits(lakehouse.table_folder(name))
