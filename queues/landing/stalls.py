"""Notice a queue in which entries stand in line and none ends."""

from datetime import timedelta

from django.conf import settings

from accounts import clock
from queues.landing import transitions
from queues.landing.states import State
from queues.models import Queue


def note(queue: Queue) -> None:
    """The caller holds its lock, and saves it."""
    now = clock.now()
    limit = now - timedelta(minutes=settings.FACTORYOPS_STALL_MINUTES)
    standing = queue.entries.live().exclude(state=State.WAITING).filter(submitted_at__lt=limit)
    if not standing.exists() or queue.entries.filter(ended_at__gt=limit).exists():
        queue.stalled_at = None
    elif queue.stalled_at is None:
        queue.stalled_at = now
        transitions.note_queue(queue, "stalled")
