"""A PostgreSQL cluster that lives for one trial."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psycopg
from psycopg import errors, sql

from queues.engine.proof.replay.cluster import started_postgres
from queues.engine.proof.replay.database import Database, Failed, Server, free_port
from queues.engine.proof.replay.protocol import Failure, Item

_CATALOG = Path(__file__).with_name("catalog.sql").read_bytes()
_PREREQUISITES = """
    SELECT format('CREATE SCHEMA %I', nspname) FROM pg_namespace WHERE oid >= 16384
    UNION ALL SELECT format('CREATE ROLE %I', rolname) FROM pg_roles WHERE oid >= 16384
    UNION ALL SELECT format('CREATE EXTENSION %I SCHEMA %s CASCADE', extname,
        extnamespace::regnamespace) FROM pg_extension WHERE oid >= 16384
    UNION ALL SELECT pg_get_functiondef(oid) FROM pg_proc WHERE oid >= 16384 AND prokind = 'f'
        AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = pg_proc.oid AND deptype = 'e')
"""
_MISSING = (
    *(errors.UndefinedTable, errors.UndefinedColumn, errors.UndefinedFunction),
    *(errors.UndefinedObject, errors.InvalidSchemaName),
)
_QUOTED_OR_END = re.compile(
    r"""--[^\n]*|/\*.*?\*/|\b[eE]'(?:\\.|[^'\\])*+'|'[^']*'|"[^"]*"|(\$\w*\$).*?\1"""
    r"""|\bBEGIN\s+ATOMIC\b.*?;\s*END\b|[;()]""",
    re.DOTALL | re.IGNORECASE,
)


@contextmanager
def running_postgres(*, binaries: Path, folder: Path, is_open: bool = False) -> Iterator[Server]:
    port = free_port() if is_open else 0
    with started_postgres(binaries, folder, port):
        yield _Cluster(folder, port)


class _Cluster(Server):
    def __init__(self, folder: Path, port: int) -> None:
        self._folder, self._port = folder, port or 5432
        self._admin, password = self._connect("postgres"), secrets.token_hex(16)
        self._address = f"postgresql://postgres:{password}@127.0.0.1:{port}"
        if port:
            self._admin.execute(sql.SQL("ALTER ROLE postgres PASSWORD {}").format(password))
        self.description = f"PostgreSQL {self._admin.info.server_version // 10_000}"
        self._count = 0

    @contextmanager
    def database(self) -> Iterator[Database]:
        self._count += 1
        name = sql.Identifier(f"scratch_{self._count}")
        self._admin.execute(sql.SQL("CREATE DATABASE {}").format(name))
        try:
            with self._connect(f"scratch_{self._count}") as connection:
                database = _Postgres(connection)
                database.url = f"{self._address}/scratch_{self._count}"
                yield database
        finally:
            # Roles belong to the cluster, so the next database would find them.
            if roles := self._admin.execute(
                "SELECT rolname FROM pg_roles WHERE oid >= 16384"
            ).fetchall():
                self._admin.execute(sql.SQL("DROP DATABASE {} WITH (FORCE)").format(name))
            for (role,) in roles:
                self._admin.execute(
                    sql.SQL("DROP OWNED BY {0}; DROP ROLE {0}").format(sql.Identifier(role))
                )

    def _connect(self, database: str) -> psycopg.Connection[Any]:
        return psycopg.connect(
            host=str(self._folder),
            port=self._port,
            user="postgres",
            dbname=database,
            autocommit=True,
            prepare_threshold=None,
            client_encoding="utf8",
        )


class _Postgres(Database):
    sees_all = True
    # A query is parsed whole before its first statement runs, and fails.
    parse_only_prefix = "SELECT 1/0;\n"

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection
        self._watched: list[tuple[Item, str | None]] = []

    def execute(self, script: str, statement: str) -> None:
        if "\0" in statement:
            error_text = "it holds a NUL character. Save it as UTF-8"
            raise Failed(Failure(script, "", error_text, is_syntax=True))
        try:
            self._connection.execute(statement.encode())
        except psycopg.Error as error:
            text = error.diag.message_primary or str(error)
            failure = Failure(
                *(script, statement, text),
                is_syntax=isinstance(error, errors.SyntaxError),
                is_missing_object=isinstance(error, _MISSING),
                is_missing_feature=isinstance(
                    error, errors.UndefinedFile | errors.FeatureNotSupported
                )
                and ("is not available" in text or "extension control file" in text),
            )
            raise Failed(failure) from None

    def split(self, sql: str) -> Iterator[str]:
        """Statements that are sent together share a transaction."""
        start = depth = 0
        for token in _QUOTED_OR_END.finditer(sql):
            # A rule's actions stand in brackets, with semicolons between them.
            depth += (token[0] == "(") - (token[0] == ")")
            if token[0] == ";" and depth <= 0:
                yield sql[start : token.end()]
                start = token.end()
        yield sql[start:]

    def catalog(self) -> list[Item]:
        return [item for item, _identity in self._identified()]

    def watch(self) -> None:
        self._watched = self._identified()

    def lost(self) -> list[Item]:
        present = self._identified()
        identities = {(item.kind, identity) for item, identity in present}
        remade = {item.key for item, _identity in present if not item.holds_data}
        return [
            item
            for item, identity in self._watched
            if identity and (item.kind, identity) not in identities and item.key not in remade
        ]

    def prerequisites(self) -> list[str]:
        with suppress(psycopg.Error):
            return [statement for (statement,) in self._connection.execute(_PREREQUISITES)]
        return []

    def _identified(self) -> list[tuple[Item, str | None]]:
        # A migration may have changed the search path, and with it how names are printed.
        self._connection.execute("RESET ROLE; RESET search_path")
        return [(Item(*row[:4]), row[4]) for row in self._connection.execute(_CATALOG)]
