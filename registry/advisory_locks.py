"""One process at a time, for work that is too long for a transaction."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import cast

from django.db import Error as DatabaseError
from django.db import connection

from accounts.database.base import DatabaseWrapper


@contextmanager
def session_lock(lock_class: int, key: int, *, wait: bool) -> Iterator[bool]:
    """Whether it is ours. The lock is a connection's, so it ends with a process that dies."""
    connection.ensure_connection()
    hold = _in_own_transaction if cast(DatabaseWrapper, connection).is_pooled else _in_session
    with hold(lock_class, key, wait) as is_ours:
        yield is_ours


@contextmanager
def _in_session(lock_class: int, key: int, wait: bool) -> Iterator[bool]:
    lock = "pg_advisory_lock" if wait else "pg_try_advisory_lock"
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {lock}(%s, %s::int)", [lock_class, key])
        is_ours = wait or cursor.fetchone()[0]
    try:
        yield is_ours
    finally:
        if is_ours:
            with suppress(DatabaseError), connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_unlock(%s, %s::int)", [lock_class, key])


@contextmanager
def _in_own_transaction(lock_class: int, key: int, wait: bool) -> Iterator[bool]:
    """Only a transaction keeps a pooler's session. This one reads no table and writes nothing."""
    lock = "pg_advisory_xact_lock" if wait else "pg_try_advisory_xact_lock"
    with closing(connection.copy()) as holder:
        holder.set_autocommit(False)
        with holder.cursor() as cursor:
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            cursor.execute(f"SELECT {lock}(%s, %s::int)", [lock_class, key])
            is_ours = wait or cursor.fetchone()[0]
        try:
            yield is_ours
        finally:
            with suppress(DatabaseError):
                holder.rollback()
