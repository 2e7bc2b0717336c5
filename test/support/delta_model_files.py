"""Writes the tables of delta_model.py into the emulator's lakehouses, as Delta spells them."""

import json
import shutil
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from bench.make_log import checkpoint_schema
from emulator.catalog import ONELAKE_HOST, Lakehouse
from support.ageing import set_modified
from support.delta_model import Blob, Lake, LogicalFile, Table

Action = dict[str, Any]

FILE_SIZE = 43
Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"

# The ways in which a clone may name a lakehouse.
SPELLINGS = {
    "ids": "abfss://{workspace_id}@{host}/{id}",
    "port": "abfss://{workspace_id}@{host}:443/{id}",
    "capitals": "abfss://{WORKSPACE_ID}@{HOST}/{ID}",
    "region": "abfss://{workspace_id}@westus-{host}/{id}",
    "blob": "abfss://{workspace_id}@onelake.blob.fabric.microsoft.com/{id}",
    "names": "abfss://{workspace}@{host}/{name}.Lakehouse",
    "names and port": "abfss://{workspace}@{HOST}:443/{name}.lakehouse",
    "https": "https://{host}/{workspace_id}/{id}",
}


@dataclass(frozen=True)
class Placement:
    """What the model does not care about."""

    lakehouse: Lakehouse
    spelling: str
    has_json_checkpoints: bool


