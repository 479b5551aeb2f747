"""A database on MySQL or MariaDB. With no ids for things, it is watched at each statement."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pymysql
from pymysql.constants import ER

from queues.engine.proof.replay.database import Database, Failed
from queues.engine.proof.replay.protocol import Failure, Hazard, Item, Script
from queues.engine.proof.replay.rows.tables import Column, ForeignKey, Rule, Table, Value, names
from queues.engine.proof.replay.rows.values import strings_in

_CATALOG = Path(__file__).with_name("mysql.sql").read_text()
_OF_TABLE = "WHERE table_schema = DATABASE() AND table_name = %s"
_COLUMNS = f"""
    SELECT column_name, column_type, is_nullable = 'YES', coalesce(column_default, 'NULL') <> 'NULL'
    FROM information_schema.columns {_OF_TABLE} AND coalesce(generation_expression, '') = ''
    ORDER BY ordinal_position
"""
_KEYS = f"""
    SELECT constraint_name, column_name, referenced_table_name, referenced_column_name
    FROM information_schema.key_column_usage {_OF_TABLE} ORDER BY ordinal_position
"""
_CHECK = re.compile(r"(?:^ *`([^`]+)` .*?|CONSTRAINT `([^`]+)` )CHECK (\(.*\))", re.MULTILINE)
_ALTERS = re.compile(r"\bALTER\s+TABLE\s+(\S+)", re.IGNORECASE)
# drizzle-kit writes both, which MySQL allows and MariaDB does not.
_SERIAL_TWICE = re.compile(r"\b(serial)\s+AUTO_INCREMENT\b", re.IGNORECASE)
_QUOTED_OR_END = re.compile(
    r"""(?:--\s|#)[^\n]*|/\*.*?\*/|'(?>\\.|[^'\\])*+'|"(?>\\.|[^"\\])*+"|`[^`]*`|;""", re.DOTALL
)
_COMPOUND = re.compile(r"\b(TRIGGER|PROCEDURE|FUNCTION|EVENT)\b.*\bBEGIN\b", re.I | re.S)
_RENAMES = re.compile(r"\b(RENAME|CHANGE)\b", re.IGNORECASE)
_RESHAPES = re.compile(r"\b(RENAME|CHANGE|DROP|REPLACE)\b", re.IGNORECASE)
# MariaDB says these of much that MySQL accepts.
_FOREIGN = (ER.PARSE_ERROR, ER.UNKNOWN_COLLATION, ER.UNKNOWN_SYSTEM_VARIABLE, 4161)
_MISSING = (ER.NO_SUCH_TABLE, ER.BAD_FIELD_ERROR, ER.BAD_DB_ERROR, ER.SP_DOES_NOT_EXIST)
_ONLY_ON_TABLES = re.compile(
    r"(?>\s+|(?:--|#)[^\n]*|/\*(?!!).*?\*/)*+(?:(?:ALTER|CREATE|DROP|RENAME)\s+"
    r"(?:UNIQUE\s+)?(?:TABLE|INDEX)|INSERT|UPDATE|DELETE|BEGIN|COMMIT|;|\Z)",
    re.IGNORECASE | re.DOTALL,
)
# What a table's definition would not bring back.
_OUT_OF_SIGHT = """
    SELECT 1 FROM information_schema.triggers WHERE trigger_schema = DATABASE()
    UNION ALL SELECT 1 FROM information_schema.schemata WHERE schema_name <> DATABASE()
        AND schema_name NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')
"""

# Each one's definition and checksum, which is 0 if it has no rows.
_Tables = dict[str, tuple[str, int]]


