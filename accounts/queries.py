"""Queries that are turned into SQL once.

Django takes far longer to build a query with a few joins than PostgreSQL takes to answer it, and a
landing asks the same few questions dozens of times.
"""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cache, wraps
from typing import Any, TypeVar, TypeVarTuple

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Expression, QuerySet
from django.db.transaction import TransactionManagementError

Row = TypeVar("Row")
Values = TypeVarTuple("Values")


class _Argument(Expression):
    """Stands for a value while the query is built, and then among its parameters."""

    def __init__(self, position: int) -> None:
        super().__init__()
        self.position = position

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, list[Any]]:
        return "%s", [self]


def compiled_once(build: Callable[[*Values], QuerySet[Any, Row]]) -> Callable[[*Values], list[Row]]:
    """Each call runs the query afresh, and gives its rows.

    `build` itself runs only once, with placeholders. So it may use its arguments only as values in
    filters, and they must be numbers, text or times.
    """

    @cache
    def compiled(count: int) -> tuple[QuerySet[Any, Row], Any, str, Sequence[Any]]:
        rows = build(*map(_Argument, range(count)))  # type: ignore[arg-type]
        compiler = rows.query.get_compiler(DEFAULT_DB_ALIAS)
        sql, parameters = compiler.as_sql()
        return rows, compiler, sql, parameters

    @wraps(build)
    def run(*values: *Values) -> list[Row]:
        template, shared, sql, parameters = compiled(len(values))
        rows, compiler = template.all(), copy(shared)
        # Each thread has its own.
        compiler.connection = connections[DEFAULT_DB_ALIAS]
        if rows.query.select_for_update and compiler.connection.get_autocommit():
            raise TransactionManagementError(f"{build.__name__} locks, so it needs a transaction.")
        given = [values[one.position] if isinstance(one, _Argument) else one for one in parameters]
        # Django still runs it and makes the rows. Only the step that writes SQL is replaced.
        compiler.as_sql = lambda: (sql, given)
        rows.query.get_compiler = lambda *_alias, **_options: compiler  # type: ignore[method-assign]
        return list(rows)

    return run
