"""The extension's roles are shared between databases, but never taken over from someone else."""

import psycopg
import pytest

from support.cluster import scalar


@pytest.fixture
def empty(make_cluster):
    """A connection to a cluster that has none of our roles."""
    with make_cluster().connect() as connection:
        yield connection


def test_someone_elses_role_is_refused(empty):
    attributes = ["LOGIN", "SUPERUSER", "CREATEROLE", "CREATEDB", "REPLICATION", "BYPASSRLS"]
    for role in ("fabric_reader", "fabric_maintainer", "fabric_admin"):
        for attribute in attributes:
            empty.execute(f"CREATE ROLE {role} {attribute}")
            with pytest.raises(psycopg.errors.DuplicateObject, match=role) as refusal:
                empty.execute("CREATE EXTENSION pg_fabric")
            empty.execute(f"DROP ROLE {role}")

    empty.execute("CREATE ROLE fabric_admin LOGIN CREATEDB")
    empty.execute(refusal.value.diag.message_hint.partition("run ")[2].rstrip("."))
    empty.execute("CREATE EXTENSION pg_fabric")
    assert scalar(empty, "SELECT pg_has_role('fabric_admin', 'fabric_reader', 'USAGE')")


def test_update_names_a_login_that_was_adopted(empty):
    empty.execute("CREATE ROLE fabric_admin LOGIN")
    empty.execute("CREATE EXTENSION pg_fabric VERSION '0.1.0'")
    warnings = []
    empty.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    empty.execute("ALTER EXTENSION pg_fabric UPDATE")
    [warning] = warnings
    assert 'role "fabric_admin" can log in' in warning
