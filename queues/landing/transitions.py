"""Every change of an entry's state, each with its audit event. The queue's row must be locked."""

from collections.abc import Sequence
from typing import Any

from django.db.models import BigIntegerField, F, Field, Func, Value
from django.db.models.functions import Cast

from accounts import audit, clock
from accounts.actors import SERVICE, Actor
from queues.engine.findings import Finding, printable
from queues.engine.pipeline.merged_files import naming_merged
from queues.landing import ledger, reverts, task_queues
from queues.models import Entry, EntryClaim, EntryOutcome, Queue, Verification
from queues.states import State
from workitems.services import landing as work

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
    if entry.pull:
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
    entry.state = state
    entry.reason = as_reason(reason) if reason else None
    entry.save()
    note(entry, state, actor, **(entry.reason or {}), **data)


def as_reason(finding: Finding) -> dict[str, str]:
    fields = finding.as_dict()
    return {key: fields[key] for key in ("code", "message", "hint")}


def release(entry: Entry) -> None:
    """End any claim. Its holder can write nothing more, and stops when it next renews.

    This also saves whatever the caller has changed on `entry.claim`.
    """
    entry.claim.fence += 1
    entry.claim.expires_at = entry.claim.enqueued_at = None
    entry.claim.save()


def requeue(entry: Entry, why: str, actor: Actor = SERVICE) -> None:
    """Start again, keeping its place."""
    entry.claim.broken_tip = ""
    release(entry)
    _drop_candidate(entry)
    move(entry, State.QUEUED, actor=actor, message=printable(why))


def _drop_candidate(entry: Entry) -> None:
    if entry.is_in_train:
        entry.left_train_at = clock.now()
    entry.candidate = entry.stacked_on = entry.pending_failure = None
    entry.lands_with = entry.last_verification = None


def overtake(entry: Entry, obstacle: str = "") -> None:
    entry.overtaken += 1
    requeue(entry, f"The target has moved to {entry.queue.tip[:10]}. {obstacle}".strip())


def pass_verification(entry: Entry) -> None:
    candidate, now = entry.candidate, clock.now()
    assert candidate is not None
    if verification := candidate.verification:
        verification.passed_at = now
        verification.save(update_fields=["passed_at"])
    else:
        verification = entry.queue.verifications.create(sha=candidate.sha, passed_at=now)
        candidate.verification = verification
        candidate.save(update_fields=["verification"])
    release(entry)
    entry.reason = None
    entry.save()
    note(entry, "verified", commit=verification.sha)
    if entry.is_shadow:
        end(entry, State.WOULD_LAND, allocations=candidate.allocations)


def fail(entry: Entry, findings: Sequence[Finding]) -> None:
    """The planner rejects it once the failure is known to be its own."""
    release(entry)
    entry.pending_failure = [finding.as_dict() for finding in findings]
    entry.save()
    if entry.stacked_on_id:
        note(entry, "failed", SERVICE, **as_reason(findings[0]))


def try_alone_later(entry: Entry, why: str) -> None:
    """For a failure on top of others that says nothing of the entry by itself."""
    stacked_on = entry.stacked_on
    requeue(entry, f"It is tried again when those ahead have ended. {why}")
    entry.stacked_on, entry.pending_failure = stacked_on, []
    entry.save()


def reject(entry: Entry, findings: Sequence[Finding]) -> None:
    entry.findings = entry.findings if entry.candidate else []
    findings = [naming_merged(findings[0], entry.findings), *findings[1:]]
    add_findings(entry, findings)
    end(entry, State.REJECTED, findings[0])


def add_findings(entry: Entry, findings: Sequence[Finding]) -> None:
    added = [finding.as_dict() for finding in findings]
    entry.findings = [*(old for old in entry.findings if old not in added), *added]


def wait(entry: Entry, reason: Finding) -> None:
    """Step out of its lanes. It returns behind those that are staged by then."""
    release(entry)
    _drop_candidate(entry)
    entry.placed_at = None
    entry.overtaken, entry.borrowed_lanes = 0, []
    move(entry, State.WAITING, reason)


def wait_for_target(entry: Entry, tip: str, reason: Finding) -> None:
    entry.claim.broken_tip = tip
    wait(entry, reason)


def end(
    entry: Entry,
    state: State,
    reason: Finding | None = None,
    actor: Actor = SERVICE,
    *,
    tells_item: bool = True,
    **data: Any,
) -> None:
    """`data` goes into the event. For one that lands, it holds `commit` and `allocations`."""
    release(entry)
    entry.outcome = EntryOutcome.objects.create(
        entry=entry,
        ended_at=clock.now(),
        landed_sha=data.get("commit", ""),
        allocations=data.get("allocations", []),
    )
    move(entry, state, reason, actor, **data)
    if entry.is_shadow:
        entry.candidates.update(pack=None)
    if state is State.LANDED:
        ledger.record_landing(entry)
    if state is State.LANDED and entry.candidate:
        entry.queue.entries.live().filter(stacked_on=entry.candidate).update(stacked_on=None)
    if state is State.LANDED and entry.candidate and entry.is_in_train:
        live = entry.queue.entries.live().values("candidate__verification")
        landed = Cast(Value(entry.candidate.pk), BigIntegerField())
        rest = Func(F("stands_on"), landed, function="array_remove", output_field=Field())
        Verification.objects.filter(pk__in=live).update(stands_on=rest)
    if state is State.LANDED and entry.reverts:
        note(entry.reverts, "reverted", by=entry.pk, commit=entry.landed_sha)
        reverts.tell_work_item(entry)
    if entry.work_item_id is None:
        return
    # Any that build on this one can now be judged.
    held = entry.queue.entries.live().filter(reason__code="held")
    EntryClaim.objects.filter(entry__in=held).update(not_before=None)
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
