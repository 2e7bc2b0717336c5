"""Servers on a folder of the database host: names, identity, policies and doctor."""

import shutil

import pytest

from support.ageing import age_commits
from support.cluster import rows, scalar
from support.delta_logs import Log, add
from support.errors import failure
from support.fleet import fleet, sweep
from support.folder_servers import create_folder_server, hand_over
from support.written_tables import overwritten


def make_table(folder, files=1):
    Log(folder).create(*(add(f"part-{number}.parquet", 100_000, 5_000) for number in range(files)))
    age_commits(folder)
    return folder


def listed(db, server="lake"):
    found = rows(db, "SELECT * FROM fabric.tables(%s)", str(server))
    return [(row["table_name"], row["error"]) for row in found]


def label(db, name):
    return scalar(db, "SELECT table_name FROM fabric.table_health(%s)", str(name))


def file_count(db, name):
    return scalar(db, "SELECT file_count FROM fabric.table_health(%s)", str(name))


def doctor(db):
    return {row["step"]: row for row in rows(db, "SELECT * FROM fabric.doctor('lake')")}


def repoint(db, folder):
    db.execute(f"ALTER SERVER lake OPTIONS (SET folder '{folder}')")


@pytest.fixture
def maintainer(db, connect, database):
    """The connection of a maintainer who has no user mapping, and no USAGE yet."""
    db.execute(f"CREATE ROLE {database}_user LOGIN IN ROLE fabric_maintainer")
    return connect(f"{database}_user")


def grant(db, connection, server="lake"):
    db.execute(f"GRANT USAGE ON FOREIGN SERVER {server} TO {connection.info.user}")


@pytest.mark.parametrize(
    "spelling",
    [
        "{root}/sales/new orders",
        "{root}//sales/./new orders//",
        "{root}/other/../sales/new orders",
        "file:{root}/sales/new%20orders",
        "file://{root}/sales/new%20orders/",
        "FILE://localhost{root}/sales/new orders",
        "{link}/sales/new orders",
    ],
)
def test_a_path_names_the_servers_table(db, lake, maintainer, spelling):
    make_table(lake / "sales/new orders")
    (lake.parent / "link").symlink_to(lake)
    grant(db, maintainer)
    path = spelling.format(root=lake, link=lake.parent / "link")

    assert label(maintainer, path) == label(db, 'lake.sales."new orders"')
    assert scalar(maintainer, "SELECT fabric.add_hold(%s, 'audit')", path)
    assert scalar(db, "SELECT fabric.release_hold('lake.SALES.[New Orders]', 'audit')") == 1


def test_the_root_may_be_a_link_and_names_the_server(db, lake):
    make_table(lake / "orders")
    (lake.parent / "link").symlink_to(lake)
    repoint(db, lake.parent / "link")

    assert label(db, lake / "orders") == "lake.dbo.orders"
    assert listed(db, lake) == [("lake.dbo.orders", None)]
    assert scalar(db, "SELECT fabric.set_policy(%s, optimize => false)", f"{lake}/") == 1
    assert scalar(db, "SELECT pattern FROM fabric.policies") == "lake.*.*"


def test_a_table_at_the_top_keeps_its_name_from_one_in_dbo(db, lake):
    make_table(lake / "dbo/orders", files=2)
    assert file_count(db, "lake.dbo.orders") == 2

    make_table(lake / "orders", files=3)
    assert file_count(db, "lake.dbo.orders") == 3
    hidden, named = listed(db)
    assert f'"{lake}/dbo/orders" has no name' in hidden[1]
    assert named == ("lake.dbo.orders", None)
    assert "has no name" in failure(db, f"SELECT fabric.add_hold('{lake}/dbo/orders', 'audit')")
    assert doctor(db)["read access"]["ok"] is False


def test_usage_grants_the_tables_and_nothing_else(db, lake, maintainer):
    make_table(lake / "orders")
    make_table(lake.parent / "lake2/orders")
    assert "permission denied" in failure(
        maintainer, "SELECT fabric.table_health('lake.dbo.orders')"
    )
    assert "permission denied" in failure(
        maintainer, f"SELECT fabric.table_health('{lake}/orders')"
    )
    assert "permission denied" in failure(maintainer, f"SELECT fabric.tables('{lake}')")

    grant(db, maintainer)
    assert file_count(maintainer, "orders") == 1
    for path in (f"{lake}2/orders", f"{lake}/../lake2/orders"):
        assert "permission denied" in failure(maintainer, f"SELECT fabric.table_health('{path}')")


