"""Answer drizzle-kit's question, "renamed or created?", from what the SQL does."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from queues.engine.kinds.drizzle.metadata import Json

_NAME = r"""(?:"[^"]+"|`[^`]+`|\[[^\]]+\]|\w+)"""
_PATH = rf"{_NAME}(?:\.{_NAME})*"
_OBJECT = (
    r"ALTER\s+(?:MATERIALIZED\s+)?(?:TABLE|TYPE|SEQUENCE|VIEW|SCHEMA|ROLE|INDEX|POLICY)\s+"
    rf"(?:IF\s+EXISTS\s+)?(?:ONLY\s+)?(?P<old>{_PATH})\s+(?:ON\s+{_PATH}\s+)?"
)
_RENAME = re.compile(
    rf"{_OBJECT}(?:RENAME\s+TO\s+(?P<new>{_PATH})|SET\s+SCHEMA\s+(?P<schema>{_NAME})"
    rf"|RENAME\s+(?:(?:COLUMN|CONSTRAINT|INDEX)\s+)?(?P<old_part>{_NAME})\s+TO\s+"
    rf"(?P<new_part>{_NAME}))"
    rf"|RENAME\s+TABLE\s+(?P<mysql_old>{_PATH})\s+TO\s+(?P<mysql_new>{_PATH})"
    rf"|sp_rename\s+'(?P<mssql_old>[^']+)'\s*,\s*'?(?P<mssql_new>{_NAME})",
    re.IGNORECASE,
)
_COMMENT = re.compile(r"""("[^"]*"|'[^']*')|--[^\n]*|/\*.*?\*/""", re.DOTALL)
# The kinds whose entity is [schema, table, name].
_OF_TABLE = 3


@dataclass(frozen=True)
class _Rename:
    old: str
    new: str
    # Set for a part of a table.
    table: str | None = None
    # The schema that it left, and the one that it went to.
    move: tuple[str, str] | None = None


def answer(question: Json, sql: str) -> Json:
    kind, entity = question.get("kind"), [str(name) for name in question.get("entity") or ()]
    origin = _origin(entity, list(_renames(sql)), is_column=kind == "column") if entity else entity
    if origin == entity:
        return created(question)
    return {"type": "rename", "kind": kind, "from": origin, "to": entity}


def created(question: Json) -> Json:
    return {"type": "create", "kind": question.get("kind"), "entity": question.get("entity")}


def _origin(entity: list[str], renames: list[_Rename], *, is_column: bool) -> list[str]:
    """Followed backwards, so that a chain of renames is one. A part keeps its table's new name."""
    *owners, name = entity
    table = owners[-1] if len(entity) == _OF_TABLE else None
    for rename in reversed(renames):
        if rename.table is not None:
            name = rename.old if (rename.table, rename.new) == (table, name) else name
        elif rename.move:
            if (owners, name) == ([rename.move[1]], rename.new):
                owners = [rename.move[0]]
        elif rename.new == table:
            table = rename.old
        elif rename.new == name and not is_column:
            name = rename.old
    return [*owners, name]


def _renames(sql: str) -> Iterator[_Rename]:
    for match in _RENAME.finditer(_COMMENT.sub(lambda found: found[1] or " ", sql)):
        *above, old = _names(match["old"] or match["mysql_old"] or match["mssql_old"]) or [""]
        if match["schema"]:
            yield _Rename(old, old, move=([*above, "public"][0], _names(match["schema"])[0]))
        elif match["new_part"]:
            yield _Rename(_names(match["old_part"])[0], _names(match["new_part"])[0], old)
        else:
            new = _names(match["new"] or match["mysql_new"] or match["mssql_new"])[-1]
            is_part = match["mssql_old"] and re.match(
                r"'?\s*,\s*'(COLUMN|INDEX)'", match.string[match.end() :], re.IGNORECASE
            )
            # SQLite rebuilds a table under another name, and that is no rename.
            if not old.startswith("__new_"):
                yield _Rename(old, new, above[-1] if is_part and above else None)


def _names(path: str) -> list[str]:
    return [name.strip('"`[]') for name in re.findall(_NAME, path)]
