"""Livy sessions without a JVM, for tests of what is sent and when rather than of its effect."""

import re

from emulator.fabric import Fabric
from emulator.interpreter import Output
from emulator.sessions import Statement


class NoSpark:
    """Takes the place of the sessions' Interpreter. Every statement succeeds, and does nothing."""

    def __init__(self, *_: object) -> None:
        pass

    def run(self, kind: str, code: str) -> Output:
        return {"status": "ok", "data": {"text/plain": ""}}

    def cancel_jobs(self) -> None:
        pass


def tables_of(statement: Statement) -> list[str]:
    return list(dict.fromkeys(re.findall(r"/Tables/dbo/(\w+)", statement.code)))


def table_of(statement: Statement) -> str:
    [name] = tables_of(statement)
    return name


def tables_sent(fabric: Fabric) -> list[str]:
    """The table of each command that reached a session."""
    statements = [each for session in fabric.livy.sessions for each in session.statements]
    return [table for each in statements for table in tables_of(each)]
