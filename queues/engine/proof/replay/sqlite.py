"""SQLite in memory. It has no ids for tables or columns, so renames are followed as they happen."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from queues.engine.proof.replay.database import Database, Failed, Server
from queues.engine.proof.replay.protocol import Failure, Item

_NAMED_CHECK = re.compile(r"""CONSTRAINT\s+["`\[]?(\w+)["`\]]?\s+CHECK\b""", re.IGNORECASE)
_PROPERTIES = ("type", "nullability", "default")


class SqliteServer(Server):
    description = f"SQLite {sqlite3.sqlite_version}"

    @contextmanager
    def database(self) -> Iterator[Database]:
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
            yield _Sqlite(connection)


class _Sqlite(Database):
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._watched: list[Item] = []
        # From a table's or column's present name to the one that it had at `watch`.
        self._tables: dict[str, str] = {}
        self._columns: dict[tuple[str, str], str] = {}

    def execute(self, script: str, statement: str) -> None:
        for single in _split(statement):
            may_rename = bool(self._watched) and "rename" in single.lower()
            shape = self._shape() if may_rename else {}
            try:
                self._connection.execute(single).fetchall()
            except (sqlite3.Error, ValueError) as error:
                text = str(error)
                failure = Failure(
                    *(script, single, text),
                    is_syntax="syntax error" in text,
                    is_missing_object="no such " in text,
                    is_missing_feature="no such module" in text,
                )
                raise Failed(failure) from None
            if may_rename:
                self._follow_renames(shape, self._shape())

    def catalog(self) -> list[Item]:
        return list(self._items(as_watched=False))

    def watch(self) -> None:
        self._watched = [item for item in self.catalog() if item.kind not in _PROPERTIES]
        self._tables = {name: name for name in self._shape()}

    def lost(self) -> list[Item]:
        # A name that is there again, after two renames or a rebuild, is not lost either.
        present = {item.key for flag in (True, False) for item in self._items(as_watched=flag)}
        return [item for item in self._watched if item.key not in present]

    def _follow_renames(self, before: dict[str, list[str]], after: dict[str, list[str]]) -> None:
        for old, new in zip(
            before.keys() - after.keys(), after.keys() - before.keys(), strict=False
        ):
            # A rebuild's new table takes on the identity of the one whose name it gets.
            self._tables[new] = self._tables.pop(old, "") or self._tables.get(new, new)
        for name in before.keys() & after.keys():
            table = self._tables.get(name, name)
            if len(before[name]) == len(after[name]):
                for old, new in zip(before[name], after[name], strict=True):
                    self._columns[table, new] = self._columns.pop((table, old), old)

    def _shape(self) -> dict[str, list[str]]:
        shape = defaultdict(list)
        for table, column in self._rows(
            "SELECT t.name, c.name FROM sqlite_master t, pragma_table_xinfo(t.name) c "
            "WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite!_%' ESCAPE '!' ORDER BY c.cid"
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
                yield Item(kind, "", owner)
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
            for check in _NAMED_CHECK.findall(sql):
                yield Item("constraint", owner, f"check {check}")
            for index, unique, origin in self._rows(
                'SELECT name, "unique", origin FROM pragma_index_list(?)', name
            ):
                parts = self._rows("SELECT name FROM pragma_index_info(?) ORDER BY seqno", index)
                columns = column_names(name, [part for (part,) in parts])
                if origin == "c":
                    yield Item("index", owner, index, f"{'unique ' * unique}({columns})")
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

    def _rows(self, query: str, *parameters: str) -> list[Any]:
        return self._connection.execute(query, parameters).fetchall()


def _split(sql: str) -> Iterator[str]:
    """Python runs one statement at a time, and only SQLite can say where one ends."""
    start = 0
    for semicolon in re.finditer(";", sql.replace("\0", " ")):
        if sqlite3.complete_statement(sql[start : semicolon.end()].replace("\0", " ")):
            yield sql[start : semicolon.end()]
            start = semicolon.end()
    if sql[start:].strip():
        yield sql[start:]
