"""A policy remembers a table's writers between checks, and tells its loads from streams."""

import shutil

import pytest

from support.ageing import HOUR_MS, age_commits, modified_ms, set_modified
from support.cluster import scalar
from support.delta_logs import PROTOCOL, add, metadata
from support.fleet import make_table, sweep
from support.jobs import job_in_state
from support.writers import (
    APPEND,
    DUE,
    GO,
    MERGE,
    NEW_STREAM,
    RECENT,
    STREAM,
    commit,
    every,
    first_job,
    set_policy,
    spark_write,
    waits,
    written_table,
)

LOADING = "is being loaded"
UPDATE = spark_write(20, "UPDATE")
DAY = 1440


def checkpoint(log):
    """Lets the table be read without its commits, of which none may have removed a file."""
    version = int(max(log.folder.glob("*.json")).stem)
    files = [add(f"part-{number}.parquet", 100_000, 5_000) for number in range(20)]
    files += [add(f"new-{number}.parquet", 100_000, 5_000) for number in range(1, version + 1)]
    log.checkpoint(version, [PROTOCOL, metadata(), *files])
    return version


def test_rare_writers_are_found_behind_many_appends(lakehouse, sessionless):
    histories = {
        "nightly_due": every(DAY, MERGE, DAY - 20, 2) + every(4, STREAM, 0, 730),
        "nightly_gap": every(DAY, MERGE, 600, 2) + every(4, STREAM, 0, 730),
        "hourly_gap": every(60, MERGE, 30, 2) + every(1 / 6, STREAM, 0, 730),
        "hourly_due": every(60, MERGE, 58, 2) + every(1 / 6, STREAM, 0, 730),
    }
    for name, history in histories.items():
        written_table(lakehouse, name, history)
    set_policy(sessionless)
    found = waits(sessionless)
    assert DUE in found["nightly_due"]
    assert DUE in found["hourly_due"]
    assert found["nightly_gap"] == found["hourly_gap"] == GO


def test_a_writer_is_remembered_without_its_commits(lakehouse, sessionless):
    log = written_table(lakehouse, "t", every(60, MERGE, 58) + every(2, STREAM, 1))
    version = checkpoint(log)
    set_policy(sessionless)
    log.commit(version + 1, [{"commitInfo": STREAM}, add("last.parquet")])
    for old in range(9):
        log.path(old).unlink()
    sweep(sessionless)
    assert "MERGE from Apache-Spark (about every 1 hour) is due" in waits(sessionless)["t"]


def test_a_corrupt_commit_before_the_checkpoint_hides_no_other_writer(lakehouse, sessionless):
    log = written_table(lakehouse, "t", every(60, MERGE, 58, 2) + every(0.25, STREAM, 0, 500))
    checkpoint(log)
    written_ms = modified_ms(log.path(100))
    log.path(100).write_text("{")
    set_modified(log.path(100), written_ms)
    set_policy(sessionless)
    assert DUE in waits(sessionless)["t"]


def test_a_rhythm_is_learnt_across_checks(lakehouse, sessionless):
    log = written_table(lakehouse, "t", [(118, MERGE)])
    set_policy(sessionless)
    assert waits(sessionless) == {"t": GO}
    commit(log, 58, MERGE)
    sweep(sessionless)
    assert DUE in waits(sessionless)["t"]


@pytest.mark.parametrize("commits", [3, 8, 12])
def test_a_new_table_of_the_same_name_inherits_no_writer(lakehouse, sessionless, commits):
    log = written_table(lakehouse, "t", every(60, MERGE, 58))
    set_policy(sessionless)
    assert DUE in waits(sessionless)["t"]
    shutil.rmtree(log.folder.parent)
    written_table(lakehouse, "t", every(60, APPEND, 30, commits))
    sweep(sessionless)
    assert waits(sessionless) == {"t": GO}


