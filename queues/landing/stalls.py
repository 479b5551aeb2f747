"""Notice a queue in which entries stand in line and none ends."""

from datetime import datetime, timedelta

from django.conf import settings

from accounts import clock
from accounts.models import Event
from queues.landing import transitions
from queues.landing.states import State
from queues.models import Queue


def note(queue: Queue) -> None:
    """The caller holds its lock, and saves it."""
    now, minutes = clock.now(), settings.FACTORYOPS_STALL_MINUTES
    if minutes <= 0 or not _has_stood_still(queue, since=now - timedelta(minutes=minutes)):
        queue.stalled_at = None
    elif queue.stalled_at is None:
        queue.stalled_at = now
        transitions.note_queue(queue, "stalled")


def _has_stood_still(queue: Queue, *, since: datetime) -> bool:
    old = queue.entries.live().exclude(state=State.WAITING).filter(submitted_at__lt=since)
    standing = {entry.subject for entry in old.only("queue")}
    if not standing or queue.entries.filter(ended_at__gt=since).exists():
        return False
    # Time spent waiting, as for an approval, is no time in line.
    back = Event.objects.filter(subject__in=standing, at__gt=since, data__before__state="waiting")
    return bool(standing - set(back.values_list("subject", flat=True)))
