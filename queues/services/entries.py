"""What people and agents can do to an entry."""

from accounts import audit
from accounts.actors import Actor
from accounts.errors import Conflict
from accounts.models import Role
from queues.engine.findings import Finding
from queues.landing import scheduling, transitions
from queues.models import Entry
from queues.services import approvals, submissions
from queues.states import State


def cancel(actor: Actor, entry: Entry, reason: str = "") -> Entry:
    submissions.require_control(actor, entry, to="cancel")
    with scheduling.changing(entry.queue_id) as queue:
        entry = queue.entries.get(pk=entry.pk)
        if entry.state != State.CANCELLED:
            _require_before_landing(entry, "cancelled")
            message = f"Cancelled by {actor.name}" + (f": {reason}" if reason else ".")
            why = Finding("cancelled", message, f"`factoryops retry {entry.pk}` queues it again.")
            transitions.end(entry, State.CANCELLED, why, actor)
    return entry


def approve(actor: Actor, entry: Entry, reason: str = "") -> Entry:
    actor.require(Role.AGENT, to="approve an entry", repository=entry.queue.repository_name)
    with scheduling.changing(entry.queue_id) as queue:
        entry = queue.entries.get(pk=entry.pk)
        is_repeat = entry.given_approvals.filter(approver=actor.account).exists() or (
            entry.approved_by and actor.has(Role.ADMIN)
        )
        if entry.is_open or not is_repeat:
            _require_before_landing(entry, "approved")
            approvals.give(actor, entry, reason)
    return entry


def prioritize(actor: Actor, entry: Entry, priority: int, reason: str = "") -> Entry:
    submissions.require_priority(actor, priority)
    submissions.require_control(actor, entry, to="prioritize")
    with scheduling.changing(entry.queue_id) as queue:
        entry = queue.entries.get(pk=entry.pk)
        _require_before_landing(entry, "given a priority")
        if priority == entry.priority:
            return entry
        change = audit.change("priority", entry.priority, priority) | {"reason": reason}
        entry.priority = priority
        entry.save(update_fields=["priority"])
        transitions.note(entry, "prioritized", actor, priority=priority, **change)
    return entry


def _require_before_landing(entry: Entry, done: str) -> None:
    if entry.state == State.LANDING:
        message = f"{entry} is being pushed, and can no longer be {done}."
        raise Conflict(message, f"Run `factoryops status {entry.pk}`.", code="already_landing")
    if not entry.is_live:
        raise Conflict(f"{entry} has ended as {entry.state}.", code="already_ended")
