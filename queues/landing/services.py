"""What people and agents can do to entries and queues. The API and the admin both call these."""

from collections.abc import Callable
from dataclasses import replace

from accounts import audit
from accounts.actors import Actor
from accounts.errors import Conflict, Malformed, Refusal
from accounts.models import Role
from queues.approvals import giving
from queues.engine.findings import Finding
from queues.landing import scheduling, submitting, transitions
from queues.landing.planner import WHOLE_QUEUE
from queues.landing.states import State
from queues.models import Entry, Queue


def cancel(actor: Actor, entry: Entry, reason: str = "") -> Entry:
    submitting.require_control(actor, entry, to="cancel")
    with scheduling.changing(entry.queue_id) as queue:
        entry = queue.entries.get(pk=entry.pk)
        if entry.state != State.CANCELLED:
            _require_before_landing(entry, "cancelled")
            message = f"Cancelled by {actor.name}" + (f": {reason}" if reason else ".")
            why = Finding("cancelled", message, f"`factoryops retry {entry.pk}` queues it again.")
            transitions.end(entry, State.CANCELLED, why, actor)
    return entry


def prepare_retry(actor: Actor, entry: Entry, reason: str = "") -> Callable[[], tuple[Entry, bool]]:
    """Ask the remote, and return the rest of the work: a new entry, or waking one that waits."""
    submitting.require_control(actor, entry, to="retry")
    if entry.state == State.LANDED:
        raise Conflict(f"{entry} has landed.", code="already_ended")
    if entry.is_live:
        return lambda: (_wake(actor, entry, reason), False)
    submission = replace(submitting.pin_again(entry), reason=reason)
    return lambda: submitting.submit(actor, submission)


def approve(actor: Actor, entry: Entry, reason: str = "") -> Entry:
    actor.require(Role.AGENT, to="approve an entry", repository=entry.queue.repository_name)
    with scheduling.changing(entry.queue_id) as queue:
        entry = queue.entries.get(pk=entry.pk)
        is_repeat = entry.given_approvals.filter(approver=actor.account).exists() or (
            entry.approved_by and actor.has(Role.ADMIN)
        )
        if entry.is_open or not is_repeat:
            _require_before_landing(entry, "approved")
            giving.give(actor, entry, reason)
    return entry


def prioritize(actor: Actor, entry: Entry, priority: int, reason: str = "") -> Entry:
    submitting.require_priority(actor, priority)
    submitting.require_control(actor, entry, to="prioritize")
    with scheduling.changing(entry.queue_id) as queue:
        entry = queue.entries.get(pk=entry.pk)
        _require_before_landing(entry, "given a priority")
        told = audit.change("priority", entry.priority, priority) | {"reason": reason}
        entry.priority = priority
        entry.save(update_fields=["priority"])
        transitions.note(entry, "prioritized", actor, priority=priority, **told)
    return entry


def pause(actor: Actor, queue: Queue, *, reason: str, lane: str = WHOLE_QUEUE) -> None:
    """A push that has already begun finishes. Everything else stops and waits."""
    actor.require(Role.ADMIN, to="pause a queue", repository=queue.repository_name)
    if not reason.strip():
        raise Malformed("A pause needs a reason.", "Add `--reason TEXT`.")
    with scheduling.changing(queue.pk) as queue:
        if lane not in (WHOLE_QUEUE, *queue.lanes):
            lanes = ", ".join(queue.lanes) or "not known until something is submitted"
            raise Refusal(f"There is no lane {lane!r}. The lanes are {lanes}.", code="unknown_lane")
        queue.pauses.update_or_create(
            lane=lane, defaults={"reason": reason, "paused_by": actor.name}
        )
        transitions.note_queue(queue, "paused", actor, lane=lane, reason=reason)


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


def _wake(actor: Actor, entry: Entry, reason: str) -> Entry:
    with scheduling.changing(entry.queue_id) as queue:
        entry = queue.entries.get(pk=entry.pk)
        if entry.state != State.WAITING or not (entry.broken_tip or entry.not_before):
            hint = (entry.reason or {}).get("hint", "")
            message = f"{entry} is {entry.state}, so there is nothing to try again."
            raise Conflict(message, hint, code="not_ended")
        entry.not_before, entry.outages = None, 0
        transitions.requeue(entry, f"It is tried again. {reason}".strip(), actor)
    return entry


def _require_before_landing(entry: Entry, done: str) -> None:
    if entry.state == State.LANDING:
        message = f"{entry} is being pushed, and can no longer be {done}."
        raise Conflict(message, f"Run `factoryops status {entry.pk}`.", code="already_landing")
    if not entry.is_live:
        raise Conflict(f"{entry} has ended as {entry.state}.", code="already_ended")
