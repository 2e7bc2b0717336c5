"""Fixtures for the tests of the background workers."""

import pytest

from support.cluster import Connection


@pytest.fixture
def sessionless(sales: Connection) -> Connection:
    """The server "sales", where a policy proposes work but can start none."""
    sales.execute("ALTER SERVER sales OPTIONS (ADD health_source 'delta_log')")
    sales.execute("SELECT fabric.set_budget('sales', max_sessions => 0)")
    return sales
