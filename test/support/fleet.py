"""Made-up tables for the workers to look after, and control over their time."""

from typing import Any

from emulator.catalog import Lakehouse
from support.ageing import age_commits
from support.cluster import Connection, rows, scalar
from support.delta_logs import Log, add
from support.waiting import wait_for


def make_table(lakehouse: Lakehouse, name: str, files: int = 1, schema: str = "dbo") -> Log:
    """An hour-old log with sparse data files behind it. From eight on, they are too small."""
    log = Log(lakehouse.table_folder(name, schema))
    log.create(*(add(f"part-{number}.parquet", 100_000, 5_000) for number in range(files)))
    age_commits(log.folder.parent)
    return log


def fleet(connection: Connection, column: str = "status") -> dict[str, Any]:
    """A column of the view, by the table's own name."""
    return {row["name"]: row[column] for row in rows(connection, "TABLE fabric.fleet")}


def sweep(connection: Connection) -> None:
    """Have every server listed and every table checked, and wait for that or for a failure."""
    started = scalar(connection, "SELECT now() FROM fabric.run_due(everything => true)")
    unfinished = """
        SELECT count(*)
        FROM fabric_private.sweep_scope s
        JOIN fabric_private.policy USING (scope_id)
        LEFT JOIN fabric_private.watch w USING (policy_id)
        WHERE NOT coalesce(s.swept_at > %s AND (s.error IS NOT NULL OR s.failures = 0
              AND s.listed_at > s.listing_asked_at
              AND (w.table_id IS NULL OR w.checked_at > %s)), false)"""
    wait_for(lambda: scalar(connection, unfinished, started, started) == 0, "the sweep")


def pass_time(connection: Connection, interval: str) -> None:
    """Move every stored time back, as if the interval had gone by."""
    columns = """
        SELECT attrelid::regclass::text AS relation,
               string_agg(format('%%1$I = %%1$I - %%2$L::interval', attname, %s::text), ', ')
                   AS shift
        FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
        WHERE relnamespace = 'fabric_private'::regnamespace AND relkind = 'r'
          AND atttypid = 'timestamptz'::regtype AND relname <> 'heartbeat'
        GROUP BY attrelid"""
    with connection.transaction():
        connection.execute("SELECT FROM fabric_private.lakehouse FOR NO KEY UPDATE")
        for table in rows(connection, columns, interval):
            connection.execute(f"UPDATE {table['relation']} SET {table['shift']}".encode())
        connection.execute("SELECT fabric.run_due()")
