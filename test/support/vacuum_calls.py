"""Calls of the functions that guard a table's files, each given as it follows `fabric.`."""

import json
from pathlib import Path
from typing import Any

import psycopg
import pytest

from support.cluster import Connection, rows, scalar
from support.jobs import Job, job_in_state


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


def vacuumed(db: Connection, arguments: str = "'t'", state: str = "succeeded") -> Job:
    """The job of a vacuum that has ended in this state."""
    return job_in_state(db, queue(db, f"vacuum({arguments})"), state)


def previewed(db: Connection, arguments: str = "'t'") -> set[str]:
    return {row["path"] for row in rows(db, f"SELECT path FROM fabric.vacuum_dry_run({arguments})")}


def use_livy(db: Connection) -> None:
    """Have Spark do the vacuums of the server `sales`."""
    db.execute("ALTER SERVER sales OPTIONS (ADD engine 'livy')")


def commit_infos(table: Path) -> list[dict[str, Any]]:
    """The commitInfo of each commit that has one, with its version added."""
    return [
        action["commitInfo"] | {"version": int(file.stem)}
        for file in sorted(table.glob("_delta_log/" + "[0-9]" * 20 + ".json"))
        for action in map(json.loads, file.read_text().splitlines())
        if action.get("commitInfo")
    ]
