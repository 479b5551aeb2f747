"""The lock on a queue, and carrying out the planner's decisions under it."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.db.models.functions import Now

from accounts import clock
from queues.engine.findings import Finding
from queues.landing import ledger, task_queues, transitions
from queues.landing.approvals.judging import why_it_waits
from queues.landing.planner import (
    PRIORITY_STEP,
    WHOLE_QUEUE,
    Decision,
    EntrySnapshot,
    QueueSnapshot,
    plan,
)
from queues.models import Entry, Pause, Queue, Reservation
from queues.states import State, Step

logger = logging.getLogger(__name__)

ENQUEUE_AGAIN_AFTER = timedelta(seconds=10)
# A look that is lost, or hangs, is asked for again after this. One that ends sets its own time.
CHECK_AGAIN_AFTER = timedelta(seconds=30)
_ONLY_IN_LINE = Q(
    state=State.QUEUED,
    placed_at=None,
    nudged_at=None,
    fault__isnull=True,
    forge_wait__isnull=True,
    is_emergency=False,
    protected_paths=[],
) & ~Q(approvals__contains=[{"is_met": False}])


@contextmanager
def changing(queue_id: int) -> Iterator[Queue]:
    """Lock the queue for a change, and afterwards set going whatever that makes due."""
    with transaction.atomic():
        queue = lock(queue_id)
        yield queue
        advance(queue)


def lock(queue_id: int) -> Queue:
    queues = Queue.objects.select_related("target__repository")
    return queues.select_for_update(of=["self"], no_key=True).get(pk=queue_id)


def live_entries(queue: Queue) -> list[Entry]:
    return _without_large_fields(queue.entries.live())


def decide(queue: Queue, entries: Sequence[Entry], now: datetime) -> dict[int, Decision]:
    return _plan(queue, entries, now, list(queue.pauses.all()), ledger.holds_on(queue, now))


def advance(queue: Queue) -> dict[int, Decision]:
    """The decisions leave out entries that can only go on standing in line."""
    now = clock.now()
    pauses, holds = list(queue.pauses.order_by("lane")), ledger.holds_on(queue, now)
    entries = live_entries(queue) if pauses or holds else _at_the_front(queue)
    decisions = _plan(queue, entries, now, pauses, holds)
    if failed := [entry for entry in entries if decisions[entry.pk].reject]:
        for entry in failed:
            transitions.reject(entry, list(map(Finding.from_dict, entry.fault or ())))
        return advance(queue)
    for entry in entries:
        decision = decisions[entry.pk]
        if decision.wait:
            _keep_waiting(entry, decision.wait, pauses, holds)
        elif decision.requeue:
            _requeue(entry)
        _enqueue(entry, decision.step, now)
    if entries and queue.look_due_at is None:
        queue.look_due_at = now
        queue.save(update_fields=["look_due_at"])
    return decisions


def tick() -> None:
    """Resume whatever is due, whichever nudges were lost and whichever workers died."""
    watched = Queue.objects.filter(look_due_at__isnull=False).values_list("pk", flat=True)
    for queue_id in watched:
        try:
            with changing(queue_id):
                due = Queue.objects.filter(pk=queue_id, look_due_at__lte=Now())
                if due.update(look_due_at=Now() + CHECK_AGAIN_AFTER):
                    task_queues.enqueue_check(queue_id)
        except Exception:  # one queue's trouble must not stall the others
            logger.exception("Queue %s could not be advanced", queue_id)


def _at_the_front(queue: Queue) -> list[Entry]:
    """Of those that only stand in the same lanes, the first blocks all that the others would."""
    live = queue.entries.live()
    rank = F("submitted_at") - F("priority") * PRIORITY_STEP
    first = live.filter(_ONLY_IN_LINE).order_by("lanes", rank, "pk").distinct("lanes")
    return _without_large_fields(live.filter(~_ONLY_IN_LINE | Q(pk__in=first.values("pk"))))


def _without_large_fields(entries: QuerySet[Entry]) -> list[Entry]:
    return list(
        entries.select_related("candidate").defer(
            "changed_paths",
            "findings",
            "verdicts",
            "review_facts",
            "forge_reviews",
            "candidate__pack",
        )
    )


def _plan(
    queue: Queue,
    entries: Sequence[Entry],
    now: datetime,
    pauses: Sequence[Pause],
    holds: list[Reservation],
) -> dict[int, Decision]:
    # In shadow mode nothing lands, so each entry is judged on the target alone.
    window = 1 if queue.target.repository.is_shadow else queue.window or 1
    situation = QueueSnapshot(queue.tip, now, {pause.lane for pause in pauses}, window)
    paths = {}
    if any(entry.overtaken or entry.is_emergency for entry in entries):
        rivals = queue.entries.live().filter(
            Q(overtaken__gt=0) | Q(is_emergency=True) | Q(candidate__verified_at__isnull=False)
        )
        paths = {one.pk: frozenset(one.paths) for one in rivals.only("queue", "changed_paths")}
    snapshots = (_snapshot(e, now, holds, paths.get(e.pk, frozenset())) for e in entries)
    return {decision.entry: decision for decision in plan(snapshots, situation)}


def _enqueue(entry: Entry, step: Step | None, now: datetime) -> None:
    if step and (not entry.nudged_at or now - entry.nudged_at > ENQUEUE_AGAIN_AFTER):
        Entry.objects.filter(pk=entry.pk).update(nudged_at=now)
        task_queues.enqueue_step(entry.pk, step)
    elif entry.nudged_at and not step:
        # That nudge will find nothing due, so the entry's next turn needs a new one.
        Entry.objects.filter(pk=entry.pk).update(nudged_at=None)


def _snapshot(
    entry: Entry, now: datetime, holds: list[Reservation], paths: frozenset[str]
) -> EntrySnapshot:
    candidate = entry.candidate
    return EntrySnapshot(
        id=entry.pk,
        state=State(entry.state),
        branch=entry.branch,
        lanes=entry.lanes,
        submitted_at=entry.submitted_at,
        priority=entry.priority,
        placed_at=entry.placed_at,
        is_claimed=entry.claim_expires_at is not None and entry.claim_expires_at > now,
        not_before=entry.not_before,
        candidate=entry.candidate_id,
        beneath=entry.beneath_id,
        fits_tip=candidate.fits_tip if candidate else "",
        has_failed=entry.fault is not None,
        changes_rules=bool(entry.protected_paths),
        paths=paths,
        verified_at=candidate.verified_at if candidate else None,
        needs_approval=entry.needs_approval,
        is_held=ledger.hold_against(entry, holds) is not None,
        broken_tip=entry.broken_tip,
        overtaken=entry.overtaken,
        is_emergency=entry.is_emergency,
        forge_wait=entry.forge_wait["code"] if entry.forge_wait else "",
        is_at_forge=bool(candidate and candidate.is_at_forge),
    )


def _requeue(entry: Entry) -> None:
    is_back = entry.state == State.WAITING
    transitions.requeue(
        entry, "It is tried again." if is_back else "What is ahead of it has changed."
    )


def _keep_waiting(
    entry: Entry, code: str, pauses: Sequence[Pause], holds: list[Reservation]
) -> None:
    if entry.forge_wait:
        reason = Finding(**entry.forge_wait)
    elif code == "needs_approval":
        reason = why_it_waits(entry)
    elif code == "paused":
        pause = next(pause for pause in pauses if pause.lane in (WHOLE_QUEUE, *entry.lanes))
        hint = f"An administrator runs `factoryops resume --repo {entry.queue.repository_name}`."
        reason = Finding(code, f"{pause} was paused by {pause.paused_by}: {pause.reason}", hint)
    elif code == "held" and (hold := ledger.hold_against(entry, holds)):
        hint = f"It goes on when the hold ends, or after `factoryops reserve release {hold.pk}`."
        reason = Finding(code, f"{hold.holder} holds {hold.namespace}.", hint)
    else:
        # The step that met the trouble has said what it is.
        return
    if entry.state != State.WAITING or entry.reason != transitions.as_reason(reason):
        entry.broken_tip, entry.not_before = "", None
        transitions.wait(entry, reason)
