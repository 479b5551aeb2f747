"""A PostgreSQL cluster that lives for one trial, and that nobody else can reach."""

import secrets
import signal
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql

from queues.engine.proof.replay.cluster import Home
from queues.engine.proof.replay.database import Database, Server, free_port
from queues.engine.proof.replay.postgres import Postgres, by_files

_SETTINGS = {
    "listen_addresses": "",
    "fsync": "off",
    "full_page_writes": "off",
    "wal_init_zero": "off",
    "autovacuum": "off",
    "jit": "off",
    "shared_buffers": "32MB",
    "max_connections": "20",
    "max_locks_per_transaction": "4096",
    "dynamic_shared_memory_type": "mmap",
}


@contextmanager
def running_postgres(home: Home, *, is_open: bool) -> Iterator[Server]:
    """Its socket trusts the user `postgres`. A port asks for a password."""
    port = free_port() if is_open else 0
    reach = {"listen_addresses": "127.0.0.1", "port": port, "max_connections": 100} if port else {}
    settings = [f"--{name}={value}" for name, value in {**_SETTINGS, **reach}.items()]
    command = [str(home.bin / "postgres"), "-D", "data", "-k", str(home.folder), *settings]
    with home.start(command) as process:
        try:
            while not _is_ready(home.folder):
                if process.poll() is not None:
                    raise home.outage()
                time.sleep(0.01)
            with closing(_Cluster(home.folder, port)) as cluster:
                yield cluster
        finally:
            process.send_signal(signal.SIGQUIT)


def _is_ready(folder: Path) -> bool:
    with suppress(OSError):
        return (folder / "data" / "postmaster.pid").read_text().split()[-1:] == ["ready"]
    return False


class _Cluster(Server):
    def __init__(self, folder: Path, port: int) -> None:
        self._folder, self._port = folder, port or 5432
        self._admin, password = self.connect("postgres"), secrets.token_hex(16)
        self._address = f"postgresql://postgres:{password}@127.0.0.1:{port}"
        if port:
            self._admin.execute(sql.SQL("ALTER ROLE postgres PASSWORD {}").format(password))
        self.description = f"PostgreSQL {self._admin.info.server_version // 10_000}"
        self._count = 0
        self._open: set[str] = set()

    @contextmanager
    def database(self) -> Iterator[Database]:
        # Roles belong to the cluster, so this database would find those of the last.
        if not self._open and (roles := self.roles()):
            used = "SELECT datname FROM pg_database WHERE oid >= 16384"
            for (old,) in self._admin.execute(used).fetchall():
                self._run("DROP DATABASE {} WITH (FORCE)", old)
            self._drop(roles)
        self._count += 1
        name = f"scratch_{self._count}"
        self._run(f"CREATE DATABASE {{}} {by_files(self._admin)}", name)
        database = Postgres(self, name)
        database.url = f"{self._address}/{name}"
        database.login = {"name": name, "user": "postgres", "host": str(self._folder)}
        self._open.add(name)
        try:
            yield database
        finally:
            self._open.remove(name)
            database.close()

    def close(self) -> None:
        self._admin.close()

    def connect(self, name: str) -> psycopg.Connection[Any]:
        return psycopg.connect(
            host=str(self._folder),
            port=self._port,
            user="postgres",
            dbname=name,
            autocommit=True,
            prepare_threshold=None,
            client_encoding="utf8",
        )

    def roles(self) -> set[str]:
        found = self._admin.execute("SELECT rolname FROM pg_roles WHERE oid >= 16384")
        return {role for (role,) in found}

    def replace(self, name: str, copy: str, roles: set[str]) -> None:
        # The server would itself wait for these, but in steps of a tenth of a second.
        sessions = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s"
        while self._admin.execute(sessions, [name]).fetchall():
            time.sleep(0.002)
        # Dropping is slow, and needed only where new roles may own something in it.
        if new_roles := self.roles() - roles:
            self._run("DROP DATABASE {} WITH (FORCE)", name)
        else:
            self._run("ALTER DATABASE {} RENAME TO {}", name, f"{name}_used")
        self._run("ALTER DATABASE {} RENAME TO {}", copy, name)
        self._drop(new_roles)

    def _drop(self, roles: set[str]) -> None:
        for role in roles:
            self._run("DROP OWNED BY {0}; DROP ROLE {0}", role)

    def _run(self, statement: str, *names: str) -> None:
        self._admin.execute(sql.SQL(statement).format(*map(sql.Identifier, names)))
