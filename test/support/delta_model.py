"""What Delta's protocol says that readers need, and what Spark's VACUUM deletes.

This is the judge of test_vacuum_model.py. It remembers every version in full and reads no log,
so it shares no reasoning with the extension. Times are milliseconds since 1970.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from support.ageing import DAY_MS


class Blob(NamedTuple):
    """A file in storage: data, a deletion vector or change data."""

    table: str
    path: str


class LogicalFile(NamedTuple):
    """What `add` and `remove` name."""

    data: Blob
    vector: Blob | None = None


Files = frozenset[LogicalFile]


def blobs(files: Iterable[LogicalFile]) -> set[Blob]:
    return {blob for file in files for blob in file if blob}


@dataclass(frozen=True)
class Properties:
    has_feed: bool = False
    retention_days: int = 7
    log_retention_days: int = 30


@dataclass(frozen=True)
class Version:
    operation: str
    time: int
    properties: Properties
    live: Files
    added: Files
    removed: Files
    change_files: frozenset[Blob]

    @property
    def changes_data(self) -> bool:
        return self.operation != "OPTIMIZE"

    def feed(self) -> set[Blob]:
        """Change files, if the commit has any, stand in for its other actions."""
        if not (self.properties.has_feed and self.changes_data):
            return set()
        return set(self.change_files) or blobs(self.added | self.removed)


@dataclass(eq=False)
class Table:
    name: str
    versions: list[Version] = field(default_factory=list)
    checkpoints: dict[int, dict[LogicalFile, int]] = field(default_factory=dict)
    """The tombstones that each one kept, with their times."""
    first_commit: int = 0
    holds: list[int] = field(default_factory=list)
    holds_of_one_version: list[int] = field(default_factory=list)
    queued_retention_days: int = 0

    @property
    def latest(self) -> Version:
        return self.versions[-1]

    def commit(
        self,
        operation: str,
        time: int,
        live: Iterable[LogicalFile],
        properties: Properties,
        change_files: Iterable[Blob] = (),
    ) -> None:
        before, after = self.latest.live if self.versions else frozenset(), frozenset(live)
        changes = (after - before, before - after, frozenset(change_files))
        self.versions.append(Version(operation, time, properties, after, *changes))

    def alter(self, time: int, **changes: int) -> None:
        properties = replace(self.latest.properties, **changes)  # type: ignore[arg-type]
        self.commit("SET TBLPROPERTIES", time, self.latest.live, properties)

    def tombstones(self, since: int) -> dict[LogicalFile, int]:
        """Those of the latest snapshot. What a checkpoint has dropped never comes back."""
        start = max(self.checkpoints, default=-1)
        found = dict(self.checkpoints.get(start, {}))
        for version in self.versions[start + 1 :]:
            found = {file: time for file, time in found.items() if file not in version.added}
            found |= dict.fromkeys(version.removed, version.time)
        return {file: time for file, time in found.items() if time >= since}

    def checkpoint(self, time: int) -> None:
        since = time - self.latest.properties.retention_days * DAY_MS
        self.checkpoints[len(self.versions) - 1] = self.tombstones(since)

    def clean_log(self, time: int, *, stops_at_checkpoint: bool) -> None:
        """Older writers also delete a checkpoint that the remaining commits start from."""
        since = time - self.latest.properties.log_retention_days * DAY_MS
        expired = sum(version.time < since for version in self.versions)
        first = min(expired, max(self.checkpoints, default=0))
        if stops_at_checkpoint:
            first = max((number for number in self.checkpoints if number <= first), default=0)
        self.first_commit = max(self.first_commit, first)
        self.checkpoints = {n: kept for n, kept in self.checkpoints.items() if n >= first}

    def is_in_log(self, number: int) -> bool:
        return self.first_commit == 0 or number >= min(self.checkpoints)


class Promise(NamedTuple):
    """A version, or the feed of one, that someone may still read."""

    table: Table
    cause: str
    kind: str
    number: int
    needs: set[Blob]

    def __str__(self) -> str:
        return f"{self.kind} {self.number} of {self.table.name} ({self.cause})"


def _promises(table: Table, cause: str, first_version: int, first_feed: int) -> list[Promise]:
    numbered = list(enumerate(table.versions))
    return [
        *(Promise(table, cause, "version", n, blobs(v.live)) for n, v in numbered[first_version:]),
        *(Promise(table, cause, "feed", n, v.feed()) for n, v in numbered[first_feed:]),
    ]


def _window(table: Table, cause: str, since: int) -> list[Promise]:
    """Every version that has been the latest since then, and the feed of the commits since."""
    older = sum(version.time < since for version in table.versions)
    return _promises(table, cause, max(older - 1, 0), older)


def _hold(table: Table, number: int, *, only_version: bool = False) -> list[Promise]:
    promises = _promises(table, "hold", number, number)
    return promises[:1] if only_version else promises


@dataclass
class Lake:
    tables: list[Table] = field(default_factory=list)
    storage: dict[Blob, int] = field(default_factory=dict)
    """When each file was written."""

    def has(self, needs: set[Blob]) -> bool:
        return needs <= self.storage.keys()

    def is_readable(self, promise: Promise) -> bool:
        return promise.table.is_in_log(promise.number) and self.has(promise.needs)

    def can_hold(self, table: Table, number: int, *, only_version: bool) -> bool:
        return all(map(self.is_readable, _hold(table, number, only_version=only_version)))

    def promises(self, now: int, vacuumed: Table, retain_days: int) -> list[Promise]:
        found = []
        for table in self.tables:
            days = retain_days if table is vacuumed else table.latest.properties.retention_days
            found += _window(table, "window", now - days * DAY_MS)
            if table.queued_retention_days:
                found += _window(table, "queued raise", now - table.queued_retention_days * DAY_MS)
            if table.holds:
                found += _hold(table, min(table.holds))
            for number in table.holds_of_one_version:
                found += _hold(table, number, only_version=True)
        return found

    def doomed(self, now: int, table: Table, retain_days: int) -> set[Blob]:
        """What Spark's VACUUM would delete. It knows nothing of holds and clones."""
        cutoff = now - retain_days * DAY_MS
        protected = blobs(table.latest.live) | blobs(table.tombstones(cutoff))
        old = {blob for blob, written in self.storage.items() if written < cutoff}
        return {blob for blob in old if blob.table == table.name} - protected

    def delete(self, files: Iterable[Blob]) -> None:
        for blob in files:
            del self.storage[blob]
