"""SQLite in memory. It has no ids for tables or columns, so renames are followed as they happen."""

import re
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

from queues.engine.proof.replay.database import Database, Failed, Server
from queues.engine.proof.replay.protocol import Failure, Item
from queues.engine.proof.replay.rows.tables import Column, Table, Value
from queues.engine.proof.replay.sqlite_tables import bracketed, clause, describe_table, quoted

_NAMED_CHECK = re.compile(r"""CONSTRAINT\s+["`\[]?(\w+)["`\]]?\s+CHECK\s*(?=\()""", re.IGNORECASE)
_COPIES_ROWS = re.compile(r"\b(INSERT|REPLACE)\b|\bUPDATE\b.*\bSET\b|\bAS\s+SELECT\b", re.I | re.S)
_SELECTS_ALL = re.compile(r"\bSELECT\s+\*\s+FROM\W+(\w+)", re.IGNORECASE)
_SYNTAX_ERROR = re.compile("syntax error|unrecognized token|incomplete input|null character")


class SqliteServer(Server):
    description = f"SQLite {sqlite3.sqlite_version}"

    def __init__(self, *, is_open: bool = False) -> None:
        self._is_open = is_open

    @contextmanager
    def database(self) -> Iterator[Database]:
        with tempfile.TemporaryDirectory() as folder:
            file = f"{folder}/scratch.db" if self._is_open else ":memory:"
            with closing(sqlite3.connect(file, isolation_level=None)) as connection:
                database = _Sqlite(connection)
                database.url, database.login = f"file:{file}", {"name": file}
                yield database


