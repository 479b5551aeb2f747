"""Pauses of a queue and of its lanes. The queue's row must be locked to change one."""

from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from accounts.actors import SERVICE, Actor
from accounts.queries import compiled_once
from queues.engine.findings import Finding
from queues.landing import transitions
from queues.models import Pause, Queue


def pause(queue: Queue, lane: str, reason: str, actor: Actor = SERVICE) -> None:
    """Until it is resumed. Timed pauses of the lane stay as they are."""
    values = {"reason": reason, "paused_by": actor.name}
    queue.pauses.update_or_create(lane=lane, starts_at=None, defaults=values)
    transitions.note_queue(queue, "paused", actor, lane=lane, reason=reason)


def pauses_in_force(queue: Queue, now: datetime) -> list[Pause]:
    """The one that lasts longest comes first, since that is what an entry waits for."""
    pauses = [pause for pause in _pauses_of(queue.pk) if pause.is_in_force(now)]
    for pause in pauses:
        pause.queue = queue
    return pauses


@compiled_once
def _pauses_of(queue_id: int) -> QuerySet[Pause]:
    return Pause.objects.filter(queue=queue_id).order_by("-until", "lane", "pk")


def as_reason(pause: Pause) -> Finding:
    resume = f"`factoryops resume --repo {pause.queue.repository_name}`"
    message = f"{pause} was paused by {pause.paused_by}: {pause.reason}"
    if pause.until is None:
        return Finding("paused", message, f"An administrator can resume it. They run {resume}.")
    hint = f"The pause lasts {pause.when}. An administrator can end it sooner. They run {resume}."
    return Finding("paused", message, hint)


def begin(pause: Pause, actor: Actor = SERVICE) -> None:
    pause.has_begun = True
    pause.save()
    note(pause, "paused", actor)


def end(pause: Pause, now: datetime, actor: Actor = SERVICE, *, reason: str) -> None:
    """A weekly one comes back at its next time."""
    note(pause, "resumed", actor, reason=reason)
    if pause.is_weekly and pause.until:
        pause.starts_at, pause.until = pause.next_time(ending_after=max(now, pause.until))
        pause.has_begun = False
        pause.save()
    else:
        pause.delete()


def keep_time(queue: Queue, now: datetime) -> None:
    """Record the starts and ends that have come."""
    for timed in queue.pauses.filter(starts_at__lte=now).order_by("starts_at", "pk"):
        if not timed.has_begun:
            begin(timed)
        if timed.until and timed.until <= now:
            end(timed, now, reason="Its time is over.")
            if timed.is_weekly and timed.is_in_force(now):
                begin(timed)


def note(pause: Pause, what: str, actor: Actor, **data: Any) -> None:
    details: dict[str, Any] = {"lane": pause.lane, "reason": pause.reason}
    if pause.starts_at:
        details |= {"pause": pause.pk, "paused_by": pause.paused_by, "weekly": pause.is_weekly}
        details |= {"starts_at": pause.starts_at, "until": pause.until}
        details |= {"time_zone": pause.time_zone}
    transitions.note_queue(pause.queue, what, actor, **(details | data))
