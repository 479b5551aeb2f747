"""One process at a time, for work that is too long for a transaction."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import Error as DatabaseError
from django.db import connection


@contextmanager
def session_lock(lock_class: int, key: int, *, wait: bool) -> Iterator[bool]:
    """Whether it is ours. The lock is the connection's, so it ends with a process that dies."""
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