def test_writers_seen_once_do_not_crowd_out_one_that_recurs(lakehouse, sessionless):
    others = [(100 - n, spark_write(1, f"UPDATE {chr(ord('A') + n)}")) for n in range(20)]
    written_table(lakehouse, "t", every(DAY, MERGE, DAY - 20, 2) + others)
    set_policy(sessionless)
    assert "the next MERGE" in waits(sessionless)["t"]


def test_nothing_is_kept_of_a_healthy_table(lakehouse, sessionless):
    age_commits(make_table(lakehouse, "healthy", 1).folder.parent, HOUR_MS)
    written_table(lakehouse, "small", [])
    set_policy(sessionless)
    kept = "SELECT array_agg(table_name) FROM fabric_private.watch WHERE write_history IS NOT NULL"
    assert scalar(sessionless, kept) == ["sales.dbo.small"]


@pytest.mark.parametrize("info", [APPEND, None])
def test_unmarked_appends_are_a_stream_once_seen_to_go_on(lakehouse, sessionless, info):
    log = written_table(lakehouse, "t", every(1, info, 0.5, 15))
    set_policy(sessionless)
    assert NEW_STREAM in waits(sessionless)["t"]
    soon = "SELECT recheck_at < now() + interval '2 minutes' FROM fabric_private.proposal"
    assert scalar(sessionless, soon)

    commit(log, 0.2, {"operation": "VACUUM END"})
    sweep(sessionless)
    assert NEW_STREAM in waits(sessionless)["t"]

    commit(log, 0, info)
    sweep(sessionless)
    assert waits(sessionless) == {"t": GO}


def test_a_stream_that_was_seen_to_go_on_is_compacted(lakehouse, sales, no_jvm):
    log = written_table(lakehouse, "t", every(1, APPEND, 0.5, 15))
    set_policy(sales)
    commit(log, 0, APPEND)
    sweep(sales)
    job_in_state(sales, first_job(sales), "succeeded")


def test_appends_seen_before_they_looked_like_a_stream_prove_nothing(lakehouse, sessionless):
    log = written_table(lakehouse, "t", every(1, APPEND, 1, 10))
    set_policy(sessionless)
    assert RECENT in waits(sessionless)["t"]
    commit(log, 0.5, APPEND)
    commit(log, -0.5, APPEND)
    sweep(sessionless)
    assert NEW_STREAM in waits(sessionless)["t"]


def test_a_fast_load_is_soon_known_to_have_ended(lakehouse, sessionless):
    written_table(lakehouse, "load", every(0.1, APPEND, 0.4, 120))
    written_table(lakehouse, "stream", every(0.1, STREAM, 0.4, 120))
    set_policy(sessionless)
    assert RECENT in waits(sessionless)["load"]
    assert waits(sessionless)["stream"] == GO


def test_appends_like_a_past_load_that_an_update_followed_are_no_stream(lakehouse, sessionless):
    load, again = every(2, STREAM, 3000, 15), every(2, STREAM, 0, 20)
    histories = {
        "followed": ([*load, (2998, UPDATE), *again], LOADING),
        "followed_slowly": ([*load, (2970, spark_write(1700)), *every(2, STREAM, 0, 25)], LOADING),
        "not_followed": ([*load, *again], GO),
        "followed_much_later": ([*load, (2000, UPDATE), *again], GO),
        "updated_midway": ([*load, (3011, UPDATE), *again], GO),
        "outlasted": ([*load, (2998, UPDATE), *every(2, STREAM, 0, 31)], GO),
        "over": ([*load, (2998, UPDATE), *every(2, STREAM, 11, 20)], GO),
        "stream_stopped_for_an_update": (
            [*every(10, STREAM, 3000, 60), (2998, UPDATE), *again],
            GO,
        ),
    }
    logs = [written_table(lakehouse, name, history) for name, (history, _) in histories.items()]
    set_policy(sessionless)
    read = waits(sessionless)
    for log in logs:
        commit(log, 0, {"operation": "VACUUM END"})
    sweep(sessionless)
    for found in (read, waits(sessionless)):
        assert [name for name in histories if histories[name][1] not in found[name]] == []
