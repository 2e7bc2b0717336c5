"""Servers on a folder of this host."""

import os
from pathlib import Path

from psycopg import sql

from support.cluster import Connection, scalar


def create_folder_server(connection: Connection, root: Path | str, name: str = "lake") -> None:
    connection.execute(
        sql.SQL("CREATE SERVER {} FOREIGN DATA WRAPPER fabric_fdw OPTIONS (folder {})").format(
            sql.Identifier(name), str(root)
        )
    )


def hand_over(connection: Connection, folder: Path) -> None:
    """Give everything in the folder to the cluster's user, so that jobs may write there."""
    owner = Path(scalar(connection, "SHOW data_directory")).stat()
    for path in (folder, *folder.rglob("*")):
        os.lchown(path, owner.st_uid, owner.st_gid)