def _z85(data: bytes) -> str:
    words = [int.from_bytes(data[at : at + 4]) for at in range(0, len(data), 4)]
    return "".join(Z85[word // 85**power % 85] for word in words for power in (4, 3, 2, 1, 0))


def _lines(actions: list[Action]) -> bytes:
    return "".join(json.dumps(action) + "\n" for action in actions).encode()


class LakeFiles:
    def __init__(self, lake: Lake) -> None:
        self.placements: dict[str, Placement] = {}
        self._lake = lake
        self._written: dict[Blob, Path] = {}

    def sync(self) -> None:
        """Make storage what the model says that it is."""
        wanted: dict[Blob, tuple[int, Callable[[], bytes]]] = {
            blob: (time, lambda: bytes(FILE_SIZE)) for blob, time in self._lake.storage.items()
        }
        for table in self._lake.tables:
            wanted |= _Log(table, self.placements).files()
        for blob in self._written.keys() - wanted.keys():
            self._written.pop(blob).unlink()
        for blob in wanted.keys() - self._written.keys():
            time, content = wanted[blob]
            file = self._written[blob] = self._folder(blob.table) / blob.path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content())
            set_modified(file, time)

    def remove(self) -> None:
        for name in self.placements:
            shutil.rmtree(self._folder(name), ignore_errors=True)

    def _folder(self, name: str) -> Path:
        return self.placements[name].lakehouse.table_folder(name)


class _Log:
    def __init__(self, table: Table, placements: dict[str, Placement]) -> None:
        self._table = table
        self._placements = placements
        self._own = placements[table.name]
        self._id = uuid.uuid5(uuid.NAMESPACE_URL, table.name)

    def files(self) -> dict[Blob, tuple[int, Callable[[], bytes]]]:
        table = self._table

        def entry(
            number: int, ending: str, write: Callable[[int], bytes]
        ) -> tuple[Blob, tuple[int, Callable[[], bytes]]]:
            blob = Blob(table.name, f"_delta_log/{number:020}.{ending}")
            return blob, (table.versions[number].time, lambda: write(number))

        kind = f"{self._id}.json" if self._own.has_json_checkpoints else "parquet"
        commits = range(table.first_commit, len(table.versions))
        return dict(
            [entry(number, "json", self._commit) for number in commits]
            + [entry(n, f"checkpoint.{kind}", self._checkpoint) for n in table.checkpoints]
        )

    def _commit(self, number: int) -> bytes:
        version = self._table.versions[number]
        actions = [{"commitInfo": {"timestamp": version.time, "operation": version.operation}}]
        if number == 0:
            actions.append(self._protocol())
        if number == 0 or version.properties != self._table.versions[number - 1].properties:
            actions.append(self._metadata(number))
        change = version.changes_data
        for file in sorted(version.removed, key=str):
            actions.append(self._file("remove", file, change, deletionTimestamp=version.time))
        actions += [self._add(file, change) for file in sorted(version.added, key=str)]
        actions += [self._file("cdc", LogicalFile(blob), False) for blob in version.change_files]
        return _lines(actions)

    def _checkpoint(self, number: int) -> bytes:
        actions = [self._protocol(), self._metadata(number)]
        actions += [self._add(f, False) for f in sorted(self._table.versions[number].live, key=str)]
        for file, time in self._table.checkpoints[number].items():
            actions.append(self._file("remove", file, False, deletionTimestamp=time))
        if self._own.has_json_checkpoints:
            return _lines([{"checkpointMetadata": {"version": number}}, *actions])
        sink = pa.BufferOutputStream()
        pq.write_table(pa.Table.from_pylist(actions, checkpoint_schema()), sink, store_schema=False)
        return bytes(sink.getvalue())

    def _protocol(self) -> Action:
        features = ["deletionVectors"] + ["v2Checkpoint"] * self._own.has_json_checkpoints
        named = {"readerFeatures": features, "writerFeatures": [*features, "changeDataFeed"]}
        return {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7} | named}

    def _metadata(self, number: int) -> Action:
        properties = self._table.versions[number].properties
        fields = [{"name": n, "type": "string", "nullable": True, "metadata": {}} for n in "ap"]
        configuration = {
            "delta.enableChangeDataFeed": str(properties.has_feed).lower(),
            "delta.deletedFileRetentionDuration": f"interval {properties.retention_days} days",
            "delta.logRetentionDuration": f"interval {properties.log_retention_days} days",
        }
        metadata = {
            "id": str(self._id),
            "format": {"provider": "parquet", "options": {}},
            "schemaString": json.dumps({"type": "struct", "fields": fields}),
            "partitionColumns": ["p"],
            "configuration": configuration,
        }
        return {"metaData": metadata}

    def _add(self, file: LogicalFile, changes_data: bool) -> Action:
        return self._file("add", file, changes_data, modificationTime=0, stats='{"numRecords":9}')

    def _file(self, kind: str, file: LogicalFile, changes_data: bool, **more: object) -> Action:
        partition = file.data.path.partition("p=")[2].partition("/")[0].replace("%25", "%")
        fields = {"path": self._uri(file.data), "partitionValues": {"p": partition}}
        fields |= {"deletionVector": self._vector(file.vector)} if file.vector else {}
        return {kind: fields | {"size": FILE_SIZE, "dataChange": changes_data} | more}

    def _vector(self, blob: Blob) -> Action:
        storage, location = "p", self._uri(blob)
        if blob.table == self._table.name:
            prefix, _, name = blob.path.removesuffix(".bin").partition("deletion_vector_")
            storage, location = "u", prefix.rstrip("/") + _z85(uuid.UUID(name).bytes)
        place = {"storageType": storage, "pathOrInlineDv": location}
        return place | {"offset": 1, "sizeInBytes": 34, "cardinality": 1}

    def _uri(self, blob: Blob) -> str:
        path = blob.path.replace("%", "%25").replace(" ", "%20")
        if blob.table == self._table.name:
            return path
        home = self._placements[blob.table].lakehouse
        parts = {"workspace_id": home.workspace.id, "id": home.id, "host": ONELAKE_HOST}
        parts |= {name.upper(): part.upper() for name, part in parts.items()}
        parts |= {"workspace": home.workspace.name, "name": home.name}
        root = SPELLINGS[self._own.spelling].format_map(parts)
        return f"{root}/{home.table_path(blob.table)}/{path}"