@pytest.mark.parametrize(
    "name",
    [
        'lake."..".secret',
        'lake.dbo."../secret"',
        'lake."{outside}".secret',
        'lake.".".".."',
        "lake.dbo.linked_table",
        "lake.linked_schema.secret",
        "lake.dbo.linked_log",
        "{root}/linked_table",
        "{root}/linked_schema/secret",
    ],
)
def test_no_name_or_link_leads_out_of_the_root(db, lake, maintainer, name):
    secret = make_table(lake.parent / "secret")
    (lake / "linked_table").symlink_to(secret)
    (lake / "linked_schema").symlink_to(lake.parent)
    (lake / "linked_log").mkdir()
    (lake / "linked_log/_delta_log").symlink_to(secret / "_delta_log")
    grant(db, maintainer)
    name = name.format(root=lake, outside=lake.parent)

    for call in ("table_files('{}')", "add_hold('{}', 'audit')", "vacuum_dry_run('{}')"):
        message = failure(maintainer, f"SELECT fabric.{call.format(name)}")
        assert any(
            reason in message
            for reason in (
                "does not exist",
                "symbolic link",
                "permission denied",
                "cannot maintain",
            )
        )
    ((only, error),) = listed(maintainer)
    assert only == "lake.dbo.linked_log"
    assert "symbolic link" in error


def test_a_watched_table_that_becomes_a_link_is_not_read(db, lake):
    make_table(lake / "orders")
    db.execute("SELECT fabric.set_policy('lake.*.*', optimize => false)")
    sweep(db)
    shutil.rmtree(lake / "orders")
    (lake / "orders").symlink_to(make_table(lake.parent / "secret", files=5))
    sweep(db)
    assert fleet(db) == {}
    assert scalar(db, "SELECT max(file_count) FROM fabric_private.watch") == 1


def test_the_option_works_only_while_a_superuser_owns_the_server(db, lake, maintainer):
    make_table(lake / "orders")
    db.execute(f"ALTER SERVER lake OWNER TO {maintainer.info.user}")

    assert "superuser owns" in failure(maintainer, "SELECT fabric.table_health('lake.dbo.orders')")
    assert "permission denied" in failure(
        maintainer, f"SELECT fabric.table_health('{lake}/orders')"
    )
    assert "only a superuser" in failure(
        maintainer, "ALTER SERVER lake OPTIONS (SET folder '/etc')"
    )


def test_servers_with_nested_roots_share_a_tables_holds(db, lake):
    overwritten(lake / "sales/orders")
    create_folder_server(db, lake / "sales", "nested")
    db.execute("SELECT fabric.add_hold('lake.sales.orders', 'audit', version => 0)")

    assert scalar(db, "SELECT fabric.release_hold('nested.dbo.orders', 'audit')") == 1
    assert label(db, lake / "sales/orders") == "nested.dbo.orders"
    assert scalar(db, "SELECT count(*) FROM fabric_private.lake_table") == 1


def test_a_policy_covers_only_its_servers_tables(db, lake):
    for path in ("lake/orders", "lake/sales/orders", "lake/sales/returns", "other/orders"):
        make_table(lake.parent / path)
    create_folder_server(db, lake.parent / "other", "other")
    create_folder_server(db, lake / "sales", "nested")

    for pattern, count in [("other.*.*", 1), ("lake.*.*", 3), ("nested.DBO.returns", 1)]:
        assert scalar(db, "SELECT fabric.set_policy(%s, optimize => false)", pattern) == count
    sweep(db)

    watched = "SELECT table_name, schema_name, policy, status FROM fabric.fleet ORDER BY 1"
    assert db.execute(watched).fetchall() == [
        ("lake.dbo.orders", "dbo", "lake.*.*", "healthy"),
        ("lake.sales.orders", "sales", "lake.*.*", "healthy"),
        ("nested.dbo.returns", "dbo", "nested.dbo.returns", "healthy"),
        ("other.dbo.orders", "dbo", "other.*.*", "healthy"),
    ]
    assert scalar(db, "SELECT count(*) FROM fabric.explain('lake.sales.orders')") > 0
    assert rows(db, "TABLE fabric.budgets") == rows(db, "TABLE fabric.savings") == []

    db.execute("SELECT fabric.drop_policy('lake.*.*')")
    assert sorted(fleet(db, "table_name").values()) == ["nested.dbo.returns", "other.dbo.orders"]


def test_a_policy_does_not_follow_its_server_to_another_folder(db, lake):
    make_table(lake / "orders")
    make_table(lake.parent / "other/orders", files=2)
    db.execute("SELECT fabric.set_policy('lake.*.*', optimize => false)")
    sweep(db)

    repoint(db, lake.parent / "other")
    sweep(db)
    assert "now leads to another folder" in fleet(db, "reason")["orders"]

    db.execute("SELECT fabric.set_policy('lake.*.*')")
    sweep(db)
    assert fleet(db, "file_count") == {"orders": 2}


def test_a_missing_root_is_an_error_and_retires_nothing(db, lake):
    make_table(lake / "orders")
    db.execute("SELECT fabric.set_policy('lake.*.*', optimize => false)")
    lake.rename(lake.parent / "unmounted")
    sweep(db)

    assert fleet(db) == {"orders": "error"}
    steps = doctor(db)
    assert "No such file or directory" in steps["folder"]["detail"]
    assert [steps[step]["ok"] for step in ("folder", "read access")] == [False, None]


