"""A folder's migrations as Drizzle's migrator would run them on a scratch database."""

from collections.abc import Iterable

from queues.engine.kinds.drizzle.folder import Folder
from queues.engine.kinds.drizzle.metadata import JournalEntry
from queues.engine.proof.replay.protocol import Script

_BREAKPOINT = "--> statement-breakpoint"
_ENGINES = {"postgresql": "postgresql", "pg": "postgresql", "sqlite": "sqlite", "turso": "sqlite"}
# The migrator makes this first, and some migrations refer to it.
_MIGRATOR_TABLE = (
    "CREATE SCHEMA IF NOT EXISTS drizzle; CREATE TABLE IF NOT EXISTS drizzle.__drizzle_migrations "
    "(id serial PRIMARY KEY, hash text NOT NULL, created_at bigint)"
)


def engine_for(folder: Folder) -> str | None:
    return _ENGINES.get(folder.dialect)


def script(name: str, sql: str) -> Script:
    return Script(name, [part for part in sql.split(_BREAKPOINT) if part.strip()])


def scripts(folder: Folder, entries: Iterable[JournalEntry]) -> list[Script]:
    paths = {entry.tag: folder.sql_path(entry.tag) for entry in entries if entry.tag in folder.sql}
    contents = folder.tree.read_many(list(paths.values()))
    # Not utf-8-sig: the migrator hands a byte order mark to the database too.
    return [script(tag, contents[path].decode(errors="replace")) for tag, path in paths.items()]


def pending(folder: Folder, *, after: Folder) -> list[JournalEntry]:
    """What the migrator runs on a database that is at `after`: it goes by `when` alone."""
    reached = max((entry.when for entry in after.entries), default=-1)
    return [entry for entry in folder.entries if entry.when > reached]


def preparation(folder: Folder) -> list[Script]:
    steps = [script("the migrator", _MIGRATOR_TABLE)] if engine_for(folder) == "postgresql" else []
    if (path := folder.site.bootstrap) and folder.tree.has_file(path):
        steps.append(script(path, folder.tree.read_text(path)))
    return steps
