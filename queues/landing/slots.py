"""Share the workers that verify among repositories, and within one among its lanes."""

from collections import Counter
from typing import Any

from django.conf import settings
from django.db import connection
from django.db.models import BooleanField, ExpressionWrapper, Q, QuerySet
from django.db.models.functions import Now

from accounts.queries import compiled_once
from queues.models import Entry
from queues.states import State
from registry.remotes.waiting import current_slot

_PLACE = ("queue__target__repository", "queue", "in_train", "lanes")
# Keeps this lock's keys apart from those of any other.
_LOCK_CLASS = 7301


def waiting_in_turn() -> list[int]:
    """First those whose repository, and then whose lanes, have the fewest running.

    The train counts as lanes of its own. On a tie proofs go first, since they fill its batches.
    """
    running: Counter[object] = Counter()
    for repository, queue, in_train, lanes in _running():
        running.update([repository, *((queue, in_train, lane) for lane in lanes)])
    due = _due()
    turns = [
        (running[repository], max(running[queue, in_train, n] for n in lanes), in_train, at, pk)
        for at, (pk, _is_emergency, repository, queue, in_train, lanes) in enumerate(due)
        if running[repository] < settings.FACTORYOPS_MOST_VERIFICATIONS
    ]
    urgent = [pk for pk, is_emergency, *_place in due if is_emergency]
    return [*urgent, *(pk for *_turn, pk in sorted(turns) if pk not in urgent)]


def free_for(repository_id: int) -> int:
    """0 at the repository's cap. That holds, for all its targets, until the transaction ends."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(%s, %s::int)", [_LOCK_CLASS, repository_id])
    running = [repository for repository, *_lanes in _running()]
    allowed = max(settings.FACTORYOPS_MOST_VERIFICATIONS - running.count(repository_id), 0)
    # Other workers' slots are not known here. Leaving them out only makes batches larger.
    slot = current_slot.get()
    return int(min(allowed, max(slot.count - len(running), 1)) if slot else allowed)


def is_kept_for_proofs(queue_id: int) -> bool:
    """Whether a batch would take this worker's last slot, just before a proof needs it.

    Proofs are short and fill the batch. Behind it, they would wait for a whole suite.
    """
    slot = current_slot.get()
    if slot is None or slot.count == 1 or len(_running()) != slot.count - 1:
        return False
    # Between one entry's staging and the next one's, there is only the first one's proof.
    if any(queue == queue_id and not in_train for *_rest, queue, in_train, _lanes in _due()):
        return True
    staging = Entry.objects.live().filter(queue=queue_id, state=State.STAGING)
    return staging.filter(_is_claimed()).exclude(namespaces=[]).exists()


@compiled_once
def _running() -> QuerySet[Entry, tuple[Any, ...]]:
    return _unverified().filter(_is_claimed()).values_list(*_PLACE)


@compiled_once
def _due() -> QuerySet[Entry, tuple[Any, ...]]:
    due = _unverified().exclude(_is_claimed()).exclude(claim__enqueued_at=None)
    return due.order_by("placed_at", "pk").values_list("pk", "is_emergency", *_PLACE)


def _unverified() -> QuerySet[Entry]:
    is_in_train = ExpressionWrapper(Q(candidate__train_place__isnull=False), BooleanField())
    verifying = Entry.objects.live().filter(state=State.VERIFYING).annotate(in_train=is_in_train)
    return verifying.filter(candidate__verification__passed_at=None)


def _is_claimed() -> Q:
    return Q(claim__expires_at__gt=Now())
