"""One scratch database on PostgreSQL."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import psycopg
from psycopg import errors, pq, sql

from queues.engine.proof.replay.database import Database, Failed
from queues.engine.proof.replay.protocol import MISSING_EXTENSION, Failure, Hazard, Item
from queues.engine.proof.replay.rows.tables import Column, ForeignKey, Rule, Table, Value

_CATALOG = Path(__file__).with_name("catalog.sql").read_bytes()
_TABLE = Path(__file__).with_name("table.sql").read_bytes()
_LOCKS = Path(__file__).with_name("locks.sql").read_bytes()
_HAZARDS = "DELETE FROM information_schema.factoryops_hazards RETURNING *"
_FILES = """
    SELECT oid::regclass::text, relfilenode FROM pg_class
    WHERE relkind = 'r' AND oid IN (SELECT id FROM information_schema.factoryops_tables)
"""
_SETTINGS = "SELECT name, setting FROM pg_settings WHERE source IN ('session', 'database')"
_PREREQUISITES = """
    SELECT format('CREATE SCHEMA %I', nspname) FROM pg_namespace WHERE oid >= 16384
    UNION ALL SELECT format('CREATE ROLE %I', rolname) FROM pg_roles WHERE oid >= 16384
    UNION ALL SELECT format('CREATE EXTENSION %I SCHEMA %s CASCADE', extname,
        extnamespace::regnamespace) FROM pg_extension WHERE oid >= 16384
    UNION ALL SELECT pg_get_functiondef(oid) FROM pg_proc WHERE oid >= 16384 AND prokind = 'f'
        AND pronamespace <> 'information_schema'::regnamespace
        AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = pg_proc.oid AND deptype = 'e')
"""
_MISSING = (
    *(errors.UndefinedTable, errors.UndefinedColumn, errors.UndefinedFunction),
    *(errors.UndefinedObject, errors.InvalidSchemaName),
)
_QUOTED_OR_END = re.compile(
    r"""--[^\n]*|/\*.*?\*/|\b[eE]'(?>\\.|[^'\\])*+'|'[^']*'|"[^"]*"|(\$\w*\$).*?\1"""
    r"""|\bBEGIN\s+ATOMIC\b.*?;\s*END\b|[;()]""",
    re.DOTALL | re.IGNORECASE,
)
_COMMENTS = re.compile(r"--[^\n]*|/\*.*?\*/", re.DOTALL)
# No event trigger fires for these.
_REWRITES_UNSEEN = re.compile(r"\b(VACUUM|CLUSTER)\b", re.IGNORECASE)
_WORKED = (pq.ExecStatus.COMMAND_OK, pq.ExecStatus.TUPLES_OK, pq.ExecStatus.EMPTY_QUERY)


def by_files(connection: psycopg.Connection[Any]) -> str:
    """How to copy a database. Version 14 knows no other way, and later ones would log each page."""
    return "STRATEGY FILE_COPY" * (connection.info.server_version >= 150_000)


class Cluster(Protocol):
    def connect(self, name: str) -> psycopg.Connection[Any]: ...

    def roles(self) -> set[str]: ...

    def replace(self, name: str, copy: str, roles: set[str]) -> None:
        """Put that copy in a database's place, and keep only those roles."""


