"""The tools whose migrations are code: how each is known, and the order in which it runs them."""

import posixpath
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from queues.engine.kinds import numbers
from queues.engine.kinds.series import Migration

ToolName = Literal["typeorm", "kysely", "node-pg-migrate", "sequelize", "knex", "laravel"]

JAVASCRIPT = (".js", ".cjs", ".mjs", ".ts", ".cts", ".mts")


def _by_file_name(migration: Migration) -> str:
    return posixpath.basename(migration.path)


def _by_name(migration: Migration) -> str:
    return migration.tag


def _by_class(migration: Migration) -> int:
    return migration.rank[0]


def _by_prefix(migration: Migration) -> int:
    """Seventeen digits are a time in UTC, which counts as its milliseconds."""
    prefix = numbers.number_of(migration.version)
    if len(prefix) == 17:
        with suppress(ValueError):
            moment = datetime.strptime(prefix, "%Y%m%d%H%M%S%f").replace(tzinfo=UTC)
            return round(moment.timestamp() * 1000)
    return int(prefix)


@dataclass(frozen=True)
class Tool:
    name: ToolName
    # What its migrations say, and other tools' do not.
    sign: re.Pattern[str]
    order: Callable[[Migration], str | int]
    endings: tuple[str, ...] = JAVASCRIPT
    # What becomes of a migration that sorts before one that a database has run.
    lateness: str = "Deployed databases run it last, and fresh ones in another order."


_REFUSED = "The tool refuses to migrate a database that has run a later one."

# The first whose sign fits has a folder.
TOOLS = {
    tool.name: tool
    for tool in (
        Tool("typeorm", re.compile(r"MigrationInterface|\bclass +\w+\d{13}\b"), _by_class),
        Tool("kysely", re.compile(r"""["']kysely["']|\bKysely<"""), _by_name, lateness=_REFUSED),
        Tool(
            "node-pg-migrate",
            re.compile(r"node-pg-migrate|\bpgm\."),
            _by_prefix,
            (*JAVASCRIPT, ".sql"),
            _REFUSED,
        ),
        Tool("sequelize", re.compile(r"\b[qQ]ueryInterface\b|\bSequelize\b"), _by_file_name),
        Tool("knex", re.compile(r"\b[kK]nex\b"), _by_file_name),
        Tool("laravel", re.compile(r"\bIlluminate\\"), _by_name, (".php",)),
    )
}
