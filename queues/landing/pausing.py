"""Pauses of a queue and of its lanes. The queue's row must be locked to change one."""

from datetime import datetime

from accounts.actors import SERVICE, Actor
from queues.landing import transitions
from queues.models import Pause, Queue


def pause(queue: Queue, lane: str, reason: str, actor: Actor = SERVICE) -> None:
    queue.pauses.update_or_create(lane=lane, defaults={"reason": reason, "paused_by": actor.name})
    transitions.note_queue(queue, "paused", actor, lane=lane, reason=reason)


def pauses_in_force(queue: Queue, _now: datetime) -> list[Pause]:
    return list(queue.pauses.order_by("lane"))
