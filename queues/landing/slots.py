"""Share the workers that verify among repositories, and within one among its lanes."""

from collections import Counter

from django.conf import settings
from django.db import connection
from django.db.models import BooleanField, ExpressionWrapper, Q, QuerySet
from django.db.models.functions import Now

from queues.models import Entry
from queues.states import State
from registry.remotes.waiting import current_slot

_REPOSITORY = "queue__target__repository"
# Keeps this lock's keys apart from those of any other.
_LOCK_CLASS = 7301


def waiting_in_turn() -> list[int]:
    """First those whose repository, and then whose lanes, have the fewest running.

    The train counts as lanes of its own. On a tie proofs go first, since they fill its batches.
    """
    is_in_train = ExpressionWrapper(Q(candidate__train_place__isnull=False), BooleanField())
    rows = _unverified().annotate(in_train=is_in_train).order_by("placed_at", "pk")
    fields = (_REPOSITORY, "queue", "in_train", "lanes")
    running: Counter[object] = Counter()
    for repository, queue, in_train, lanes in rows.filter(_is_claimed()).values_list(*fields):
        running.update([repository, *((queue, in_train, lane) for lane in lanes)])
    due = rows.exclude(_is_claimed()).exclude(claim__enqueued_at=None)
    turns = [
        (running[repository], max(running[queue, in_train, n] for n in lanes), in_train, at, pk)
        for at, (pk, repository, queue, in_train, lanes) in enumerate(
            due.values_list("pk", *fields)
        )
        if running[repository] < settings.FACTORYOPS_MOST_VERIFICATIONS
    ]
    urgent = list(due.filter(is_emergency=True).values_list("pk", flat=True))
    return [*urgent, *(pk for *_turn, pk in sorted(turns) if pk not in urgent)]


def free_for(repository_id: int) -> int:
    """0 at the repository's cap. That holds, for all its targets, until the transaction ends."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(%s, %s::int)", [_LOCK_CLASS, repository_id])
    running = list(_unverified().filter(_is_claimed()).values_list(_REPOSITORY, flat=True))
    allowed = max(settings.FACTORYOPS_MOST_VERIFICATIONS - running.count(repository_id), 0)
    # Other workers' slots are not known here. Leaving them out only makes batches larger.
    slot = current_slot.get()
    return int(min(allowed, max(slot.count - len(running), 1)) if slot else allowed)


def _unverified() -> QuerySet[Entry]:
    return Entry.objects.live().filter(
        state=State.VERIFYING, candidate__verification__passed_at=None
    )


def _is_claimed() -> Q:
    return Q(claim__expires_at__gt=Now())
