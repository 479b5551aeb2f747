"""A Drizzle project that has grown for years, written straight into a pack."""

import json
import subprocess
import time
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from benchmarks.workloads import DrizzleWorkload
from factoryops.demo.shop import PROJECT

Files = Iterable[tuple[str, str]]

_IMPORTS = 'import { integer, pgTable, text } from "drizzle-orm/pg-core";\n'
_FIELDS = {
    "id": 'integer("id").primaryKey()',
    "name": 'text("name").notNull()',
    "size": 'integer("size")',
    "note": 'text("note")',
    "owner": 'integer("owner")',
}
_FIRST_COLUMNS = ("id", "name", "size")
_CREATE = (
    'CREATE TABLE "{}" (\n\t"id" integer PRIMARY KEY NOT NULL,\n\t"name" text NOT NULL,\n'
    '\t"size" integer\n);\n'
)
_NONE_IN_TABLE = (
    *("indexes", "foreignKeys", "compositePrimaryKeys"),
    *("uniqueConstraints", "policies", "checkConstraints"),
)
_NONE_IN_SCHEMA = ("enums", "schemas", "sequences", "roles", "policies", "views")


class _Schema:
    """It writes what drizzle-kit would, which would itself need hours for the large history."""

    def __init__(self, earlier: "_Schema | None" = None) -> None:
        self._columns: dict[str, tuple[str, ...]] = dict(earlier._columns) if earlier else {}
        self._snapshots: dict[str, str] = dict(earlier._snapshots) if earlier else {}
        self._entries: list[dict[str, Any]] = list(earlier._entries) if earlier else []

    def create(self, table: str) -> str:
        self._set(table, _FIRST_COLUMNS)
        return _CREATE.format(table)

    def add(self, table: str, column: str) -> str:
        self._set(table, (*self._columns[table], column))
        return f'ALTER TABLE "{table}" ADD COLUMN "{column}" {_type_of(column)};'

    def migration(self, name: str, *statements: str) -> Files:
        at = len(self._entries)
        tag = f"{at:04}_{name}"
        entry = {"idx": at, "version": "7", "when": 10**12 + at, "tag": tag, "breakpoints": True}
        self._entries.append(entry)
        snapshot = {
            "id": str(uuid.UUID(int=at + 1)),
            "prevId": str(uuid.UUID(int=at)),
            "version": "7",
            "dialect": "postgresql",
            "tables": "TABLES",
            **{key: {} for key in _NONE_IN_SCHEMA},
            "_meta": {"columns": {}, "schemas": {}, "tables": {}},
        }
        tables = "{\n" + ",\n".join(self._snapshots.values()) + "\n  }"
        return [
            (f"drizzle/{tag}.sql", "--> statement-breakpoint\n".join(statements)),
            (f"drizzle/meta/{at:04}_snapshot.json", _json(snapshot).replace('"TABLES"', tables)),
        ]

    def journal(self) -> tuple[str, str]:
        journal = {"version": "7", "dialect": "postgresql", "entries": self._entries}
        return "drizzle/meta/_journal.json", _json(journal)

    def source(self) -> tuple[str, str]:
        parts = [_IMPORTS]
        for table, columns in self._columns.items():
            fields = "".join(f"  {column}: {_FIELDS[column]},\n" for column in columns)
            parts.append(f'export const {table} = pgTable("{table}", {{\n{fields}}});\n')
        return "schema.ts", "\n".join(parts)

    def _set(self, table: str, columns: tuple[str, ...]) -> None:
        self._columns[table] = columns
        described = {
            name: {"name": name, "type": _type_of(name), "primaryKey": name == "id"}
            | {"notNull": name in ("id", "name")}
            for name in columns
        }
        whole = {"name": table, "schema": "", "columns": described}
        whole |= {key: {} for key in _NONE_IN_TABLE}
        text = f'"public.{table}": {_json(whole | {"isRLSEnabled": False})}'
        self._snapshots[table] = "    " + text.replace("\n", "\n    ")


