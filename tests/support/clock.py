"""One clock for Python and PostgreSQL that a test can move. No stored time is touched."""

from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta

import time_machine
from django.db import connection

_FUNCTIONS = ("clock_timestamp", "statement_timestamp", "now")
_DEFAULTS = """
    SELECT table_name, column_name FROM information_schema.columns
    WHERE table_schema = 'public' AND column_default LIKE '%statement_timestamp()'
"""


class Clock:
    """It runs on between moves. Only this thread's connection follows it."""

    def __init__(self, traveller):
        self._traveller = traveller

    def move_to(self, moment):
        """With a ZoneInfo, the process's own time zone changes too."""
        self._traveller.move_to(moment)
        with connection.cursor() as cursor:
            ahead = "(%s::timestamptz - pg_catalog.clock_timestamp())::text"
            cursor.execute(f"SELECT set_config('clock.ahead', {ahead}, false)", [moment])

    def advance(self, **length):
        self.move_to(datetime.now(UTC) + timedelta(**length))


@contextmanager
def movable_clock(start):
    def run(statement):
        with connection.cursor() as cursor:
            cursor.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def bind_defaults(schema):
        # A column's default is bound to its function when it is set.
        default = f"SET DEFAULT {schema}.statement_timestamp()"
        run(";".join(f'ALTER TABLE {table} ALTER "{name}" {default}' for table, name in columns))

    columns = run(_DEFAULTS)
    with ExitStack() as undo:
        run("CREATE SCHEMA moved; GRANT USAGE ON SCHEMA moved TO PUBLIC")
        undo.callback(run, "RESET search_path; DROP SCHEMA moved CASCADE")
        for name in _FUNCTIONS:
            body = f"SELECT pg_catalog.{name}() + current_setting('clock.ahead')::interval"
            run(f"CREATE FUNCTION moved.{name}() RETURNS timestamptz LANGUAGE sql AS $${body}$$")
        # The catalog is searched first only if the path leaves it out.
        run("SET search_path = public, moved, pg_catalog")
        bind_defaults("moved")
        undo.callback(bind_defaults, "pg_catalog")
        clock = Clock(undo.enter_context(time_machine.travel(start)))
        clock.move_to(start)
        yield clock
