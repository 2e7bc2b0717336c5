"""Throwaway PostgreSQL clusters that load the extension from this working tree."""

from __future__ import annotations

import atexit
import os
import pwd
import re
import shutil
import signal
import socket
import subprocess
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Self

import psycopg
from psycopg import sql
from psycopg.rows import TupleRow, dict_row

from support import sanitizers
from support.folders import locked, public_folder
from support.waiting import wait_for

REPOSITORY = Path(__file__).resolve().parents[2]
PG_CONFIG = os.environ.get("PG_CONFIG", "pg_config")
SUPERUSER = "postgres"

Connection = psycopg.Connection[TupleRow]

# PostgreSQL refuses to run as root.
_OWNER = pwd.getpwnam("nobody") if os.geteuid() == 0 else None

_SETTINGS = {
    "listen_addresses": "",
    "fsync": "off",
    "full_page_writes": "off",
    "shared_buffers": "32MB",
    "max_worker_processes": "64",
    "timezone": "UTC",
    "log_line_prefix": "%m [%p] %b %d ",
}


class CommandError(Exception):
    """A program failed. The message holds its output."""


def _check(result: subprocess.CompletedProcess[str]) -> str:
    if result.returncode != 0:
        command = " ".join(map(str, result.args))
        raise CommandError(f"{command} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


@cache
def _deaf_socket() -> socket.socket:
    held = socket.socket()
    atexit.register(held.close)
    held.bind(("127.0.0.1", 0))
    return held


def closed_port() -> int:
    """A loopback port that refuses connections, and that no other program can take."""
    return int(_deaf_socket().getsockname()[1])


@cache
def pg_config(option: str, config: str = PG_CONFIG) -> Path:
    return Path(subprocess.check_output([config, f"--{option}"], text=True).strip())


def lacks_extension(name: str) -> bool:
    """Whether PG_CONFIG selects a server without it. For any other, tools/setup installs it."""
    control = pg_config("sharedir") / "extension" / f"{name}.control"
    return "PG_CONFIG" in os.environ and not control.exists()


def make(*arguments: str, environment: Mapping[str, str] | None = None) -> str:
    """Run the project's Makefile, for the server that PG_CONFIG selects."""
    command = ["make", "-s", f"PG_CONFIG={PG_CONFIG}", *arguments]
    # An enclosing `make test` must not lend us its variables or its job server.
    variables = {**(environment or os.environ), "MAKEFLAGS": ""}
    return _check(
        subprocess.run(command, cwd=REPOSITORY, env=variables, capture_output=True, text=True)
    )


def _link_missing(source: Path, target: Path) -> None:
    for entry in source.iterdir():
        mirrored = target / entry.name
        if not os.path.lexists(mirrored):
            mirrored.symlink_to(entry)
        elif entry.is_dir() and not mirrored.is_symlink():
            _link_missing(entry, mirrored)


def mirror_server(stage: Path, config: str = PG_CONFIG) -> Path:
    """Complete a DESTDIR that holds the extension into an installation; return its `postgres`.

    The server finds its libraries and scripts relative to its executable. So a copy of that,
    among links to all the rest, sees the extension, with the system left alone.
    """

    def staged(option: str) -> Path:
        return stage / pg_config(option, config).relative_to("/")

    staged("bindir").mkdir(parents=True, exist_ok=True)
    shutil.copy(pg_config("bindir", config) / "postgres", staged("bindir"))
    for option in ("bindir", "pkglibdir", "sharedir"):
        _link_missing(pg_config(option, config), staged(option))
    return staged("bindir") / "postgres"


def _copy_sources(folder: Path) -> None:
    """Bring another build's folder up to date. Its own objects stay."""
    built = shutil.ignore_patterns("*.o", "*.d")
    shutil.copytree(REPOSITORY / "src", folder / "src", ignore=built, dirs_exist_ok=True)
    for copied in [*folder.glob("src/**/*.c"), *folder.glob("src/sql/*/*")]:
        if not (REPOSITORY / copied.relative_to(folder)).exists():
            copied.unlink()
    for name in ("Makefile", "pg_fabric.control"):
        shutil.copy2(REPOSITORY / name, folder)


@cache
def staged_server(config: str) -> Path:
    """Build the extension into a private installation; return its `postgres`."""
    # Conda's builds ignore where their executable is, but an environment is itself private.
    bindir = pg_config("bindir", config)
    is_conda = (bindir.parent / "conda-meta").is_dir()
    stage = Path("/") if is_conda else public_folder("stage")
    arguments = [f"-j{os.cpu_count()}", "install", f"DESTDIR={stage}", f"PG_CONFIG={config}"]
    # This leaves an equal file in place: the server of another process may be loading it.
    arguments.append("INSTALL=install -C")

    with locked(REPOSITORY / "Makefile"):
        if sanitizers.ENABLED or config != PG_CONFIG:
            name = f"{pg_config('version', config)}{sanitizers.ENABLED * ' sanitized'}"
            folder = REPOSITORY / "build" / re.sub(r"\W+", "-", name)
            _copy_sources(folder)
            arguments += ["-C", str(folder), *sanitizers.MAKE_ARGUMENTS]
        make(*arguments)
    server = bindir / "postgres" if is_conda else mirror_server(stage, config)
    return sanitizers.wrap(server) if sanitizers.ENABLED else server


class Cluster:
    """A cluster on a private Unix socket. Entering starts it; leaving stops and removes it.

    The server gets `environment` and none of ours, so no real Azure identity or proxy reaches it.
    Nor can it reach a real managed identity, whose address is set to a closed port.
    """

    def __init__(
        self,
        settings: Mapping[str, object] | None = None,
        *,
        preload: bool = False,
        environment: Mapping[str, str] | None = None,
        config: str = PG_CONFIG,
        server: Path | None = None,
    ) -> None:
        self.config = config
        self.server = server
        self.environment = {"PATH": os.defpath, **(environment or {})}
        self.folder = public_folder("cluster")
        self.data_folder = self.folder / "data"
        self.log_file = self.folder / "server.log"
        self.folder.chmod(0o700)
        if _OWNER:
            os.chown(self.folder, _OWNER.pw_uid, _OWNER.pw_gid)
        self.settings: dict[str, object] = {
            **_SETTINGS,
            "fabric.managed_identity_url": f"http://127.0.0.1:{closed_port()}",
            "unix_socket_directories": self.folder,
            "shared_preload_libraries": "pg_fabric" if preload else "",
            **(settings or {}),
        }

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop("immediate")
        reports = sanitizers.reports(self.log()) if self.log_file.exists() else ""
        shutil.rmtree(self.folder)
        assert not reports, reports

    def run(self, program: str | Path, *arguments: str | Path) -> str:
        """Run one of PostgreSQL's programs as the cluster's owner, and return its output."""
        result = subprocess.run(
            [pg_config("bindir", self.config) / program, *arguments],
            cwd=self.folder,
            env=self.environment | self.client_variables(),
            user=_OWNER.pw_uid if _OWNER else None,
            group=_OWNER.pw_gid if _OWNER else None,
            extra_groups=[] if _OWNER else None,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        return _check(result)

    def start(self) -> None:
        """Start with the current `settings`, after initdb unless `data_folder` is already there."""
        if not self.data_folder.exists():
            options = ("--no-sync", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8")
            self.run("initdb", *options, "-U", SUPERUSER, self.data_folder)
        (self.data_folder / "postgresql.conf").write_text(
            "".join(
                "{} = '{}'\n".format(name, str(value).replace("'", "''"))
                for name, value in self.settings.items()
            )
        )
        server = self.server or staged_server(self.config)
        try:
            self._pg_ctl("start", "-p", server, "-l", self.log_file)
        except CommandError as error:
            raise CommandError(f"{error}{self.log()}") from None

    def stop(self, mode: str = "fast") -> None:
        """Stop if running. The mode "immediate" is a crash."""
        if (self.data_folder / "postmaster.pid").exists():
            self._pg_ctl("stop", "-m", mode)

    def kill(self) -> None:
        """SIGKILL the postmaster. Returns once its children have noticed, and exited."""
        pid_file = self.data_folder / "postmaster.pid"
        postmaster = int(pid_file.read_text().split()[0])
        with self.connect() as connection:
            children = [row[0] for row in connection.execute("SELECT pid FROM pg_stat_activity")]
        os.kill(postmaster, signal.SIGKILL)
        left = [Path(f"/proc/{pid}/cwd") for pid in (postmaster, *children)]  # a zombie has none
        wait_for(lambda: not any(map(Path.exists, left)), "the server's processes to exit", 10)
        pid_file.unlink()
        (self.folder / ".s.PGSQL.5432.lock").unlink()

    def restart(self, settings: Mapping[str, object] | None = None, mode: str = "fast") -> None:
        self.stop(mode)
        self.settings.update(settings or {})
        self.start()

    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def client_variables(self, database: str = "postgres") -> dict[str, str]:
        return {
            "PGHOST": str(self.folder),
            "PGPORT": "5432",
            "PGUSER": SUPERUSER,
            "PGDATABASE": database,
        }

    def client_environment(self, database: str = "postgres") -> dict[str, str]:
        """Our environment, with psql and its like pointed at this cluster and no other."""
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name not in ("PGHOSTADDR", "PGSERVICE", "PGOPTIONS")
        }
        path = os.pathsep.join([str(pg_config("bindir")), os.environ["PATH"]])
        return inherited | self.client_variables(database) | {"PATH": path}

    def connect(self, database: str = "postgres", user: str = SUPERUSER) -> Connection:
        """A connection in autocommit mode."""
        return psycopg.connect(
            host=str(self.folder), port=5432, dbname=database, user=user, autocommit=True
        )

    def create_database(self, name: str, *, extension: bool = True) -> None:
        with self.connect() as connection:
            connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
        if extension:
            with self.connect(name) as connection:
                connection.execute("CREATE EXTENSION pg_fabric")

    def drop_database(self, name: str) -> None:
        # The extension's background workers stay connected.
        with self.connect() as connection:
            connection.execute(
                sql.SQL("DROP DATABASE {} WITH (FORCE)").format(sql.Identifier(name))
            )

    def _pg_ctl(self, *arguments: str | Path) -> None:
        self.run("pg_ctl", "-D", self.data_folder, *arguments)


def scalar(connection: Connection, query: str, *parameters: object) -> Any:
    """The first column of a query's only row."""
    [row] = connection.execute(query.encode(connection.info.encoding), parameters or None)
    return row[0]


def rows(connection: Connection, query: str, *parameters: object) -> list[dict[str, Any]]:
    """A query's rows, by column name."""
    cursor = connection.cursor(row_factory=dict_row)
    return cursor.execute(query.encode(connection.info.encoding), parameters or None).fetchall()
