"""Calls of the functions that guard a table's files, each given as it follows `fabric.`."""

import psycopg
import pytest

from support.cluster import Connection, rows, scalar


def queue(db: Connection, call: str) -> int:
    return int(scalar(db, f"SELECT job_id FROM fabric.{call}"))


def refusal(db: Connection, call: str) -> str:
    """The message, of an error that also says what to do."""
    with pytest.raises(psycopg.Error) as raised:
        db.execute(f"SELECT * FROM fabric.{call}".encode())
    assert raised.value.diag.message_hint
    return str(raised.value.diag.message_primary)


def accepted(db: Connection, call: str = "vacuum('t')") -> str:
    """The reason of a job that is queued, and rolled back."""
    with db.transaction(force_rollback=True):
        [row] = rows(db, f"SELECT * FROM fabric.{call}")
    assert row["decision"] == "queued"
    return str(row["reason"])


def blocked_by(db: Connection, arguments: str = "'t'") -> str | None:
    blockers: str | None = scalar(db, f"SELECT blocked_by FROM fabric.vacuum_summary({arguments})")
    return blockers
