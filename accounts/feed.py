"""Read the audit trail forward, and skip nothing.

An event's id is given before its transaction commits, so a later id can show before an earlier one.
A reader therefore stops at a horizon below which no id can still appear.
"""

import json
import time
from collections.abc import Iterator

from django.core.serializers.json import DjangoJSONEncoder
from django.db import connection
from django.db.models import Max, QuerySet

from accounts import long_polls
from accounts.models import Event

FIELDS = ("id", "at", "actor", "action", "repository", "subject", "data")
_PAGE_ROWS = 2000
_PATIENCE_SECONDS = 2
# A transaction takes this lock before it is given an id, and holds it until it has ended.
_WRITERS = """
    SELECT virtualtransaction FROM pg_locks
    WHERE relation = %s::regclass AND mode = 'RowExclusiveLock' AND pid <> pg_backend_pid()
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


def horizon() -> int:
    """Every event up to this id that will ever be is there now. 0 while a writer is slow."""
    last = Event.objects.aggregate(last=Max("pk"))["last"] or 0
    earlier, deadline = _writers(), time.monotonic() + _PATIENCE_SECONDS
    while earlier:
        if time.monotonic() > deadline:
            return 0
        time.sleep(0.01)
        earlier &= _writers()
    return int(last)


def readable_after(events: QuerySet[Event], *, after: int, wait: float = 0) -> QuerySet[Event]:
    """Those that can be read from that cursor, once there are any or the seconds have passed."""
    long_polls.until(events.filter(pk__gt=after).exists, wait)
    return events.filter(pk__lte=horizon())


def as_lines(events: QuerySet[Event]) -> Iterator[str]:
    """JSON Lines, oldest first."""
    last = 0
    # In pages, since a cursor on the server would not outlast a pooler's transaction.
    while rows := list(events.filter(pk__gt=last).order_by("pk").values(*FIELDS)[:_PAGE_ROWS]):
        yield from (json.dumps(row, cls=DjangoJSONEncoder) + "\n" for row in rows)
        last = rows[-1]["id"]


def _writers() -> set[str]:
    with connection.cursor() as cursor:
        cursor.execute(_WRITERS, [Event._meta.db_table])
        return {name for (name,) in cursor.fetchall()}
