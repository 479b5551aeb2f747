"""Django's PostgreSQL backend, made to work through a pooler such as PgBouncer.

Behind one, each transaction may run in another session, so nothing is left in a session.
"""

from typing import Any

from django.db import Error as DatabaseError
from django.db.backends.postgresql import base

# A frozen process must not keep a queue locked for longer than its claim would last.
_IDLE_LIMIT = "idle_in_transaction_session_timeout = '20s'"


class DatabaseWrapper(base.DatabaseWrapper):
    is_pooled = False

    def init_connection_state(self) -> None:
        super().init_connection_state()
        self._prepared: dict[str, str] = {}
        with self.wrap_database_errors:
            # A pooler makes up the process id that it gives at the login.
            (pid,) = self.connection.execute("SELECT pg_backend_pid()").fetchone()
            self.is_pooled = pid != self.connection.info.backend_pid
            if not self.is_pooled:
                self.connection.execute(f"SET {_IDLE_LIMIT}")

    def prepared(self, sql: str) -> str | None:
        """The name under which this session has that statement. None behind a pooler."""
        # Or the query itself would be the one to find the session dead, and run in a new one.
        self.close_if_health_check_failed()
        self.ensure_connection()
        if not (self.is_pooled or sql in self._prepared):
            name = f"query_{len(self._prepared)}"
            with self.cursor() as cursor:
                cursor.execute(f"PREPARE {name} AS {sql}")
            self._prepared[sql] = name
        return self._prepared.get(sql)

    def set_autocommit(self, autocommit: bool, *arguments: Any, **options: Any) -> None:
        super().set_autocommit(autocommit, *arguments, **options)
        if self.is_pooled and not autocommit:
            try:
                with self.wrap_database_errors:
                    self.connection.execute(f"SET LOCAL {_IDLE_LIMIT}")
            except DatabaseError:
                # No `atomic` block has begun that would turn autocommit on again.
                self.close()
                raise

    def chunked_cursor(self) -> Any:
        self.ensure_connection()
        return self.cursor() if self.is_pooled else super().chunked_cursor()
