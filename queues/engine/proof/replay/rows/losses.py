"""Which values a migration has lost from tables and columns that stay.

A conversion keeps different values different, so a loss is when fewer are left. What the SQL picks
out with WHERE or CASE is a backfill, and no loss.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from queues.engine.proof.replay.database import Database
from queues.engine.proof.replay.rows.tables import Column, Value, names
from queues.engine.proof.replay.rows.values import family_of

_UPDATE = re.compile(r"(?<!ON )\bUPDATE\b.*\bSET\b", re.IGNORECASE)
_DELETES_SOME = re.compile(r"(?<!ON )\bDELETE\b.*\b(WHERE|JOIN)\b", re.IGNORECASE)
_PICKS_ROWS = re.compile(r"\b(WHERE|JOIN)\b", re.IGNORECASE)
_MAPS_VALUES = re.compile(r"\bCASE\b", re.IGNORECASE)


class Contents(NamedTuple):
    size: int
    columns: dict[str, Column]
    # The different values of each column, apart from NULL.
    values: dict[str, set[Value]]


def contents_of(database: Database, tables: Iterable[str]) -> dict[str, Contents]:
    found = {}
    for table in filter(None, map(database.table, tables)):
        rows = database.read(table, table.columns)
        columns = {column.name: column for column in table.columns}
        values = {name: {row[at] for row in rows} - {None} for at, name in enumerate(columns)}
        found[table.name] = Contents(len(rows), columns, values)
    return found


def losses(
    before: Mapping[str, Contents], after: Mapping[str, Contents], statements: Sequence[str] | None
) -> Iterator[str]:
    """With no `statements`, any change may have been meant, unless a change of type made it."""
    # A rename, or a copy into a new column, keeps them.
    elsewhere = [
        values
        for table, now in after.items()
        for column, values in now.values.items()
        if table not in before or column not in before[table].values
    ]
    for table in sorted(before.keys() & after.keys()):
        old, new = before[table], after[table]
        staying = [name for name in old.values if name in new.values and old.values[name]]
        unkept = [c for c in staying if not any(old.values[c] <= other for other in elsewhere)]
        if new.size < old.size:
            is_meant = statements is None or any(map(_DELETES_SOME.search, statements))
            if unkept and not is_meant:
                yield f"{table} loses {old.size - new.size} of its {old.size} rows"
            continue
        for column in unkept:
            if statements is None and old.columns[column].type == new.columns[column].type:
                continue
            if how := _loss_in(table, column, old, new, statements or ()):
                yield f"{table}.{column} {how}"


def _loss_in(
    table: str, column: str, old: Contents, new: Contents, statements: Sequence[str]
) -> str:
    was, now = old.values[column], new.values[column]
    on_table = [sql for sql in statements if names(sql, table.rpartition(".")[2])]
    on_column = [sql for sql in on_table if names(sql, column)]
    updates = list(filter(_UPDATE.search, on_column))
    is_backfill = any(map(_PICKS_ROWS.search, updates)) or any(map(_MAPS_VALUES.search, on_column))
    # Such as an `updated_at` that a trigger sets.
    is_side_effect = not on_column and any(map(_UPDATE.search, on_table))
    if is_backfill or is_side_effect:
        return ""
    if not now:
        return "is emptied"
    if len(now) == 1 < len(was):
        return "is left with one value in every row"
    if updates:
        return ""
    if _is_cut(old.columns[column], new.columns[column], was - now, now - was):
        return "has its longer values cut short"
    if len(now) < len(was):
        return "has values that differed made equal, or NULL"
    swapped = (name for name, values in new.values.items() if values == was != old.values.get(name))
    other = next((name for name in swapped if name in old.values), "")
    return f"has its values put into {other}" if other and now != was else ""


def _is_cut(old: Column, new: Column, gone: set[Value], come: set[Value]) -> bool:
    if not family_of(old) == family_of(new) == "text":
        return False
    lengths = {len(value) for value in come if value}
    return any(value[:length] in come for value in gone if value for length in lengths)
