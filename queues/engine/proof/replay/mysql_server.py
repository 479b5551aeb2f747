"""A MySQL or MariaDB that lives for one trial, and that nobody else can reach."""

import secrets
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import pymysql
from pymysql.constants import CLIENT

from queues.engine.proof.replay.cluster import MARIADB_SETTINGS, MYSQL_SETTINGS, Home
from queues.engine.proof.replay.database import Database, Server, free_port
from queues.engine.proof.replay.mysql import MySql

_SYSTEM_DATABASES = ("mysql", "sys", "information_schema", "performance_schema")


@contextmanager
def running_mysql(home: Home, *, is_open: bool) -> Iterator[Server]:
    folder, port, password = home.folder, free_port() * is_open, secrets.token_hex(16)
    # Set before the port opens, where root would have none.
    accounts = f"ALTER USER root@localhost IDENTIFIED BY '{password}';\n"
    if home.programs.product == "mariadb":
        places = (home.bin.parent / name / "mariadbd" for name in ("sbin", "bin"))
        server, settings = next(filter(Path.exists, places)), [*MARIADB_SETTINGS]
        others = "DELETE FROM mysql.global_priv WHERE user = 'root' AND host <> 'localhost';\n"
        accounts = f"{others}FLUSH PRIVILEGES;\n{accounts}"
    else:
        server, settings = home.bin / "mysqld", [*MYSQL_SETTINGS, "--mysqlx=0"]
    (folder / "init.sql").write_text(accounts)
    settings += ["--bind-address=127.0.0.1", f"--port={port}"] if port else ["--skip-networking"]
    settings += [f"--socket={folder}/socket", f"--init-file={folder}/init.sql"]
    command = [str(server), "--no-defaults", f"--datadir={folder}/data", *settings]
    with home.start(command) as process:
        try:
            yield _Server(home, port, password, process)
        finally:
            process.kill()


class _Server(Server):
    def __init__(
        self, home: Home, port: int, password: str, process: subprocess.Popen[bytes]
    ) -> None:
        self._socket, self._port, self._password = str(home.folder / "socket"), port, password
        self._open: list[str] = []
        product = "MariaDB" if home.programs.product == "mariadb" else "MySQL"
        while process.poll() is None:
            time.sleep(0.02)
            if not Path(self._socket).exists():
                continue
            with suppress(pymysql.OperationalError), closing(self._connect()) as connection:
                version = connection.get_server_info().removeprefix("5.5.5-").split("-")[0]
                self.description = f"{product} {version}"
                return
        raise home.outage()

    @contextmanager
    def database(self) -> Iterator[Database]:
        name = f"scratch_{len(self._open)}" if self._open else "scratch"
        with closing(self._connect()) as connection, connection.cursor() as cursor:
            database = MySql(cursor, lambda: self._empty(cursor, name))
            database.is_mariadb = self.description.startswith("MariaDB")
            database.url = f"mysql://root:{self._password}@127.0.0.1:{self._port}/{name}"
            database.login = {"name": name, "user": "root", "host": self._socket}
            database.login["password"] = self._password
            self._open.append(name)
            self._empty(cursor, name)
            try:
                yield database
            finally:
                self._open.remove(name)

    def _empty(self, cursor: Any, name: str) -> None:
        """Accounts and further databases belong to the server, and go too."""
        cursor.execute("SELECT user, host FROM mysql.user")
        for user, host in cursor.fetchall():
            if not host:
                cursor.execute("DROP ROLE %s", [user])
            elif user != "root" and not user.startswith(("mariadb.", "mysql.")):
                cursor.execute("DROP USER %s@%s", [user, host])
        cursor.execute("SHOW DATABASES")
        for (old,) in cursor.fetchall():
            if old == name or old not in (*_SYSTEM_DATABASES, *self._open):
                cursor.execute(f"DROP DATABASE `{old.replace('`', '``')}`")
        cursor.execute(f"CREATE DATABASE {name}")
        cursor.execute(f"USE {name}")

    def _connect(self) -> Any:
        return pymysql.connect(
            unix_socket=self._socket,
            user="root",
            password=self._password,
            autocommit=True,
            client_flag=CLIENT.MULTI_STATEMENTS,
        )