class Grown(DrizzleWorkload):
    """Each table took two migrations, and each branch adds one table and alters another.

    The branches conflict in the schema, in a JSON file, in the journal and in the snapshot.
    """

    def __init__(self, folder: Path, *, tables: int, files: int, branches: int) -> None:
        super().__init__(folder, verify="true")
        self.branches = [f"work{at}" for at in range(branches)]
        self._schema = _Schema()
        argv = ["git", "-c", "pack.compression=1", "fast-import", "--quiet"]
        with subprocess.Popen(argv, cwd=self.remote, stdin=subprocess.PIPE) as importer:
            assert importer.stdin
            _commit(importer.stdin, "main", self._project(tables, files))
            for at, name in enumerate(self.branches):
                work = self._work(name, altered=f"t{at}")
                _commit(importer.stdin, name, [*work, _labels(tables, name)])
        if importer.returncode:
            raise RuntimeError("git fast-import failed")

    def bare_generate(self) -> float:
        """The tool must accept the history, and write the very SQL of the first branch."""
        name = self.branches[0]
        (sql_path, sql), (snapshot_path, _), _journal, (_, source) = self._work(name, altered="t0")
        (self.clone / "schema.ts").write_text(source)
        started = time.perf_counter()
        self.generate(name)
        seconds = time.perf_counter() - started
        if (written := (self.clone / sql_path).read_text()) != sql:
            raise RuntimeError(f"drizzle-kit wrote other SQL than the branch has: {written}")
        for path in (sql_path, snapshot_path):
            (self.clone / path).unlink()
        journal_path, journal = self._schema.journal()
        (self.clone / journal_path).write_text(journal)
        return seconds

    def _project(self, tables: int, files: int) -> Iterator[tuple[str, str]]:
        own = (".gitignore", ".factoryops.toml", "drizzle.config.json")
        for name in (*own, *(path.name for path in PROJECT.iterdir())):
            yield name, (self.clone / name).read_text()
        history = [(table, step) for table in range(tables) for step in ("create", "alter")]
        for at, step in history:
            schema, table = self._schema, f"t{at}"
            sql = schema.create(table) if step == "create" else schema.add(table, "note")
            # The snapshots come one after the other, so that git stores each as a delta.
            for path, text in schema.migration(f"{step}_{table}", sql):
                self.write(path, text)
                yield from [(path, text)] * path.endswith(".json")
        for file in sorted(self.clone.glob("drizzle/*.sql")):
            yield f"drizzle/{file.name}", file.read_text()
        self.write(*self._schema.journal())
        yield from (self._schema.journal(), self._schema.source(), _labels(tables))
        for at in range(files):
            yield f"src/p{at // 2500}/m{at // 50}/f{at}.ts", f"export const value{at} = {at};\n"

    def _work(self, name: str, *, altered: str) -> list[tuple[str, str]]:
        schema = _Schema(self._schema)
        migration = schema.migration(name, schema.create(name), schema.add(altered, "owner"))
        return [*migration, schema.journal(), schema.source()]


def _labels(tables: int, *more: str) -> tuple[str, str]:
    names = [*(f"t{at}" for at in range(tables)), *more]
    return "locales/en.json", _json({name: f"All of {name}" for name in names}) + "\n"


def _commit(stream: IO[bytes], branch: str, files: Files) -> None:
    parent = "from refs/heads/main\n" * (branch != "main")
    head = f"commit refs/heads/{branch}\ncommitter b <b@b.invalid> 0 +0000\ndata 0\n{parent}"
    stream.write(head.encode())
    for path, text in files:
        content = text.encode()
        stream.write(b"M 644 inline %s\ndata %d\n%s\n" % (path.encode(), len(content), content))


def _type_of(column: str) -> str:
    return _FIELDS[column].partition("(")[0]


def _json(value: object) -> str:
    return json.dumps(value, indent=2)