class Postgres(Database):
    sees_all = True
    # A query is parsed whole before its first statement runs, and fails.
    parse_only_prefix = "SELECT 1/0;\n"

    def __init__(self, cluster: Cluster, name: str) -> None:
        self._cluster, self._name = cluster, name
        self._connection = cluster.connect(name)
        self._watched: list[tuple[Item, str | None]] = []
        # None while locks are not watched.
        self._hazards: list[Hazard] | None = None
        self._saved: tuple[set[str], list[tuple[str, str]]] | None = None

    def close(self) -> None:
        self._connection.close()

    def execute(self, script: str, statement: str) -> None:
        if "\0" in statement:
            error_text = "it holds a NUL character. Save it as UTF-8"
            raise Failed(Failure(script, "", error_text, is_syntax=True))
        if self._hazards is None or not _REWRITES_UNSEEN.search(statement):
            return self._send(script, statement)
        before = dict(self._query(_FILES))
        self._send(script, statement)
        moved = (name for name, file in self._query(_FILES) if before.get(name, file) != file)
        self._hazards += [Hazard("rewrite", name, "", statement) for name in moved]
        return None

    def _send(self, script: str, query: str) -> None:
        """Through libpq itself, whose results show which statement of the query has failed."""
        connection, worked = self._connection.pgconn, 0
        try:
            connection.send_query(query.encode())
            while (result := connection.get_result()) and result.status in _WORKED:
                worked += 1
            if result is None:
                return
            error = errors.error_from_result(result)
            if result.status != pq.ExecStatus.FATAL_ERROR:
                error = psycopg.Error("COPY from or to the client cannot be run. Use INSERT")
                self._connection.close()
                self._connection = self._cluster.connect(self._name)
            while self._connection.pgconn.get_result():
                pass
        except psycopg.Error as broken:
            error = broken
        text = error.diag.message_primary or str(error)
        singles = [each for each in self.split(query) if _COMMENTS.sub("", each).strip("; \t\r\n")]
        is_syntax = isinstance(error, errors.SyntaxError)
        failure = Failure(
            *(script, query if is_syntax or worked >= len(singles) else singles[worked], text),
            is_syntax=is_syntax,
            is_missing_object=isinstance(error, _MISSING),
            is_missing_feature=isinstance(error, errors.UndefinedFile | errors.FeatureNotSupported)
            and bool(MISSING_EXTENSION.search(text)),
        )
        raise Failed(failure)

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

    def table(self, name: str) -> Table | None:
        for quoted, columns, rules, keys in self._query(_TABLE, name):
            return Table(
                *(name, quoted, [Column(*column) for column in columns]),
                *([Rule(*rule) for rule in rules], [ForeignKey(*key) for key in keys]),
            )
        return None

    def insert(self, table: Table, row: Mapping[str, Value]) -> None:
        given = sql.SQL("({}) OVERRIDING SYSTEM VALUE VALUES ({})").format(
            sql.SQL(", ").join(map(sql.Identifier, row)),
            sql.SQL(", ").join(map(sql.Literal, row.values())),
        )
        values = given.as_string(self._connection) if row else "DEFAULT VALUES"
        self._send(table.name, f"INSERT INTO {table.quoted} {values}")

    def read(self, table: Table, columns: Sequence[Column]) -> list[tuple[Value, ...]]:
        quoted = (sql.Identifier(column.name).as_string(self._connection) for column in columns)
        return self._query(f"SELECT {', '.join(f'{n}::text' for n in quoted)} FROM {table.quoted}")

    def save(self) -> None:
        # Another session, such as an extension's worker, prevents it.
        with suppress(Failed):
            how = by_files(self._connection)
            self._query(f"CREATE DATABASE {self._name}_saved TEMPLATE {self._name} {how}")
            self._saved = (self._cluster.roles(), self._query(_SETTINGS))

    def restore(self) -> bool:
        if self._saved is None:
            self._connection.rollback()
            self._query(f"CREATE DATABASE {self._name}_saved")
        roles, settings = self._saved or (set(), [])
        self.close()
        self._cluster.replace(self._name, f"{self._name}_saved", roles)
        self._connection, self._hazards = self._cluster.connect(self._name), None
        for name, value in settings:
            self._query("SELECT set_config(%s, %s, false)", name, value)
        return self._saved is not None

    def watch_locks(self) -> None:
        self._query(_LOCKS)
        self._hazards = []

    def hazards(self) -> list[Hazard]:
        if self._hazards is None:
            return []
        self.reset_session()
        found, self._hazards = self._hazards, []
        return [*(Hazard(*row) for row in self._query(_HAZARDS)), *found]

    def reset_session(self) -> None:
        self._query("RESET ROLE; RESET search_path")

    def _identified(self) -> list[tuple[Item, str | None]]:
        # A migration may have changed the search path, and with it how names are printed.
        self.reset_session()
        return [(Item(*row[:4]), row[4]) for row in self._query(_CATALOG)]

    def _query(self, query: str | bytes, *parameters: str) -> list[Any]:
        """One of our own, which can still fail on what a migration has done."""
        try:
            cursor = self._connection.execute(query, parameters or None)
            return cursor.fetchall() if cursor.description is not None else []
        except psycopg.Error as error:
            raise Failed(Failure("Reading the database", "", str(error))) from None