class _Sqlite(Database):
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._saved: sqlite3.Connection | None = None
        self._watched: list[Item] = []
        # From a table's or column's present name to the one that it had at `watch`.
        self._tables: dict[str, str] = {}
        self._columns: dict[tuple[str, str], str] = {}
        # Columns, by their names at `watch`: those copied elsewhere, and those dropped uncopied.
        self._copied: set[tuple[str, str]] = set()
        self._emptied: set[tuple[str, str]] = set()

    def execute(self, script: str, statement: str) -> None:
        for single in _split(statement):
            reshapes = self._watched and re.search("rename|drop", single, re.IGNORECASE)
            shape = self._shape() if reshapes else {}
            copies = self._watched and _COPIES_ROWS.search(single)
            self._connection.set_authorizer(self._note_read if copies else None)
            try:
                self._connection.execute(single).fetchall()
            except (sqlite3.Error, ValueError) as error:
                text = str(error)
                failure = Failure(
                    *(script, single, text),
                    is_syntax=bool(_SYNTAX_ERROR.search(text)),
                    is_missing_object="no such " in text,
                    is_missing_feature="no such module" in text,
                )
                raise Failed(failure) from None
            finally:
                self._connection.set_authorizer(None)
            # SQLite can copy a whole table without asking about its columns.
            for table in _SELECTS_ALL.findall(single) if copies else ():
                self._copied |= {self._origin(table, name) for name in self._shape()[table]}
            if shape:
                self._follow(shape, self._shape())

    def split(self, sql: str) -> Iterator[str]:
        return _split(sql)

    def catalog(self) -> list[Item]:
        return list(self._items(as_watched=False))

    def watch(self) -> None:
        self._watched = [item for item in self.catalog() if not item.is_property]
        self._tables = {name: name for name in self._shape()}

    def lost(self) -> list[Item]:
        present = {item.key for flag in (True, False) for item in self._items(as_watched=flag)}
        # A column whose name is back has still lost its rows, unless they were copied.
        present -= {("column", *column) for column in self._emptied}
        return [item for item in self._watched if item.key not in present]

    def table(self, name: str) -> Table | None:
        return describe_table(self._rows, name)

    def insert(self, table: Table, row: Mapping[str, Value]) -> None:
        values = f"({', '.join(map(quoted, row))}) VALUES ({', '.join('?' * len(row))})"
        self._rows(
            f"INSERT INTO {table.quoted} {values if row else 'DEFAULT VALUES'}", *row.values()
        )

    def read(self, table: Table, columns: Sequence[Column]) -> list[tuple[Value, ...]]:
        listed = ", ".join(quoted(column.name) for column in columns)
        rows = self._rows(f"SELECT {listed} FROM {table.quoted}")
        return [tuple(v if isinstance(v, bytes | None) else str(v) for v in row) for row in rows]

    def save(self) -> None:
        self._saved = sqlite3.connect(":memory:")
        self._connection.backup(self._saved)

    def restore(self) -> bool:
        self._watched = []
        self._connection.rollback()
        self._rows("PRAGMA foreign_keys = OFF")
        with closing(self._saved or sqlite3.connect(":memory:")) as source:
            source.backup(self._connection)
        return self._saved is not None

    def _origin(self, table: str, column: str) -> tuple[str, str]:
        table = self._tables.get(table, table)
        return table, self._columns.get((table, column), column)

    def _note_read(self, action: int, table: str | None, column: str | None, *_rest: object) -> int:
        if action == sqlite3.SQLITE_READ and table and column:
            self._copied.add(self._origin(table, column))
        return sqlite3.SQLITE_OK

    def _follow(self, before: dict[str, list[str]], after: dict[str, list[str]]) -> None:
        """One statement has run: it renamed a table, renamed a column, or dropped something."""
        gone, come = before.keys() - after.keys(), after.keys() - before.keys()
        if gone and come:
            old, new = gone.pop(), come.pop()
            # A rebuild's new table takes on the identity of the one whose name it gets.
            self._tables[new] = self._tables.pop(old, "") or self._tables.get(new, new)
            return
        for table, columns in before.items():
            left = after.get(table, [])
            for position, old in enumerate(columns):
                origin = self._origin(table, old)
                if old not in left and len(left) == len(columns):
                    self._columns.pop((origin[0], old), None)
                    self._columns[origin[0], left[position]] = origin[1]
                elif old not in left and origin not in self._copied:
                    self._emptied.add(origin)

    def _shape(self) -> dict[str, list[str]]:
        shape = defaultdict(list)
        for table, column in self._rows(
            "SELECT t.name, c.name FROM sqlite_master t, pragma_table_xinfo(t.name) c "
            "WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite!_%' ESCAPE '!' AND NOT c.hidden "
            "ORDER BY c.cid"
        ):
            shape[table].append(column)
        return shape

    def _items(self, *, as_watched: bool) -> Iterator[Item]:
        def table_name(name: str) -> str:
            return self._tables.get(name, name) if as_watched else name

        def column_names(table: str, names: list[str]) -> str:
            renames = self._columns if as_watched else {}
            return ", ".join(renames.get((table_name(table), n), n or "expression") for n in names)

        for kind, name, table, sql in self._rows(
            "SELECT type, name, tbl_name, sql FROM sqlite_master "
            "WHERE name NOT LIKE 'sqlite!_%' ESCAPE '!'"
        ):
            owner = table_name(table)
            if kind in ("table", "view"):
                yield Item(kind, "", owner, clause(sql, "as") if kind == "view" else "")
            if kind == "trigger":
                yield Item(kind, owner, name)
            if kind != "table":
                continue
            primary_key = []
            for column, declared, required, default, is_key in self._rows(
                'SELECT name, type, "notnull", dflt_value, pk FROM pragma_table_xinfo(?)', name
            ):
                shown = column_names(name, [column])
                yield Item("column", owner, shown)
                yield Item("type", owner, shown, declared.lower())
                yield Item("nullability", owner, shown, "not null" if required else "nullable")
                yield Item("default", owner, shown, default or "none")
                primary_key += [shown] if is_key else []
            if primary_key:
                yield Item("constraint", owner, f"primary key ({', '.join(sorted(primary_key))})")
            for check in _NAMED_CHECK.finditer(sql):
                yield Item("constraint", owner, f"check {check[1]}", bracketed(sql[check.end() :]))
            for index, unique, origin, made_by in self._rows(
                'SELECT name, "unique", origin, sql FROM pragma_index_list(?) '
                "LEFT JOIN sqlite_master USING (name)",
                name,
            ):
                parts = self._rows("SELECT name FROM pragma_index_info(?) ORDER BY seqno", index)
                columns = column_names(name, [part for (part,) in parts])
                if origin == "c":
                    covered = f"{'unique ' * unique}({columns}) {clause(made_by, 'where')}"
                    yield Item("index", owner, index, covered.strip())
                elif origin == "u":
                    yield Item("constraint", owner, f"unique ({columns})")
            for other, columns, actions in self._rows(
                'SELECT "table", group_concat("from", char(0x1f)), '
                "'on update ' || on_update || ' on delete ' || on_delete "
                "FROM pragma_foreign_key_list(?) GROUP BY id",
                name,
            ):
                sources = column_names(name, columns.split("\x1f"))
                described = f"foreign key ({sources}) to {table_name(other)}"
                yield Item("constraint", owner, described, actions.lower())

    def _rows(self, query: str, *parameters: Value) -> list[Any]:
        try:
            return self._connection.execute(query, parameters).fetchall()
        except sqlite3.Error as error:
            raise Failed(Failure("Reading the database", "", str(error))) from None


def _split(sql: str) -> Iterator[str]:
    """Python runs one statement at a time, and only SQLite can say where one ends."""
    start = 0
    for semicolon in re.finditer(";", sql.replace("\0", " ")):
        if sqlite3.complete_statement(sql[start : semicolon.end()].replace("\0", " ")):
            yield sql[start : semicolon.end()]
            start = semicolon.end()
    if sql[start:].strip():
        yield sql[start:]