class MySql(Database):
    is_mariadb = False

    def __init__(self, cursor: Any, empty: Callable[[], None]) -> None:
        self._cursor, self._empty = cursor, empty
        self._watched: set[Item] = set()
        self._dropped: list[Item] = []
        self._old_tables: list[str] = []
        self._hazards: list[Hazard] = []
        self._saved: _Tables = {}
        self._since_saved: list[str] = []

    def execute(self, script: str, statement: str) -> None:
        for single in self.split(statement):
            self._since_saved.append(single)
            before = self._things() if self._watched and _RESHAPES.search(single) else None
            self._run(script, single)
            if before is not None:
                self._follow(before, self._things(), is_rename=bool(_RENAMES.search(single)))

    def run_as_it_can(self, script: Script) -> bool:
        """Each change to the schema commits, so there is no second try."""
        self.run(script)
        return True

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

    def table(self, name: str) -> Table | None:
        columns = [
            Column(column, declared, bool(is_nullable), bool(has_default), _labels(declared))
            for column, declared, is_nullable, has_default in self._query(_COLUMNS, name)
        ]
        if not columns:
            return None
        keys, rules, foreign_keys = defaultdict(list), [], []
        for key, *rest in self._query(_KEYS, name):
            keys[key, rest[1]].append(rest)
        for (key, parent), parts in keys.items():
            own, _parents, theirs = zip(*parts, strict=True)
            rules.append(Rule(key, " ".join(own), is_unique=parent is None))
            foreign_keys += [ForeignKey(own, parent, theirs)] if parent else []
        # Only this has the checks on both products.
        definition = self._query(f"SHOW CREATE TABLE {_quoted(name)}")[0][1]
        checks = [Rule(column or own, text) for column, own, text in _CHECK.findall(definition)]
        # MariaDB's JSON is text with a check.
        documents = " ".join(check.text for check in checks if "json_valid" in check.text)
        columns = [c._replace(type="json") if names(documents, c.name) else c for c in columns]
        return Table(name, _quoted(name), columns, [*rules, *checks], foreign_keys)

    def insert(self, table: Table, row: Mapping[str, Value]) -> None:
        types = {column.name: column.type for column in table.columns}
        values = ", ".join(
            "1"
            if types.get(name, "").startswith("bit") and value
            else self._cursor.mogrify("%s", [value])
            for name, value in row.items()
        )
        self._query(
            f"INSERT INTO {table.quoted} ({', '.join(map(_quoted, row))}) VALUES ({values})"
        )

    def read(self, table: Table, columns: Sequence[Column]) -> list[tuple[Value, ...]]:
        listed = ", ".join(_quoted(column.name) for column in columns)
        rows = self._query(f"SELECT {listed} FROM {table.quoted}")
        return [tuple(v if isinstance(v, bytes | None) else str(v) for v in row) for row in rows]

    def save(self) -> None:
        """Copying a database costs as much as making it again, so only definitions are kept."""
        self._saved, self._since_saved = self._tables(), []

    def restore(self) -> bool:
        self._watched = set()
        now, saved = self._tables(), self._saved
        changed = [name for name in now | saved if now.get(name) != saved.get(name)]
        remade = [saved[name] for name in changed if name in saved]
        # With no statement, another program has done the work.
        is_seen = self._since_saved and all(map(_ONLY_ON_TABLES.match, self._since_saved))
        if not (saved and is_seen) or any(sum_ for _, sum_ in remade) or self._query(_OUT_OF_SIGHT):
            self._empty()
            return False
        self._query("SET foreign_key_checks = 0")
        for name in changed:
            self._query(f"DROP TABLE IF EXISTS {_quoted(name)}")
        for definition, _sum in remade:
            self._query(definition)
        self._query("SET foreign_key_checks = 1")
        return True

    def _tables(self) -> _Tables:
        listed = self._query("SHOW FULL TABLES WHERE table_type = 'BASE TABLE'")
        quoted = {name: _quoted(name) for name, _type in listed}
        sums = self._query(f"CHECKSUM TABLE {', '.join(quoted.values())}") if quoted else []
        return {
            name: (self._query(f"SHOW CREATE TABLE {quoted[name]}")[0][1], sum_)
            for name, (_name, sum_) in zip(quoted, sums, strict=True)
        }

    def watch_locks(self) -> None:
        self._old_tables = [name for (name,) in self._query("SHOW TABLES")]

    def hazards(self) -> list[Hazard]:
        found, self._hazards = self._hazards, []
        return found

    def _query(self, query: str, *parameters: str) -> list[Any]:
        try:
            self._cursor.execute(query, parameters or None)
        except pymysql.MySQLError as error:
            raise Failed(Failure("Reading the database", "", str(error.args[-1]))) from None
        return list(self._cursor.fetchall())

    def _run(self, script: str, statement: str) -> None:
        try:
            sql = _SERIAL_TWICE.sub(r"\1", statement) if self.is_mariadb else statement
            # ALTER TABLE counts rows only if it has copied them, and a copy stops writes.
            if self._cursor.execute(sql) and (altered := _ALTERS.search(sql)):
                copied = (name for name in self._old_tables if names(altered[1], name))
                self._hazards += [Hazard("rewrite", name, "", statement) for name in copied]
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


def _quoted(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


def _labels(declared: str) -> list[str]:
    return strings_in(declared) if declared.startswith(("enum", "set")) else []
