"""A checkpoint that real Spark cannot write, which by default it would only log."""

import pytest

from emulator import shims
from support.engines import create_engine_server, import_notebooks
from support.jobs import job_in_state
from support.table_writer import TableWriter
from support.vacuum_calls import queue


@pytest.fixture
def without_codec(monkeypatch):
    """Every session writes Parquet with a codec that Spark does not ship."""
    install = shims.install

    def install_and_break(spark, *rest):
        install(spark, *rest)
        spark.conf.set("spark.sql.parquet.compression.codec", "lzo")

    monkeypatch.setattr(shims, "install", install_and_break)


@pytest.mark.parametrize("engine", ["livy", "notebook"])
def test_the_job_fails_with_sparks_own_error(db, fabric, lakehouse, without_codec, engine):
    TableWriter(lakehouse.table_folder("t")).append([10])
    import_notebooks(fabric, lakehouse)
    create_engine_server(db, fabric, lakehouse, engine)
    error = job_in_state(db, queue(db, "write_checkpoint('t')"), "failed")["error"]
    assert "LzoCodec" in error