def test_doctor_says_whether_the_server_may_write(db, lake):
    table = make_table(lake / "orders")
    hand_over(db, lake)
    assert [doctor(db)[step]["ok"] for step in ("folder", "read access", "write access")] == [
        True
    ] * 3

    (table / "_delta_log").chmod(0o555)
    assert doctor(db)["write access"]["ok"] is False
    assert f"{table}/_delta_log" in doctor(db)["write access"]["detail"]


def test_a_schema_that_cannot_be_listed_spoils_only_itself(db, lake):
    make_table(lake / "orders")
    make_table(lake / "private/salaries")
    (lake / "private").chmod(0o111)
    (lake / "lost+found").mkdir(mode=0)

    orders, private = listed(db)
    assert orders == ("lake.dbo.orders", None)
    assert "Permission denied" in private[1]


def test_a_folder_server_is_no_obstacle_to_naming_a_lakehouse(sales, lakehouse, lake):
    make_table(lakehouse.table_folder("orders", "dbo"))
    url = "abfss://Analytics@onelake.dfs.fabric.microsoft.com/SalesDataLakehouse.Lakehouse"

    for name in ("SalesDataLakehouse.dbo.orders", f"{url}/Tables/dbo/orders"):
        assert scalar(sales, "SELECT count(*) FROM fabric.table_files(%s)", name) == 1
    assert scalar(sales, "SELECT status FROM fabric.attach_workspace('sales')") == "existing"


def test_the_path_of_a_schema_or_table_lists_the_servers_tables(db, lake, maintainer):
    for path in ("orders", "sales/orders", "sales/returns", "sales2/orders"):
        make_table(lake / path)
    grant(db, maintainer)

    in_sales = [("lake.sales.orders", None), ("lake.sales.returns", None)]
    assert listed(maintainer, f"file:{lake}/sales/") == in_sales
    health = "SELECT table_name FROM fabric.lakehouse_health(%s)"
    assert scalar(maintainer, health, f"{lake}/orders") == "lake.dbo.orders"


@pytest.mark.parametrize(
    "function",
    [
        "health_histogram",
        "partition_health",
        "table_files",
        "table_findings",
        "table_history",
        "table_properties",
        "table_statistics",
        "vacuum_dry_run",
    ],
)
def test_reading_functions_agree_with_the_bare_folder(db, lake, maintainer, function):
    table = overwritten(lake / "orders").set_property(1, "delta.appendOnly", "false").folder
    grant(db, maintainer)
    count = f"SELECT count(*) FROM fabric.{function}(%s)"
    on_server = scalar(maintainer, count, "lake.dbo.orders")

    db.execute("DROP SERVER lake")
    assert on_server == scalar(db, count, str(table))


def test_holds_and_policies_survive_a_dump(db, lake, cluster, database):
    overwritten(lake / "orders")
    db.execute("SELECT fabric.add_hold('lake.dbo.orders', 'audit', version => 0)")
    db.execute("SELECT fabric.set_policy('lake.*.*', optimize => false)")
    restored = f"{database}_copy"
    cluster.run("pg_dump", "--format=custom", "--file=folders.dump", database)
    cluster.create_database(restored, extension=False)
    cluster.run("pg_restore", "--dbname", restored, "folders.dump")

    with cluster.connect(restored) as copy:
        assert fleet(copy, "table_name") == {"orders": "lake.dbo.orders"}
        assert scalar(copy, "SELECT fabric.release_hold(%s, 'audit')", f"{lake}/orders") == 1
    cluster.drop_database(restored)


def test_folder_names_are_utf8_in_a_database_that_is_not(cluster, db, lake, database):
    root = lake / "größer"
    make_table(root / "café")
    make_table(root / "注文")
    latin = f"{database}_latin"
    db.execute(f"CREATE DATABASE {latin} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")

    with cluster.connect(latin) as connection:
        connection.execute("CREATE EXTENSION pg_fabric")
        create_folder_server(connection, root)
        assert file_count(connection, "CAFé") == file_count(connection, root / "café") == 1
        held, unheld = listed(connection)
        assert held[1] is None
        assert "cannot hold" in unheld[1]
    cluster.drop_database(latin)


def test_a_bare_folders_path_need_not_be_utf8(cluster, db, lake, database):
    make_table(lake / "café".encode("latin-1").decode(errors="surrogateescape"))
    raw = f"{database}_raw"
    db.execute(f"CREATE DATABASE {raw} ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0")

    with cluster.connect(raw) as connection:
        connection.execute("CREATE EXTENSION pg_fabric")
        assert scalar(connection, rf"SELECT file_count FROM fabric.table_health(E'{lake}/caf\xe9')")
    cluster.drop_database(raw)
