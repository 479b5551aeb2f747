"""Queries that are turned into SQL once, and planned once for each connection.

Django takes far longer to build a query with a few joins, and PostgreSQL to plan it, than it takes
to answer. A landing asks the same few questions dozens of times.
"""

import re
from collections.abc import Callable, Sequence
from copy import copy
from functools import cache, wraps
from typing import Any, TypeVar, TypeVarTuple

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Expression, QuerySet
from django.db.transaction import TransactionManagementError

Row = TypeVar("Row")
Values = TypeVarTuple("Values")
_PLACEHOLDER = re.compile(r"\$(\d+)")


class _Argument(Expression):
    """Stands for a value while the query is built."""

    def __init__(self, position: int) -> None:
        super().__init__()
        self.position = position

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, list[Any]]:
        return f"${self.position + 1}", []


def compiled_once(build: Callable[[*Values], QuerySet[Any, Row]]) -> Callable[[*Values], list[Row]]:
    """Each call runs the query afresh, and gives its rows.

    `build` itself runs only once, with placeholders. So it may use its arguments only as values in
    filters, and they must be numbers, text or times.
    """

    @cache
    def compiled(count: int) -> tuple[QuerySet[Any, Row], Any, str]:
        rows = build(*map(_Argument, range(count)))  # type: ignore[arg-type]
        compiler = rows.query.get_compiler(DEFAULT_DB_ALIAS)
        return rows, compiler, compiler.connection.ops.compose_sql(*compiler.as_sql())

    @wraps(build)
    def run(*values: *Values) -> list[Row]:
        template, shared, sql = compiled(len(values))
        rows, compiler = template.all(), copy(shared)
        # Each thread has its own.
        compiler.connection = connections[DEFAULT_DB_ALIAS]
        if rows.query.select_for_update and compiler.connection.get_autocommit():
            raise TransactionManagementError(f"{build.__name__} locks, so it needs a transaction.")
        statement = _statement(compiler.connection, sql, values)
        # Django still runs it and makes the rows. Only the step that writes SQL is replaced.
        compiler.as_sql = lambda: statement
        rows.query.get_compiler = lambda *_alias, **_options: compiler  # type: ignore[method-assign]
        return list(rows)

    return run


def _statement(connection: Any, sql: str, values: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    if name := connection.prepared(sql):
        arguments = f"({', '.join(['%s'] * len(values))})" if values else ""
        return f"EXECUTE {name}{arguments}", values
    given = [values[int(number) - 1] for number in _PLACEHOLDER.findall(sql)]
    return _PLACEHOLDER.sub("%s", sql.replace("%", "%%")), given
