"""A checkpoint that real Spark cannot write, which by default it would only log."""

import pytest

from emulator import shims
from support.engines import create_engine_server, import_notebooks
from support.jobs import job_in_state
from support.table_writer import TableWriter
from support.vacuum_calls import queue


@pytest.fixture
def broken_writer(monkeypatch):
    """Every session has a setting with which it can write no Parquet file."""
    install = shims.install

    def install_and_break(spark, *rest):
        install(spark, *rest)
        spark.conf.set("parquet.block.size", "enormous")
        # Delta reads the active session's settings, and in Fabric that is the only session.
        spark._jvm.org.apache.spark.sql.SparkSession.setActiveSession(spark._jsparkSession)

    monkeypatch.setattr(shims, "install", install_and_break)


@pytest.mark.parametrize("engine", ["livy", "notebook"])
def test_the_job_fails_with_sparks_own_error(db, fabric, lakehouse, broken_writer, engine):
    TableWriter(lakehouse.table_folder("t")).append([10])
    import_notebooks(fabric, lakehouse)
    create_engine_server(db, fabric, lakehouse, engine)
    error = job_in_state(db, queue(db, "write_checkpoint('t')"), "failed")["error"]
    assert "enormous" in error
