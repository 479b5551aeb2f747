"""A folder's migrations as Drizzle's migrator would run them on a scratch database."""

from collections.abc import Iterable

from queues.engine.kinds.drizzle.history import History
from queues.engine.proof.replay.protocol import Script
from queues.engine.proof.trials import scripts_at

_BREAKPOINT = "--> statement-breakpoint"
_ENGINES = {
    **dict.fromkeys(("postgresql", "postgres", "pg"), "postgresql"),
    **dict.fromkeys(("sqlite", "turso"), "sqlite"),
    "mysql": "mysql",
}
# The migrator makes this first, and some migrations refer to it.
_MIGRATOR_TABLE = (
    "CREATE SCHEMA IF NOT EXISTS drizzle; CREATE TABLE IF NOT EXISTS drizzle.__drizzle_migrations "
    "(id serial PRIMARY KEY, hash text NOT NULL, created_at bigint)"
)


def engine_for(dialect: str) -> str | None:
    return _ENGINES.get(dialect)


def script(name: str, sql: str) -> Script:
    return Script(name, [part for part in sql.split(_BREAKPOINT) if part.strip()])


def scripts(folder: History, tags: Iterable[str]) -> list[Script]:
    paths = {tag: folder.sql_path(tag) for tag in tags if folder.sql_of(tag)}
    contents = folder.tree.read_followed(paths.values())
    # Not utf-8-sig: the migrator hands a byte order mark to the database too.
    return [script(tag, contents[path].decode(errors="replace")) for tag, path in paths.items()]


def preparation(folder: History, engine: str) -> list[Script]:
    steps = [script("the migrator", _MIGRATOR_TABLE)] if engine == "postgresql" else []
    bootstrap = scripts_at(folder.tree, [folder.project.bootstrap])
    return [*steps, *(script(each.name, each.statements[0]) for each in bootstrap)]
