"""Every change of an entry's state, each with its audit event. The queue's row must be locked."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from accounts import audit, clock
from accounts.actors import SERVICE, Actor
from queues.engine.findings import Finding, printable
from queues.landing import ledger, task_queues
from queues.models import Entry, Queue
from queues.states import State
from workitems.services import landing as work

# An outage is tried again in place this often, before the entry steps aside for others.
_QUICK_RETRIES = 2
_LONGEST_BACKOFF_SECONDS = 120

_BEFORE_LANDING = {State.QUEUED, State.WAITING, State.STAGING, State.VERIFYING}
_COMES_FROM = {
    State.QUEUED: {*_BEFORE_LANDING, State.LANDING},
    State.WAITING: _BEFORE_LANDING,
    State.STAGING: {State.QUEUED},
    State.VERIFYING: {State.STAGING},
    State.LANDING: {State.VERIFYING},
    State.LANDED: {*_BEFORE_LANDING, State.LANDING},
    State.REJECTED: _BEFORE_LANDING,
    State.WOULD_LAND: {State.VERIFYING},
    State.CANCELLED: _BEFORE_LANDING,
    State.SUPERSEDED: _BEFORE_LANDING,
}


def note(entry: Entry, what: str, actor: Actor = SERVICE, **data: Any) -> None:
    repository = entry.queue.repository_name
    audit.record(actor, f"entry.{what}", entry.subject, repository=repository, **data)
    if entry.pull_id:
        task_queues.poll_soon(entry.queue.target.repository_id)


def note_queue(queue: Queue, what: str, actor: Actor = SERVICE, **data: Any) -> None:
    where = {"repository": queue.repository_name, "target": queue.target.branch}
    audit.record(actor, f"queue.{what}", queue.subject, **where, **data)


def move(
    entry: Entry, state: State, reason: Finding | None = None, actor: Actor = SERVICE, **data: Any
) -> None:
    if entry.state not in _COMES_FROM[state]:
        raise RuntimeError(f"{entry} cannot go from {entry.state} to {state}")
    data |= audit.change("state", entry.state, state)
    entry.state, entry.nudged_at = state, None
    entry.reason = as_reason(reason) if reason else None
    entry.save()
    note(entry, state, actor, **(entry.reason or {}), **data)


def as_reason(finding: Finding) -> dict[str, str]:
    told = finding.as_dict()
    return {key: told[key] for key in ("code", "message", "hint")}


def release(entry: Entry) -> None:
    """End any claim. Its holder can write nothing more, and stops when it next renews."""
    entry.fence += 1
    entry.claim_expires_at = entry.nudged_at = None


def requeue(entry: Entry, why: str, actor: Actor = SERVICE) -> None:
    """Start again, keeping its place."""
    release(entry)
    entry.candidate = entry.beneath = entry.fault = None
    entry.broken_tip = ""
    move(entry, State.QUEUED, actor=actor, message=why)


def overtake(entry: Entry, obstacle: str = "") -> None:
    entry.overtaken += 1
    requeue(entry, f"The target has moved to {entry.queue.tip[:10]}. {printable(obstacle)}".strip())


def pass_verification(entry: Entry) -> None:
    candidate = entry.candidate
    assert candidate is not None
    candidate.verified_at = clock.now()
    candidate.save(update_fields=["verified_at"])
    release(entry)
    entry.reason = None
    entry.save()
    note(entry, "verified", commit=candidate.sha)
    if entry.is_shadow:
        end(entry, State.WOULD_LAND, allocations=candidate.allocations)


def fail(entry: Entry, findings: Sequence[Finding]) -> None:
    """The planner rejects it once the failure is known to be its own."""
    release(entry)
    entry.fault = [finding.as_dict() for finding in findings]
    entry.save()
    if entry.beneath_id:
        note(entry, "failed", SERVICE, **as_reason(findings[0]))


def try_alone_later(entry: Entry, finding: Finding) -> None:
    """For a failure on top of others that says nothing of the entry by itself."""
    beneath = entry.beneath
    requeue(entry, f"It is tried again when those ahead have ended. {printable(finding.message)}")
    entry.beneath, entry.fault = beneath, []
    entry.save()


def reject(entry: Entry, findings: Sequence[Finding]) -> None:
    entry.findings = entry.findings if entry.candidate else []
    add_findings(entry, findings)
    end(entry, State.REJECTED, findings[0])


def add_findings(entry: Entry, findings: Sequence[Finding]) -> None:
    told = [finding.as_dict() for finding in findings]
    entry.findings = [*(old for old in entry.findings if old not in told), *told]


def wait(entry: Entry, reason: Finding) -> None:
    """Step out of its lanes. It returns behind those that are staged by then."""
    release(entry)
    entry.candidate = entry.beneath = entry.fault = entry.placed_at = None
    entry.overtaken = 0
    move(entry, State.WAITING, reason)


def step_aside(entry: Entry, reason: Finding) -> None:
    """For an outage that trying again at once would not mend."""
    entry.not_before = clock.now() + timedelta(seconds=_LONGEST_BACKOFF_SECONDS)
    wait(entry, reason)


def back_off(entry: Entry, reason: Finding) -> None:
    entry.outages += 1
    delay = min(2 ** min(entry.outages - 1, 10), _LONGEST_BACKOFF_SECONDS)
    entry.not_before = clock.now() + timedelta(seconds=delay)
    # In `landing` a push may have arrived, so it stays until the remote can say.
    is_brief = entry.outages <= _QUICK_RETRIES and reason.code == "unavailable"
    if not is_brief and entry.state != State.LANDING:
        return wait(entry, reason)
    release(entry)
    entry.reason = as_reason(reason)
    entry.save()
    return note(entry, "deferred", SERVICE, seconds=delay, **entry.reason)


def end(
    entry: Entry,
    state: State,
    reason: Finding | None = None,
    actor: Actor = SERVICE,
    *,
    tells_item: bool = True,
    **data: Any,
) -> None:
    release(entry)
    entry.ended_at = clock.now()
    move(entry, state, reason, actor, **data)
    if entry.is_shadow:
        entry.candidates.update(pack=None)
    if state is State.LANDED:
        ledger.record_landing(entry)
    if state is State.LANDED and entry.candidate:
        entry.queue.entries.live().filter(beneath=entry.candidate).update(beneath=None)
    if entry.work_item_id is None:
        return
    # Any that build on this one can now be judged.
    entry.queue.entries.live().filter(reason__code="held").update(not_before=None)
    if not tells_item:
        return
    if state is State.LANDED:
        work.complete(entry.work_item_id, entry.queue.target.repository_id, entry=entry.pk)
    elif state is State.WOULD_LAND:
        work.set_aside(entry.work_item_id, entry=entry.pk)
    else:
        why = {**(entry.reason or {}), "entry": entry.pk}
        why |= {"stale_base": reason.stale_base} if reason and reason.stale_base else {}
        work.take_back(actor, entry.work_item_id, why, is_rejected=state is State.REJECTED)
