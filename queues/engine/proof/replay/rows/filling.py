"""Put a few rows into tables and their parents. The database judges each, and is asked again."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from queues.engine.proof.replay.database import Database, Failed
from queues.engine.proof.replay.rows.tables import Column, ForeignKey, Table, Value
from queues.engine.proof.replay.rows.values import DEFAULT, Kind, Values, family_of, labels_in

Row = dict[str, Value]
# By table and column: a `type`, `labels` or a `meaning` that the project's models know better.
Hints = Mapping[str, Mapping[str, Mapping[str, str | list[str]]]]
_Tables = Callable[[str], Table | None]

_VARIED = (Kind.ORDINARY, Kind.LARGE, Kind.LARGE, Kind.AWKWARD, Kind.EMPTY)
_MOST_LABELS = 40
_FIRST_ROW_TRIES, _OTHER_ROW_TRIES = 400, 60
# In a foreign key, stands for the row's own value of the column that follows.
_OWN = "\0own "


class _Choice(NamedTuple):
    """One column, or those of a foreign key, with what they might hold. The best comes first."""

    columns: Sequence[str]
    options: Sequence[tuple[Value, ...]]


class _NoRow(Exception):
    pass


def fill(database: Database, wanted: Sequence[str], hints: Hints) -> dict[str, str]:
    """Returns the tables that stay empty, parents first, each with the reason."""
    described = cache(database.table)
    waiting = [_with_hints(table, hints) for table in _parents_first(described, wanted, set())]
    # A mere parent only lends its keys. It needs many where its children cannot share one.
    varied = {*wanted, *(parent for table in waiting for parent in _unshared_parents(table))}
    while True:
        reasons = {}
        for table in waiting:
            try:
                _Filler(database, described, table).fill(is_varied=table.name in varied)
            except _NoRow as refusal:
                if not database.read(table, table.columns[:1]):
                    reasons[table.name] = str(refusal)
        # Where keys form a circle, a table may have come before its parent.
        if len(reasons) in (0, len(waiting)):
            return reasons
        waiting = [table for table in waiting if table.name in reasons]


def _parents_first(described: _Tables, wanted: Iterable[str], seen: set[str]) -> Iterator[Table]:
    for table in filter(None, map(described, wanted)):
        if table.name not in seen and table.columns:
            seen.add(table.name)
            yield from _parents_first(described, (key.parent for key in table.foreign_keys), seen)
            yield table


def _unshared_parents(table: Table) -> Iterator[str]:
    unique = {column for key in table.unique_keys for column in key}
    return (key.parent for key in table.foreign_keys if unique & {*key.columns})


def _with_hints(table: Table, hints: Hints) -> Table:
    def known(column: Column) -> Column:
        hint = hints.get(table.name, {}).get(column.name, {})
        own = (c for c in table.checks_on(column.name) if len(table.columns_in(c)) == 1)
        listed = labels_in(list(own)) if family_of(column) == "text" else []
        labels = column.labels or listed or hint.get("labels", ())
        declared, meaning = str(hint.get("type", column.type)), str(hint.get("meaning", ""))
        return column._replace(type=declared, labels=labels, meaning=meaning)

    return replace(table, columns=list(map(known, table.columns)))


class _Filler:
    def __init__(self, database: Database, described: _Tables, table: Table) -> None:
        self._database, self._described, self._table = database, described, table
        referring = {name for key in table.foreign_keys for name in key.columns}
        keys = {name for key in table.unique_keys if len(key) == 1 for name in key}
        self._values = [
            Values(column, table.checks_on(column.name), is_key=column.name in keys, position=at)
            for at, column in enumerate(table.columns)
            if column.name not in referring
        ]
        self._parent_keys = list(map(self._keys_of_parent, table.foreign_keys))
        self._first: Row = {}

    def fill(self, *, is_varied: bool) -> None:
        self._first = self._insert(Kind.ORDINARY, 1)
        if any(key.parent == self._table.name for key in self._table.foreign_keys):
            self._parent_keys = list(map(self._keys_of_parent, self._table.foreign_keys))
        labels = min(max(len(column.labels) for column in self._table.columns), _MOST_LABELS)
        kinds = [*_VARIED, *[Kind.ORDINARY] * (labels - len(_VARIED)), Kind.NULLS, Kind.NULLS]
        # One for each column of a unique key, which then repeats all the others.
        kinds += [Kind.REPEAT] * max(map(len, self._table.unique_keys), default=1)
        for number, kind in enumerate(kinds[1:] if is_varied else [Kind.ORDINARY], start=2):
            # The table's rules allow no such row.
            with suppress(_NoRow):
                self._insert(kind, number)

    def _insert(self, kind: Kind, number: int) -> Row:
        """Try the best row. Change only what an error blames, and first what the newest does."""
        choices = [*self._column_choices(kind, number), *self._parent_choices(kind, number)]
        best = (0,) * len(choices)
        queue, queued, error = [(0, 0, 0, best)], {best}, ""
        obstacles: dict[frozenset[str], int] = {}
        for _ in range(_OTHER_ROW_TRIES if self._first else _FIRST_ROW_TRIES):
            if not queue:
                break
            picks = heapq.heappop(queue)[-1]
            try:
                self._database.insert(self._table, _without_defaults(row := _row(choices, picks)))
            except Failed as failed:
                error = failed.failure.error
            else:
                return row
            blamed = self._table.blamed_by(error)
            age = -obstacles.setdefault(blamed, len(obstacles))
            suspects = [at for at, choice in enumerate(choices) if blamed & {*choice.columns}]
            for turn in range(len(suspects)):
                at = suspects[(number + turn) % len(suspects)]
                other = (*picks[:at], picks[at] + 1, *picks[at + 1 :])
                if other[at] < len(choices[at].options) and other not in queued:
                    queued.add(other)
                    heapq.heappush(queue, (age, sum(other), len(queued), other))
        raise _NoRow(error)

    def _column_choices(self, kind: Kind, number: int) -> Iterator[_Choice]:
        for values in self._values:
            name = values.column.name
            accepted = [self._first[name]] if self._first else []
            wanted = [values.wanted(kind, number)]
            if kind is Kind.REPEAT:
                is_text = family_of(values.column) == "text" and not values.column.labels
                first = self._first[name]
                is_cased = is_text and isinstance(first, str) and first != DEFAULT
                wanted = [first, *([str(first).upper()] * is_cased)]
            options = dict.fromkeys([*wanted, *accepted, *values.others(number)])
            yield _Choice([name], [(value,) for value in options])

    def _parent_choices(self, kind: Kind, number: int) -> Iterator[_Choice]:
        nullable = {column.name for column in self._table.columns if column.is_nullable}
        for key, found in zip(self._table.foreign_keys, self._parent_keys, strict=True):
            start = (number - 1) % len(found) if found else 0
            options = [*found[start:], *found[:start]]
            if kind is Kind.REPEAT:
                options.insert(0, tuple(self._first[name] for name in key.columns))
            if nullable & {*key.columns}:
                some = zip(key.columns, options[0] if options else key.columns, strict=True)
                nulls = tuple(None if name in nullable else value for name, value in some)
                options.insert(0 if kind is Kind.NULLS else len(options), nulls)
            elif key.parent == self._table.name:
                options.append(tuple(_OWN + name for name in key.parent_columns))
            if not options:
                raise _NoRow(f"its parent {key.parent} has none")
            yield _Choice(key.columns, options)

    def _keys_of_parent(self, key: ForeignKey) -> list[tuple[Value, ...]]:
        parent = self._described(key.parent)
        columns = [
            Column(name, "", is_nullable=False, has_default=False) for name in key.parent_columns
        ]
        rows = self._database.read(parent, columns) if parent else []
        return [row for row in rows if None not in row][-_MOST_LABELS:]


def _row(choices: Sequence[_Choice], picks: Sequence[int]) -> Row:
    row: Row = {}
    for choice, pick in zip(choices, picks, strict=True):
        for name, value in zip(choice.columns, choice.options[pick], strict=True):
            is_own = isinstance(value, str) and value.startswith(_OWN)
            row[name] = row.get(str(value).removeprefix(_OWN)) if is_own else value
    return row


def _without_defaults(row: Row) -> Row:
    return {name: value for name, value in row.items() if value != DEFAULT}
