"""The prediction beside real Spark, on seeded random layouts. PGF_SEEDS sets how many."""

import json
import os
import random
import re

import pytest

from support.cluster import rows, scalar
from support.jobs import job_in_state
from support.table_writer import TableWriter

COMMANDS = {
    "optimize": "optimize('t')",
    "purge": "purge_deleted_rows('t')",
    "zorder": "optimize('t', zorder_by => '{id}')",
    "cluster": "optimize('t')",
    "full": "optimize('t', full => true)",
}
# Half of the seeds are plain OPTIMIZE.
KINDS = ["optimize", "purge", "optimize", "cluster", "optimize", "zorder", "optimize", "full"]

# Each list spells one value.
VALUES = {
    "integer": [["1"], ["2"], ["-3"], [None]],
    "decimal(6,2)": [["1.50", "1.5"], ["20.00"], ["0.00", "0"], [None]],
    "timestamp": [["2026-01-01 00:00:00", "2026-01-01T00:00:00.000000Z"], ["2026-01-02 03:04:05"]],
    "string": [["a"], ["A"], ["01"], ["1"]],
}


def add_random_files(chance, table, spellings=None, **members):
    most_rows = chance.choice([300, 1500, 3000, 4000])
    for _ in range(chance.choice([1, 1, 2, 5, 9, 14])):
        count = chance.randint(20, most_rows)
        deleted = int(count * chance.choice([0, 0, 0, 0.03, 0.07, 0.6]))
        partition = {"p": chance.choice(spellings)} if spellings else None
        table.add(count, deleted, partition, **members)


def write_layout(folder, kind, chance):
    target = chance.choice(["delta.targetFileSize", "delta.targetFileSize.adaptive"])
    properties = {target: chance.choice(["32k", "48kb", "65536"])}
    if kind in ("cluster", "full"):
        table = TableWriter(folder, properties=properties)
        table.cluster_by("id")
        for cube, column in enumerate(chance.sample(["id", "id", "payload"], chance.randint(1, 2))):
            tags = {"ZCUBE_ID": f"cube-{cube}", "ZCUBE_ZORDER_BY": json.dumps([column])}
            add_random_files(chance, table, tags=tags, clusteringProvider="liquid")
        if chance.random() < 0.5:
            add_random_files(chance, table)
    else:
        column_type = chance.choice(list(VALUES))
        table = TableWriter(folder, {"p": column_type}, properties)
        for spellings in VALUES[column_type]:
            add_random_files(chance, table, spellings)
    table.commit()


def run_and_compare(connection, kind):
    [asked] = rows(connection, f"SELECT * FROM fabric.{COMMANDS[kind]}")
    predicted = re.search(r"(\d+) expected after", asked["reason"])
    if kind == "optimize" and predicted:
        by_partition = "SELECT sum(files_after) FROM fabric.partition_health('t')"
        assert scalar(connection, by_partition) == int(predicted[1])

    done = job_in_state(connection, asked["job_id"], "succeeded")
    print(f"{kind}: {asked['reason']}: {done['files_before']} -> {done['files_after']}")
    assert (done["version_after"] > done["version_before"]) == bool(predicted)
    assert done["outcome"] == ("improved" if predicted else "no_effect")
    if predicted:
        assert int(predicted[1]) == pytest.approx(done["files_after"], rel=0.05)


@pytest.mark.parametrize("seed", range(int(os.environ.get("PGF_SEEDS", "4"))))
def test_prediction_matches_spark(lakehouse, sales, seed):
    kind = KINDS[seed % len(KINDS)]
    write_layout(lakehouse.table_folder("t"), kind, random.Random(seed))
    run_and_compare(sales, kind)

    # What Spark has just left is where "would change nothing" is closest to call.
    if kind != "zorder":
        run_and_compare(sales, kind)
