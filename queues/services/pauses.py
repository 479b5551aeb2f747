"""Stop a queue or one of its lanes, and let it go on."""

from accounts.actors import Actor
from accounts.errors import Conflict, Malformed, Refusal
from accounts.models import Role
from queues.landing import pausing, scheduling, transitions
from queues.landing.planner import WHOLE_QUEUE
from queues.models import Queue


def pause(actor: Actor, queue: Queue, *, reason: str, lane: str = WHOLE_QUEUE) -> None:
    """A push that has already begun finishes. Everything else stops and waits."""
    actor.require(Role.ADMIN, to="pause a queue", repository=queue.repository_name)
    if not reason.strip():
        raise Malformed("A pause needs a reason.", "Add `--reason TEXT`.")
    with scheduling.changing(queue.pk) as queue:
        if lane not in (WHOLE_QUEUE, *queue.lanes):
            lanes = ", ".join(queue.lanes) or "not known until something is submitted"
            raise Refusal(f"There is no lane {lane!r}. The lanes are {lanes}.", code="unknown_lane")
        pausing.pause(queue, lane, reason, actor)


def resume(actor: Actor, queue: Queue, *, lane: str | None = None, reason: str = "") -> None:
    """End one pause, or with no lane named, all of them."""
    actor.require(Role.ADMIN, to="resume a queue", repository=queue.repository_name)
    with scheduling.changing(queue.pk) as queue:
        pauses = list(queue.pauses.all() if lane is None else queue.pauses.filter(lane=lane))
        if lane and not pauses:
            raise Conflict(f"The lane {lane!r} has no pause of its own.", code="not_paused")
        for ended in pauses:
            ended.delete()
            transitions.note_queue(queue, "resumed", actor, lane=ended.lane, reason=reason)
