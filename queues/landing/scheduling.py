"""The lock on a queue, and carrying out the planner's decisions under it."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from accounts import clock
from accounts.queries import compiled_once
from queues.engine.findings import Finding
from queues.landing import backoff, batches, ledger, pausing, snapshotting, task_queues, transitions
from queues.landing.approvals.judging import why_it_waits
from queues.landing.planner import WHOLE_QUEUE, plan
from queues.landing.snapshots import Decision
from queues.models import Entry, EntryClaim, Pause, Queue, Reservation
from queues.states import State

logger = logging.getLogger(__name__)

ENQUEUE_AGAIN_AFTER = timedelta(seconds=10)
# A check that is lost, or hangs, is asked for again after this. One that ends sets its own time.
CHECK_AGAIN_AFTER = timedelta(seconds=30)


@contextmanager
def changing(queue_id: int) -> Iterator[Queue]:
    """Lock the queue for a change, and afterwards set going whatever that makes due."""
    with transaction.atomic():
        queue = lock(queue_id)
        yield queue
        advance(queue)


def lock(queue_id: int) -> Queue:
    (queue,) = _locked(queue_id)
    return queue


@compiled_once
def _locked(queue_id: int) -> QuerySet[Queue]:
    queues = Queue.objects.select_related("target__repository")
    return queues.select_for_update(of=["self"], no_key=True).filter(pk=queue_id)


def try_lock(queue_id: int) -> bool:
    rows = Queue.objects.select_for_update(no_key=True, skip_locked=True)
    return rows.filter(pk=queue_id).exists()


def decide(queue: Queue, now: datetime) -> dict[int, Decision]:
    """For every live entry, and with nothing done about it."""
    pauses, holds = pausing.pauses_in_force(queue, now), ledger.holds_on(queue, now)
    entries = snapshotting.of_entries(queue, now, holds, only_front=False)
    return {each.entry: each for each in plan(entries, snapshotting.of_queue(queue, now, pauses))}


def advance(queue: Queue) -> dict[int, Decision]:
    """The decisions leave out entries that can only go on standing in line."""
    now = clock.now()
    pauses, holds = pausing.pauses_in_force(queue, now), ledger.holds_on(queue, now)
    may_all_wait = pauses or holds or queue.is_remote_down
    snapshots = snapshotting.of_entries(queue, now, holds, only_front=not may_all_wait)
    decisions = {d.entry: d for d in plan(snapshots, snapshotting.of_queue(queue, now, pauses))}
    if _change_what_is_planned_on(queue, decisions.values()):
        return advance(queue)
    released = [d.entry for d in decisions.values() if d.wait or d.requeue or d.drops_verification]
    enqueued_at = {snapshot.id: snapshot.enqueued_at for snapshot in snapshots}
    for entry in _load(queue, released):
        if code := decisions[entry.pk].wait:
            _keep_waiting(entry, code, pauses, holds)
        elif decisions[entry.pk].requeue:
            _requeue(entry)
        else:
            batches.drop_verification(entry)
        enqueued_at[entry.pk] = entry.claim.enqueued_at
    for decision in decisions.values():
        _enqueue(decision, enqueued_at[decision.entry], now)
    if snapshots and queue.check_due_at is None:
        queue.check_due_at = now
        queue.save(update_fields=["check_due_at"])
    return decisions


def tick() -> None:
    """Resume whatever is due, whichever tasks were lost and whichever workers died."""
    watched = Queue.objects.filter(check_due_at__isnull=False).values_list("pk", flat=True)
    for queue_id in watched:
        try:
            with changing(queue_id):
                due = Queue.objects.filter(pk=queue_id, check_due_at__lte=Now())
                if due.update(check_due_at=Now() + CHECK_AGAIN_AFTER):
                    task_queues.enqueue_check(queue_id)
        except Exception:  # one queue's trouble must not stall the others
            logger.exception("Queue %s could not be advanced", queue_id)


def _change_what_is_planned_on(queue: Queue, decisions: Collection[Decision]) -> bool:
    """Returns whether there was any such decision, after which the others no longer hold."""
    rejected = [decision.entry for decision in decisions if decision.reject]
    suspects = [decision.entry for decision in decisions if decision.is_suspect]
    joining = [decision.entry for decision in decisions if decision.joins_train]
    for entry in _load(queue, rejected):
        transitions.reject(entry, list(map(Finding.from_dict, entry.pending_failure or ())))
    for entry in _load(queue, suspects):
        batches.suspect(entry)
    if joining:
        batches.join(queue, joining)
    return bool(rejected or suspects or joining)


def _load(queue: Queue, entry_ids: Sequence[int]) -> list[Entry]:
    if not entry_ids:
        return []
    large = ("changed_paths", "findings", "verdicts", "review_facts", "forge_state__reviews")
    return list(
        queue.entries.with_candidate().defer(*large).filter(pk__in=entry_ids).order_by("pk")
    )


def _enqueue(decision: Decision, enqueued_at: datetime | None, now: datetime) -> None:
    if decision.step and (not enqueued_at or now - enqueued_at > ENQUEUE_AGAIN_AFTER):
        EntryClaim.objects.filter(pk=decision.entry).update(enqueued_at=now)
        task_queues.enqueue_step(decision.entry, decision.step)
    elif enqueued_at and not decision.step:
        # That task will find nothing due, so the entry's next turn needs a new one.
        EntryClaim.objects.filter(pk=decision.entry).update(enqueued_at=None)


def _requeue(entry: Entry) -> None:
    is_back = entry.state == State.WAITING
    transitions.requeue(
        entry, "It is tried again." if is_back else "What is ahead of it has changed."
    )


def _keep_waiting(
    entry: Entry, code: str, pauses: Sequence[Pause], holds: list[Reservation]
) -> None:
    if code == "internal_error" and entry.state != State.WAITING:
        # Its last error came while it was landing, where it could not wait.
        transitions.wait(entry, backoff.internal_error(entry))
        return
    if forge_wait := entry.is_fetched and entry.forge_wait:
        reason = Finding(**forge_wait)
    elif code == "needs_approval":
        reason = why_it_waits(entry)
    elif code == "paused":
        pause = next(pause for pause in pauses if pause.lane in (WHOLE_QUEUE, *entry.lanes))
        reason = pausing.as_reason(pause)
    elif code == "held" and (
        hold := ledger.hold_against(entry.submitter_id, entry.namespaces, holds)
    ):
        hint = f"It goes on when the hold ends, or after `factoryops reserve release {hold.pk}`."
        reason = Finding(code, f"{hold.holder} holds {hold.namespace}.", hint)
    elif code == "unavailable" and entry.queue.is_remote_down:
        reason = backoff.remote_outage(entry.queue.remote_problem)
    else:
        # The step that met the trouble has said what it is.
        return
    # The remote's words may differ with each try, and are on the queue anyway.
    is_same_outage = code == "unavailable" == (entry.reason or {}).get("code") and not forge_wait
    is_known = is_same_outage or entry.reason == transitions.as_reason(reason)
    if entry.state != State.WAITING or not is_known:
        backoff.clear(entry.claim)
        transitions.wait(entry, reason)
