"""Random things that other programs do to the tables of delta_model.py."""

import random
import uuid
from dataclasses import replace

from support.delta_model import Blob, Lake, LogicalFile, Properties, Table, blobs

PARTITIONS = ["p=x", "p=a b", "p=50%25"]
RETENTIONS = [2, 7, 7, 7, 14, 30]
MAX_TABLES = 3


class Writers:
    """Each step happens at `time`, which the caller moves on."""

    def __init__(self, lake: Lake, rng: random.Random, prefix: str) -> None:
        self.time = 0
        self._lake = lake
        self._rng = rng
        self._prefix = prefix

    def create(self) -> None:
        table = self._new_table()
        table.commit("WRITE", self.time, self._data(table) | self._data(table), self._properties())

    def step(self) -> str:
        """Do something to some table, and say what."""
        weights = {
            self.append: 2,
            self.overwrite: 4,
            self.delete: 3,
            self.delete_rows: 3,
            self.update: 2,
            self.compact: 2,
            self.restore: 2,
            self.clone: 7 / len(self._lake.tables) ** 2,
            self.switch_feed: 2.5,
            self.change_retention: 2,
            self.checkpoint: 4,
            self.fail_to_write: 1,
            self.vacuum: 0.7,
            self.lose_a_file: 0.7,
        }
        [step] = self._rng.choices(list(weights), list(weights.values()))
        table = self._rng.choice(self._lake.tables)
        step(table)
        return f"{step.__name__} {table.name}, now at version {len(table.versions) - 1}"

    def append(self, table: Table) -> None:
        self._commit(table, "WRITE", set(), self._data(table))

    def overwrite(self, table: Table) -> None:
        properties = table.latest.properties
        if self._rng.random() < 0.15:
            properties = replace(properties, has_feed=not properties.has_feed)
        table.commit("WRITE", self.time, self._data(table), properties)

    def delete(self, table: Table) -> None:
        """Of whole files, which needs no change files."""
        self._commit(table, "DELETE", self._some_live(table), set())

    def delete_rows(self, table: Table) -> None:
        """The files share one file of vectors."""
        if old := self._some_live(table):
            name = f"{self._rng.choice(['', 'ab/'])}deletion_vector_{self._id()}.bin"
            vector = self._write(table, name)
            new = {LogicalFile(file.data, vector) for file in old}
            self._commit(table, "DELETE", old, new, has_change_file=self._rng.random() < 0.5)

    def update(self, table: Table) -> None:
        old = self._some_live(table)
        self._commit(table, "UPDATE", old, self._data(table), has_change_file=True)

    def compact(self, table: Table) -> None:
        if old := self._some_live(table):
            self._commit(table, "OPTIMIZE", old, self._data(table))

    def restore(self, table: Table) -> None:
        if numbers := self._readable(table):
            old = table.versions[self._rng.choice(numbers)]
            table.commit("RESTORE", self.time, old.live, old.properties)

    def clone(self, source: Table) -> None:
        if (numbers := self._readable(source)) and len(self._lake.tables) < MAX_TABLES:
            version = source.versions[self._rng.choice([*numbers, numbers[-1]])]
            self._new_table().commit("CLONE", self.time, version.live, self._properties())

    def switch_feed(self, table: Table) -> None:
        table.alter(self.time, has_feed=not table.latest.properties.has_feed)

    def change_retention(self, table: Table) -> None:
        table.alter(self.time, retention_days=self._rng.choice(RETENTIONS))

    def checkpoint(self, table: Table) -> None:
        if len(table.versions) - 1 not in table.checkpoints:
            table.checkpoint(self.time)
        if self._rng.random() < 0.6:
            table.clean_log(self.time, stops_at_checkpoint=self._rng.random() < 0.7)

    def fail_to_write(self, table: Table) -> None:
        self._data(table)

    def vacuum(self, table: Table) -> None:
        days = table.latest.properties.retention_days
        self._lake.delete(self._lake.doomed(self.time, table, days))

    def lose_a_file(self, table: Table) -> None:
        live = blobs(table.latest.live)
        if files := [b for b in self._lake.storage if b.table == table.name and b not in live]:
            self._lake.delete([self._rng.choice(files)])

    def _commit(
        self,
        table: Table,
        operation: str,
        old: set[LogicalFile],
        new: set[LogicalFile],
        *,
        has_change_file: bool = False,
    ) -> None:
        properties, changes = table.latest.properties, []
        if has_change_file and properties.has_feed:
            changes.append(self._write(table, f"_change_data/p=x/cdc-{self._id()}.parquet"))
        table.commit(operation, self.time, table.latest.live - old | new, properties, changes)

    def _new_table(self) -> Table:
        self._lake.tables.append(Table(f"{self._prefix}_{len(self._lake.tables)}"))
        return self._lake.tables[-1]

    def _properties(self) -> Properties:
        choose = self._rng.choice
        return Properties(choose([False, True, True]), choose(RETENTIONS), choose([3, 10, 30]))

    def _readable(self, table: Table) -> list[int]:
        return [
            number
            for number, version in enumerate(table.versions)
            if table.is_in_log(number) and self._lake.has(blobs(version.live))
        ]

    def _some_live(self, table: Table) -> set[LogicalFile]:
        live = sorted(table.latest.live, key=str)
        return set(self._rng.sample(live, min(len(live), self._rng.randint(1, 2))))

    def _data(self, table: Table) -> set[LogicalFile]:
        path = f"{self._rng.choice(PARTITIONS)}/part-{self._id()}.parquet"
        return {LogicalFile(self._write(table, path))}

    def _write(self, table: Table, path: str) -> Blob:
        self._lake.storage[blob := Blob(table.name, path)] = self.time
        return blob

    def _id(self) -> uuid.UUID:
        return uuid.UUID(int=self._rng.getrandbits(128), version=4)
