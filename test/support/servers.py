"""Foreign servers that point at the emulator."""

from collections.abc import Mapping

from psycopg import sql

from emulator.catalog import Lakehouse
from emulator.fabric import Fabric
from support.cluster import Connection

Options = Mapping[str, str | None]


def add_sales_lakehouse(fabric: Fabric) -> Lakehouse:
    """The empty lakehouse of the docs' examples, in a new workspace."""
    return fabric.catalog.add_workspace("Analytics").add_lakehouse("SalesDataLakehouse")


def _options(options: Options) -> sql.Composable:
    return sql.SQL(", ").join(
        sql.SQL("{} {}").format(sql.Identifier(name), value)
        for name, value in options.items()
        if value is not None
    )


def create_server(
    connection: Connection,
    fabric: Fabric,
    lakehouse: Lakehouse,
    name: str = "sales",
    options: Options | None = None,
    mapping: Options | None = None,
) -> None:
    """Create a server and the current user's mapping.

    `options` and `mapping` override the working defaults; a value of None leaves an option out.
    The emulator has no quota, and its jobs take a fraction of Fabric's time, so that is lifted.
    """
    defaults = fabric.server_options(lakehouse) | {"calls_per_minute": "9999"}
    connection.execute(
        sql.SQL("CREATE SERVER {} FOREIGN DATA WRAPPER fabric_fdw OPTIONS ({})").format(
            sql.Identifier(name), _options({**defaults, **(options or {})})
        )
    )
    create_mapping(connection, fabric, name, options=mapping)


def create_mapping(
    connection: Connection,
    fabric: Fabric,
    server: str = "sales",
    role: str | None = None,
    options: Options | None = None,
) -> None:
    connection.execute(
        sql.SQL("CREATE USER MAPPING FOR {} SERVER {} OPTIONS ({})").format(
            sql.Identifier(role) if role else sql.SQL("CURRENT_USER"),
            sql.Identifier(server),
            _options({**fabric.mapping_options(), **(options or {})}),
        )
    )
