"""A folder's migrations as Drizzle's migrator would run them on a scratch database."""

from collections.abc import Iterable

from queues.engine.kinds.drizzle.history import History
from queues.engine.proof.replay.protocol import Script
from queues.engine.proof.trials import scripts_at
from registry import globs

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


def enforces_keys(folder: History) -> bool:
    """better-sqlite3 and D1 migrate with foreign keys on. libSQL's client turns them off."""
    paths = (globs.join(above, "package.json") for above in globs.ancestors(folder.project.workdir))
    manifests = "".join(map(folder.tree.read_text, filter(folder.tree.has_file, paths)))
    has_driver = '"better-sqlite3"' in manifests or '"wrangler"' in manifests
    return has_driver and '"@libsql/client"' not in manifests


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
