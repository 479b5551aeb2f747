"""A MariaDB that lives for one trial. With no ids for things, it is watched at each statement."""

import os
import re
import secrets
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import pymysql
from pymysql.constants import CLIENT, ER

from queues.engine.proof.replay.cluster import make_home, outage_in
from queues.engine.proof.replay.database import Database, Failed, Server, free_port
from queues.engine.proof.replay.protocol import Failure, Item, Script

_CATALOG = Path(__file__).with_name("mariadb.sql").read_text()
_SETTINGS = (
    *("--innodb-buffer-pool-size=16M", "--innodb-log-file-size=4M", "--innodb-doublewrite=0"),
    *("--innodb-flush-log-at-trx-commit=0", "--innodb-use-native-aio=0", "--debug-no-sync"),
    "--character-set-server=utf8mb4",
)
# drizzle-kit writes both, which MySQL allows and MariaDB does not.
_SERIAL_TWICE = re.compile(r"\b(serial)\s+AUTO_INCREMENT\b", re.IGNORECASE)
_QUOTED_OR_END = re.compile(
    r"""(?:--\s|#)[^\n]*|/\*.*?\*/|'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|`[^`]*`|;""", re.DOTALL
)
_COMPOUND = re.compile(r"\b(TRIGGER|PROCEDURE|FUNCTION|EVENT)\b.*\bBEGIN\b", re.I | re.S)
_RENAMES = re.compile(r"\b(RENAME|CHANGE)\b", re.IGNORECASE)
_RESHAPES = re.compile(r"\b(RENAME|CHANGE|DROP|REPLACE)\b", re.IGNORECASE)
# MariaDB says these of much that MySQL accepts.
_FOREIGN = (ER.PARSE_ERROR, ER.UNKNOWN_COLLATION, ER.UNKNOWN_SYSTEM_VARIABLE, 4161)
_MISSING = (ER.NO_SUCH_TABLE, ER.BAD_FIELD_ERROR, ER.BAD_DB_ERROR, ER.SP_DOES_NOT_EXIST)


@contextmanager
def running_mariadb(*, prefix: Path, folder: Path, is_open: bool = False) -> Iterator[Server]:
    env = {"LC_ALL": "C", "PATH": f"{prefix}/bin:{os.defpath}", "TMPDIR": str(folder)}
    launch = make_home(folder, env)
    common, port = ["--no-defaults", f"--datadir={folder}/data", *_SETTINGS], free_port() * is_open
    install = [f"{prefix}/bin/mariadb-install-db", *common, f"--basedir={prefix}", "--skip-test-db"]
    install += ["--auth-root-authentication-method=normal", "--skip-name-resolve"]
    server = next(filter(Path.exists, (prefix / "sbin/mariadbd", prefix / "bin/mariadbd")))
    reach = ["--bind-address=127.0.0.1", f"--port={port}"] if port else ["--skip-networking"]
    # Set before the port opens, where root would have none.
    password = secrets.token_hex(16)
    accounts = "DELETE FROM mysql.global_priv WHERE user = 'root' AND host <> 'localhost';\n"
    accounts += f"FLUSH PRIVILEGES;\nALTER USER root@localhost IDENTIFIED BY '{password}';\n"
    (folder / "init.sql").write_text(accounts)
    with (folder / "log").open("w") as log:
        if subprocess.call(install, stdout=log, **launch):
            raise outage_in(folder)
        own = [f"--socket={folder}/socket", f"--init-file={folder}/init.sql"]
        with subprocess.Popen(
            [str(server), *common, *reach, *own], stdout=log, **launch
        ) as process:
            try:
                yield _Server(folder, port, password, process)
            finally:
                process.kill()


class _Server(Server):
    def __init__(self, folder: Path, port: int, password: str, process: Any) -> None:
        self._folder, self._password = folder, password
        self._url = f"mysql://root:{password}@127.0.0.1:{port}/scratch"
        while process.poll() is None:
            with suppress(pymysql.OperationalError), closing(self._connect()) as connection:
                self.description = f"MariaDB {connection.get_server_info().split('-MariaDB')[0]}"
                self.description = self.description.replace("5.5.5-", "")
                return
            time.sleep(0.02)
        raise outage_in(folder)

    @contextmanager
    def database(self) -> Iterator[Database]:
        with closing(self._connect()) as connection, connection.cursor() as cursor:
            cursor.execute(
                "SELECT user, host, JSON_VALUE(priv, '$.is_role') FROM mysql.global_priv"
            )
            for user, host, is_role in cursor.fetchall():
                if is_role:
                    cursor.execute("DROP ROLE %s", [user])
                elif user not in ("root", "mariadb.sys"):
                    cursor.execute("DROP USER %s@%s", [user, host])
            cursor.execute("SHOW DATABASES")
            for (name,) in cursor.fetchall():
                if name not in ("mysql", "sys", "information_schema", "performance_schema"):
                    cursor.execute(f"DROP DATABASE `{name.replace('`', '``')}`")
            cursor.execute("CREATE DATABASE scratch")
            connection.select_db("scratch")
            database = _MariaDb(cursor)
            database.url = self._url
            yield database

    def _connect(self) -> Any:
        return pymysql.connect(
            unix_socket=str(self._folder / "socket"),
            user="root",
            password=self._password,
            autocommit=True,
            client_flag=CLIENT.MULTI_STATEMENTS,
        )


class _MariaDb(Database):
    def __init__(self, cursor: Any) -> None:
        self._cursor = cursor
        self._watched: set[Item] = set()
        self._dropped: list[Item] = []

    def execute(self, script: str, statement: str) -> None:
        for single in self.split(statement):
            before = self._things() if self._watched and _RESHAPES.search(single) else None
            self._run(script, single)
            if before is not None:
                self._follow(before, self._things(), is_rename=bool(_RENAMES.search(single)))

    def run_as_it_can(self, script: Script) -> None:
        """Each change to the schema commits, so there is no second try."""
        self.run(script)

    def split(self, sql: str) -> Iterator[str]:
        start = 0
        for token in () if _COMPOUND.search(sql) else _QUOTED_OR_END.finditer(sql):
            if token[0] == ";":
                yield sql[start : token.end()]
                start = token.end()
        if sql[start:].strip():
            yield sql[start:]

    def catalog(self) -> list[Item]:
        self._cursor.execute(_CATALOG)
        return [Item(*map(str, row)) for row in self._cursor.fetchall()]

    def watch(self) -> None:
        self._watched = self._things()

    def lost(self) -> list[Item]:
        present = self._things()
        gone = [*self._dropped, *(self._watched - present)]
        return sorted({item for item in gone if item.holds_data or item not in present})

    def _run(self, script: str, statement: str) -> None:
        try:
            self._cursor.execute(_SERIAL_TWICE.sub(r"\1", statement))
            while self._cursor.nextset():
                pass
        except pymysql.MySQLError as error:
            code, text = error.args[0], str(error.args[-1])
            if code != ER.EMPTY_QUERY:
                kinds = {"is_syntax": code in _FOREIGN, "is_missing_object": code in _MISSING}
                raise Failed(Failure(script, statement, text, **kinds)) from None

    def _things(self) -> set[Item]:
        return {Item(*item.key) for item in self.catalog() if not item.is_property}

    def _follow(self, before: set[Item], after: set[Item], *, is_rename: bool) -> None:
        gone, new = (before - after) & self._watched, after - before
        self._watched -= gone
        for kind in {item.kind for item in gone}:
            went, came = ([item for item in items if item.kind == kind] for items in (gone, new))
            if is_rename and len(came) >= len(went):
                self._watched.update(came)
            else:
                self._dropped += went
