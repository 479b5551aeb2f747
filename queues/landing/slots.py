"""Share the workers that verify among repositories, and within one among its lanes."""

from collections import Counter

from django.conf import settings
from django.db import connection
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from queues.models import Entry
from queues.states import State

_REPOSITORY = "queue__target__repository"
# Keeps this lock's keys apart from those of any other.
_LOCK_CLASS = 7301


def waiting_in_turn() -> list[int]:
    """First those whose repository, and then whose lanes, have the fewest running."""
    rows = _unverified().order_by("placed_at", "pk")
    running: Counter[object] = Counter()
    for repository, queue, lanes in rows.filter(_is_claimed()).values_list(
        _REPOSITORY, "queue", "lanes"
    ):
        running.update([repository, *((queue, lane) for lane in lanes)])
    due = rows.exclude(_is_claimed()).exclude(claim__enqueued_at=None)
    turns = [
        (running[repository], max(running[queue, lane] for lane in lanes), at, pk)
        for at, (pk, repository, queue, lanes) in enumerate(
            due.values_list("pk", _REPOSITORY, "queue", "lanes")
        )
        if running[repository] < settings.FACTORYOPS_MOST_VERIFICATIONS
    ]
    urgent = list(due.filter(is_emergency=True).values_list("pk", flat=True))
    return [*urgent, *(pk for *_turn, pk in sorted(turns) if pk not in urgent)]


def has_room(repository_id: int) -> bool:
    """The answer holds until the transaction ends, also for the repository's other targets."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(%s, %s::int)", [_LOCK_CLASS, repository_id])
    running = _unverified().filter(_is_claimed(), **{_REPOSITORY: repository_id})
    return bool(running.count() < settings.FACTORYOPS_MOST_VERIFICATIONS)


def _unverified() -> QuerySet[Entry]:
    return Entry.objects.live().filter(
        state=State.VERIFYING, candidate__verification__passed_at=None
    )


def _is_claimed() -> Q:
    return Q(claim__expires_at__gt=Now())
