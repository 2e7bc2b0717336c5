"""Synthesise a large Delta transaction log, laid out as Spark writes it.

With a checkpoint (the default) the log holds a snappy Parquet checkpoint at
version 10 with --files live files, that version's commit, and --commits JSON
commits after it. Earlier commits are absent, as after log cleanup. With
--no-checkpoint, version 0 creates the table and adds the --files files.

The true facts are printed as JSON and written to OUT/../NAME.expected.json.
The same arguments (including --seed and --now) give the same table. Data and
deletion vector files exist only with --touch, and are sparse.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import struct
import time
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

Action = dict[str, Any]

MIB = 1 << 20
DAY_MS = 86_400_000
RETENTION_MS = 7 * DAY_MS
CHECKPOINT_VERSION = 10
ROW_GROUP_ROWS = 150_000  # About 128 MiB before compression.
VECTOR_FRAME_BYTES = 9  # The file's version, and the bitmap's length and checksum.
BUCKET_BOUNDS = (MIB, 16 * MIB, 128 * MIB, 1024 * MIB)
Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"

COLUMNS = {
    "order_id": "long", "customer_id": "long", "store_id": "integer",
    "quantity": "integer", "unit_price": "decimal(10,2)", "discount": "double",
    "sku": "string", "status": "string", "country": "string", "trace_id": "string",
    "ordered_at": "timestamp", "ship_date": "date", "order_date": "date",
}  # fmt: skip
PARTITION_COLUMN = "order_date"
TAGS = {"VORDER": "true"}


def checkpoint_schema() -> pa.Schema:
    """Return the schema of a classic checkpoint written by Delta 3.x."""
    text, long, int32, flag = pa.string(), pa.int64(), pa.int32(), pa.bool_()
    mapping = pa.map_(text, text)
    names = pa.list_(pa.field("element", text))
    vector = pa.struct({
        "storageType": text, "pathOrInlineDv": text, "offset": int32,
        "sizeInBytes": int32, "cardinality": long, "maxRowIndex": long,
    })  # fmt: skip
    return pa.schema({
        "txn": pa.struct({"appId": text, "version": long, "lastUpdated": long}),
        "add": pa.struct({
            "path": text, "partitionValues": mapping, "size": long,
            "modificationTime": long, "dataChange": flag, "tags": mapping,
            "deletionVector": vector, "baseRowId": long,
            "defaultRowCommitVersion": long, "clusteringProvider": text, "stats": text,
        }),
        "remove": pa.struct({
            "path": text, "deletionTimestamp": long, "dataChange": flag,
            "extendedFileMetadata": flag, "partitionValues": mapping, "size": long,
            "deletionVector": vector, "baseRowId": long, "defaultRowCommitVersion": long,
        }),
        "metaData": pa.struct({
            "id": text, "name": text, "description": text,
            "format": pa.struct({"provider": text, "options": mapping}),
            "schemaString": text, "partitionColumns": names,
            "configuration": mapping, "createdTime": long,
        }),
        "protocol": pa.struct({
            "minReaderVersion": int32, "minWriterVersion": int32,
            "readerFeatures": names, "writerFeatures": names,
        }),
        "domainMetadata": pa.struct({"domain": text, "configuration": text, "removed": flag}),
    })  # fmt: skip


def compact_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


@dataclass(frozen=True, slots=True)
class DeletionVector:
    file_id: uuid.UUID
    cardinality: int

    @property
    def file_name(self) -> str:
        return f"deletion_vector_{self.file_id}.bin"

    @property
    def size(self) -> int:
        return 32 + 2 * self.cardinality

    def descriptor(self) -> Action:
        encoded = "".join(
            Z85[word // 85**power % 85]
            for word in struct.unpack(">4I", self.file_id.bytes)
            for power in (4, 3, 2, 1, 0)
        )
        return {
            "storageType": "u", "pathOrInlineDv": encoded, "offset": 1,
            "sizeInBytes": self.size, "cardinality": self.cardinality,
        }  # fmt: skip


@dataclass(frozen=True, slots=True)
class DataFile:
    path: str
    day: str
    size: int
    rows: int
    written_ms: int
    vector: DeletionVector | None = None

    def stored_paths(self) -> dict[str, int]:
        """Return the files in storage that this logical file refers to, with their sizes."""
        sizes = {self.path: self.size}
        if self.vector:
            sizes[self.vector.file_name] = self.vector.size + VECTOR_FRAME_BYTES
        return sizes


class Table:
    """The state of the synthetic table, and the actions that build it."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.rng = random.Random(options.seed)
        self.days = [str(date(2024, 1, 1) + timedelta(n)) for n in range(options.partitions)]
        self.live: list[DataFile] = []
        self.tombstones: list[tuple[DataFile, int]] = []

    def days_ago(self, days: float) -> int:
        return int(self.options.now) * 1000 - int(days * DAY_MS)

    def new_uuid(self) -> uuid.UUID:
        return uuid.UUID(int=self.rng.getrandbits(128), version=4)

    def new_vector(self, rows: int) -> DeletionVector:
        return DeletionVector(self.new_uuid(), self.rng.randint(1, max(1, rows // 8)))

    def new_file(self, written_ms: int, vector_ratio: float = 0.0) -> DataFile:
        day = self.rng.choice(self.days)
        name = f"part-{self.rng.randrange(200):05d}-{self.new_uuid()}.c000.snappy.parquet"
        size = min(max(int(self.rng.lognormvariate(15.5, 2.0)), 4096), 2048 * MIB)
        rows = size // self.rng.randint(40, 90)
        vector = self.new_vector(rows) if self.rng.random() < vector_ratio else None
        return DataFile(f"{PARTITION_COLUMN}={day}/{name}", day, size, rows, written_ms, vector)

    def stats(self, file: DataFile) -> str:
        def bounds(high: int) -> str:
            n = self.rng.getrandbits(64)
            return (
                f'{{"order_id":{high * 10**9 + n % 10**9},'
                f'"customer_id":{high * 900_000 + n % 9973},"store_id":{1 + high * 400 + n % 7},'
                f'"quantity":{1 + high * (n % 97)},'
                f'"unit_price":{high * 900 + n % 89}.{n % 100:02d},'
                f'"discount":0.{high * 5}{n % 9 + 1},"sku":"SKU-{high * 9}{n % 99_991:05d}",'
                f'"status":"{("CANCELLED", "SHIPPED")[high]}","country":"{("AT", "US")[high]}",'
                f'"trace_id":"{("00", "ff")[high]}{self.rng.getrandbits(120):030x}",'
                f'"ordered_at":"{file.day}T{high * 23:02d}:'
                f'{n % 59:02d}:{n % 53:02d}.{n % 997:03d}Z",'
                f'"ship_date":"{file.day}"}}'
            )

        return (
            f'{{"numRecords":{file.rows},"minValues":{bounds(0)},"maxValues":{bounds(1)},'
            '"nullCount":{"order_id":0,"customer_id":0,"store_id":0,"quantity":0,"unit_price":0,'
            f'"discount":{file.rows // 3},"sku":0,"status":0,"country":0,"trace_id":0,'
            f'"ordered_at":0,"ship_date":{file.rows // 50}}},'
            f'"tightBounds":{"false" if file.vector else "true"}}}'
        )

    def add(self, file: DataFile, data_change: bool) -> Action:
        self.live.append(file)
        body: Action = {
            "path": file.path, "partitionValues": {PARTITION_COLUMN: file.day},
            "size": file.size, "modificationTime": file.written_ms,
            "dataChange": data_change, "stats": self.stats(file), "tags": TAGS,
        }  # fmt: skip
        if file.vector:
            body["deletionVector"] = file.vector.descriptor()
        return {"add": body}

    def remove(self, file: DataFile, removed_ms: int, data_change: bool) -> Action:
        self.tombstones.append((file, removed_ms))
        body: Action = {
            "path": file.path, "deletionTimestamp": removed_ms, "dataChange": data_change,
            "extendedFileMetadata": True, "partitionValues": {PARTITION_COLUMN: file.day},
            "size": file.size,
        }  # fmt: skip
        if file.vector:
            body["deletionVector"] = file.vector.descriptor()
        return {"remove": body}

    def initial_actions(self, data_change: bool) -> Iterator[Action]:
        """Yield the protocol, the metadata, the first files and old tombstones."""
        options = self.options
        features = ["deletionVectors"]
        yield {"protocol": (
            {"minReaderVersion": 3, "minWriterVersion": 7,
             "readerFeatures": features, "writerFeatures": features}
            if options.dv_ratio else {"minReaderVersion": 1, "minWriterVersion": 2}
        )}  # fmt: skip
        fields = [
            {"name": name, "type": kind, "nullable": True, "metadata": {}}
            for name, kind in COLUMNS.items()
        ]
        yield {"metaData": {
            "id": str(self.new_uuid()), "format": {"provider": "parquet", "options": {}},
            "schemaString": compact_json({"type": "struct", "fields": fields}),
            "partitionColumns": [PARTITION_COLUMN],
            "configuration": {"delta.enableDeletionVectors": "true"} if options.dv_ratio else {},
            "createdTime": self.days_ago(90),
        }}  # fmt: skip
        for _ in range(options.files):
            written_ms = self.days_ago(self.rng.uniform(20, 60))
            yield self.add(self.new_file(written_ms, options.dv_ratio), data_change)
            if self.rng.random() < options.tombstone_ratio:
                # Half have expired; all are a day or more away from the cutoff.
                age = self.rng.uniform(*self.rng.choice([(3, 6), (8, 10)]))
                file = self.new_file(written_ms, options.dv_ratio)
                yield self.remove(file, self.days_ago(age), data_change)

    def commit_actions(self, at_ms: int) -> Iterator[Action]:
        """Yield one MERGE: removals, deletion vector updates, then new files."""
        options = self.options
        count = min(options.removes_per_commit, len(self.live))
        victims = [self.live.pop(self.rng.randrange(len(self.live))) for _ in range(count)]
        for file in victims:
            actions = [self.remove(file, at_ms, True)]
            if options.dv_ratio and self.rng.random() < 0.5:
                # The path stays, with a new vector. Order within a commit is free.
                actions.append(self.add(replace(file, vector=self.new_vector(file.rows)), True))
                self.rng.shuffle(actions)
            yield from actions
        for _ in range(options.adds_per_commit):
            yield self.add(self.new_file(at_ms), True)

    def facts(self) -> dict[str, Any]:
        histogram = [0] * (len(BUCKET_BOUNDS) + 1)
        for file in self.live:
            histogram[sum(file.size >= bound for bound in BUCKET_BOUNDS)] += 1
        vectors = [file.vector for file in self.live if file.vector]
        return {
            "file_count": len(self.live),
            "total_bytes": sum(file.size for file in self.live),
            "physical_rows": sum(file.rows for file in self.live),
            "deleted_rows": sum(vector.cardinality for vector in vectors),
            "files_with_deletion_vectors": len(vectors),
            "size_histogram": histogram,
            "size_histogram_bounds": BUCKET_BOUNDS,
        }


def set_mtime(path: Path, at_ms: int) -> None:
    os.utime(path, ns=(at_ms * 1_000_000, at_ms * 1_000_000))


def write_sparse(path: Path, size: int) -> None:
    """Give a file a size without using disk space. One that has it already is left alone."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        if file.tell() != size:
            file.truncate(size)


def write_commit(log: Path, version: int, at_ms: int, actions: Iterable[Action]) -> None:
    info: Action = {
        "timestamp": at_ms, "operation": "MERGE" if version else "WRITE",
        "operationParameters": {}, "isolationLevel": "Serializable", "isBlindAppend": False,
        "engineInfo": "make_log.py",
    }  # fmt: skip
    path = log / f"{version:020d}.json"
    with path.open("w", encoding="utf-8") as out:
        out.write(compact_json({"commitInfo": info}) + "\n")
        out.writelines(compact_json(action) + "\n" for action in actions)
    set_mtime(path, at_ms)


def write_checkpoint(log: Path, table: Table) -> None:
    schema = checkpoint_schema()
    path = log / f"{CHECKPOINT_VERSION:020d}.checkpoint.parquet"
    actions = table.initial_actions(data_change=False)
    row_count = 0
    with pq.ParquetWriter(
        path, schema, compression="snappy", version="1.0", store_schema=False
    ) as writer:
        while rows := list(islice(actions, ROW_GROUP_ROWS)):
            writer.write_table(pa.Table.from_pylist(rows, schema))
            row_count += len(rows)
    pointer = {
        "version": CHECKPOINT_VERSION, "size": row_count,
        "sizeInBytes": path.stat().st_size, "numOfAddFiles": len(table.live),
    }  # fmt: skip
    (log / "_last_checkpoint").write_text(compact_json(pointer) + "\n", encoding="utf-8")


def touch_files(root: Path, table: Table) -> dict[str, Any]:
    """Create sparse files, and count those that a default full VACUUM would delete."""
    cutoff_ms = table.options.now * 1000 - RETENTION_MS
    orphan_count = max(2, int(table.options.files * table.options.orphan_ratio))
    orphans = [table.new_file(table.days_ago(1 if n % 5 == 0 else 30)) for n in range(orphan_count)]
    removed = [file for file, _ in table.tombstones]
    retained = [file for file, removed_ms in table.tombstones if removed_ms >= cutoff_ms]
    protected = {path for file in table.live + retained for path in file.stored_paths()}
    mtimes = {
        path: file.written_ms
        for file in table.live + removed + orphans
        for path in file.stored_paths()
    }
    for file in table.live + removed + orphans:
        for path, size in file.stored_paths().items():
            write_sparse(root / path, size)
            set_mtime(root / path, mtimes[path])
    doomed = {path for path, at_ms in mtimes.items() if at_ms < cutoff_ms} - protected
    old_orphans = doomed & {file.path for file in orphans}
    vector_count = sum(path.endswith(".bin") for path in doomed)
    return {
        "now": table.options.now,
        "stored_files": len(mtimes),
        "files_to_delete": len(doomed),
        "expired_data_files": len(doomed) - len(old_orphans) - vector_count,
        "expired_deletion_vector_files": vector_count,
        "old_orphans": len(old_orphans),
        "recent_orphans": len(orphans) - len(old_orphans),
    }


def build(options: argparse.Namespace) -> dict[str, Any]:
    """Write the table and return its facts."""
    log = options.out / "_delta_log"
    log.mkdir(parents=True)
    table = Table(options)
    start_ms = table.days_ago(2.5)
    if options.no_checkpoint:
        version = 0
        write_commit(log, version, start_ms, table.initial_actions(data_change=True))
    else:
        version = CHECKPOINT_VERSION
        write_checkpoint(log, table)
        write_commit(log, version, start_ms, [])
    for n in range(1, options.commits + 1):
        at_ms = start_ms + n * 2 * DAY_MS // options.commits
        write_commit(log, version + n, at_ms, table.commit_actions(at_ms))
    facts = {
        "version": version + options.commits,
        "checkpoint_version": None if options.no_checkpoint else CHECKPOINT_VERSION,
        **table.facts(),
    }
    if options.touch:
        facts["vacuum"] = touch_files(options.out, table)
    return facts


def parse_arguments(argv: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("out", type=Path, metavar="OUT", help="table folder; must not hold a log yet")
    add("--files", type=int, default=1000, help="live files before the later commits")
    add("--commits", type=int, default=10, help="JSON commits after the first state")
    add("--adds-per-commit", type=int, default=10)
    add("--removes-per-commit", type=int, default=2)
    add("--partitions", type=int, default=365, help="distinct partition values")
    add("--dv-ratio", type=float, default=0.02, help="0 turns deletion vectors off")
    add("--tombstone-ratio", type=float, default=0.05, help="tombstones per initial file")
    add("--orphan-ratio", type=float, default=0.01, help="orphans per initial file (--touch)")
    add("--no-checkpoint", action="store_true")
    add("--touch", action="store_true", help="create sparse live, removed and orphaned files")
    add("--seed", type=int, default=1)
    add("--now", type=int, default=int(time.time()), help="Unix time that ages count back from")
    options = parser.parse_args(argv)
    if (options.out / "_delta_log").exists():
        parser.error(f"{options.out} already holds a Delta log")
    return options


def command_line() -> None:
    options = parse_arguments()
    text = json.dumps(build(options))
    out = options.out.resolve()
    out.with_name(f"{out.name}.expected.json").write_text(text + "\n", encoding="utf-8")
    print(text)


if __name__ == "__main__":
    command_line()
