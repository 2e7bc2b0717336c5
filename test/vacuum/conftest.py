"""The table `t` of the lakehouse, on which most tests of vacuum work."""

import pytest

from support.written_tables import overwritten


@pytest.fixture
def folder(lakehouse):
    return lakehouse.table_folder("t")


@pytest.fixture
def table(folder):
    """It dropped v0.parquet ten days ago."""
    return overwritten(folder)
