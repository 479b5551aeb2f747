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
# The second is how a rebuild leaves rows out.
_DELETES_SOME = re.compile(
    r"(?<!ON )\bDELETE\b.*\b(WHERE|JOIN)\b|\bINSERT\b.*\bSELECT\b.*\b(WHERE|GROUP BY)\b",
    re.IGNORECASE,
)
_TIME_OF_CHANGE = re.compile(r"(last_?)?(updated|modified|changed)(_?(at|on))?", re.IGNORECASE)
_PICKS_ROWS = re.compile(r"\b(WHERE|JOIN)\b", re.IGNORECASE)
_MAPS_VALUES = re.compile(r"\bCASE\b", re.IGNORECASE)
_DROPS = re.compile(r"^(DROP TABLE|TRUNCATE|DELETE)\b(?!.*\b(WHERE|JOIN)\b)", re.IGNORECASE)
_EMPTIED, _CUT = "is emptied", "has its longer values cut short"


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
    """With no `statements`, only what empties a table or column, or changes a type, counts."""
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
        has_shrunk = new.size < old.size
        if has_shrunk and unkept and not _are_rows_picked(table, new, statements):
            yield f"{table} loses {old.size - new.size} of its {old.size} rows"
            continue
        for column in unkept if new.size else ():
            how = _loss_in(table, column, old, new, statements or ())
            if has_shrunk:
                is_certain = how == _CUT
            else:
                is_retyped = old.columns[column].type != new.columns[column].type
                is_certain = statements is not None or is_retyped or how == _EMPTIED
            if how and is_certain:
                yield f"{table}.{column} {how}"


def _are_rows_picked(table: str, new: Contents, statements: Sequence[str] | None) -> bool:
    if statements is None:
        return new.size > 0
    on_table = [sql for sql in statements if names(sql, table.rpartition(".")[2])]
    # Rows also go with those of a parent.
    may_cascade = not any(map(_DROPS.search, on_table or statements))
    return any(map(_DELETES_SOME.search, statements if may_cascade else on_table))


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
        return _EMPTIED
    if len(now) == 1 < len(was) and not (updates and _TIME_OF_CHANGE.fullmatch(column)):
        return "is left with one value in every row"
    if updates:
        return ""
    if _is_cut(old.columns[column], new.columns[column], was - now, now - was):
        return _CUT
    if len(now) < len(was) - sum(sql.upper().count("NULLIF") for sql in on_column):
        return "has values that differed made equal, or NULL"
    swapped = (name for name, values in new.values.items() if values == was != old.values.get(name))
    other = next((name for name in swapped if name in old.values), "")
    return f"has its values put into {other}" if other and now != was else ""


def _is_cut(old: Column, new: Column, gone: set[Value], come: set[Value]) -> bool:
    if not family_of(old) == family_of(new) == "text":
        return False
    lengths = {len(value) for value in come if value}
    return any(value[:length] in come for value in gone if value for length in lengths)
