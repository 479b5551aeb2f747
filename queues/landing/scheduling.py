"""The lock on a queue, and carrying out the planner's decisions under it."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import F, Q
from django.db.models.functions import Now

from accounts import clock
from queues.engine.findings import Finding
from queues.landing import backoff, batches, ledger, pausing, shrinking, task_queues, transitions
from queues.landing.approvals.judging import why_it_waits
from queues.landing.planner import WHOLE_QUEUE, order_in_line, plan
from queues.landing.snapshots import Decision, EntrySnapshot, QueueSnapshot, VerificationSnapshot
from queues.models import Entry, EntryClaim, Pause, Queue, Reservation, Verification
from queues.models.entries import EntryQuerySet
from queues.states import State, Step

logger = logging.getLogger(__name__)

ENQUEUE_AGAIN_AFTER = timedelta(seconds=10)
# A check that is lost, or hangs, is asked for again after this. One that ends sets its own time.
CHECK_AGAIN_AFTER = timedelta(seconds=30)
# So long a batch waits for entries that were in the train, and are being merged again.
_RETURN_WITHIN = timedelta(seconds=10)
_ONLY_IN_LINE = Q(
    state=State.QUEUED,
    placed_at=None,
    claim__enqueued_at=None,
    pending_failure__isnull=True,
    forge_state__wait__isnull=True,
    is_emergency=False,
    reverts=None,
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


def try_lock(queue_id: int) -> bool:
    rows = Queue.objects.select_for_update(no_key=True, skip_locked=True)
    return rows.filter(pk=queue_id).exists()


def live_entries(queue: Queue) -> list[Entry]:
    return _without_large_fields(queue.entries.live())


def decide(queue: Queue, entries: Sequence[Entry], now: datetime) -> dict[int, Decision]:
    pauses, holds = pausing.pauses_in_force(queue, now), ledger.holds_on(queue, now)
    return _plan(queue, entries, now, pauses, holds)


def advance(queue: Queue) -> dict[int, Decision]:
    """The decisions leave out entries that can only go on standing in line."""
    now = clock.now()
    pauses, holds = pausing.pauses_in_force(queue, now), ledger.holds_on(queue, now)
    may_all_wait = pauses or holds or queue.is_remote_down
    entries = live_entries(queue) if may_all_wait else _at_the_front(queue)
    decisions = _plan(queue, entries, now, pauses, holds)
    if _change_what_is_planned_on(queue, entries, decisions):
        return advance(queue)
    for entry in entries:
        decision = decisions[entry.pk]
        if decision.wait:
            _keep_waiting(entry, decision.wait, pauses, holds)
        elif decision.requeue:
            _requeue(entry)
        elif decision.drops_verification:
            batches.drop_verification(entry)
        _enqueue(entry, decision.step, now)
    if entries and queue.check_due_at is None:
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


def _change_what_is_planned_on(
    queue: Queue, entries: Sequence[Entry], decisions: Mapping[int, Decision]
) -> bool:
    """Returns whether there was any such decision, after which the others no longer hold."""
    by_id = {entry.pk: entry for entry in entries}
    rejected = [by_id[key] for key, decision in decisions.items() if decision.reject]
    suspects = [by_id[key] for key, decision in decisions.items() if decision.is_suspect]
    joining = [by_id[key] for key, decision in decisions.items() if decision.joins_train]
    for entry in rejected:
        transitions.reject(entry, list(map(Finding.from_dict, entry.pending_failure or ())))
    for entry in suspects:
        batches.suspect(entry)
    if joining:
        batches.join(queue, joining)
    return bool(rejected or suspects or joining)


def _at_the_front(queue: Queue) -> list[Entry]:
    """Of those that only stand in the same lanes, the first blocks all that the others would."""
    live, alike = queue.entries.live(), ("lanes", "scopes")
    order = order_in_line(F("submitted_at"), F("priority"), F("pk"))
    first = live.filter(_ONLY_IN_LINE).order_by(*alike, *order).distinct(*alike)
    return _without_large_fields(live.filter(~_ONLY_IN_LINE | Q(pk__in=first.values("pk"))))


def _without_large_fields(entries: EntryQuerySet) -> list[Entry]:
    large = ("changed_paths", "findings", "verdicts", "review_facts", "forge_state__reviews")
    return list(entries.with_candidate().defer(*large))


def _plan(
    queue: Queue,
    entries: Sequence[Entry],
    now: datetime,
    pauses: Sequence[Pause],
    holds: list[Reservation],
) -> dict[int, Decision]:
    # In shadow mode nothing lands, so each entry is judged on the target alone.
    is_shadow, policy = queue.target.repository.is_shadow, queue.forge_policy
    situation = QueueSnapshot(
        *(queue.tip, now, {pause.lane for pause in pauses}),
        window=1 if is_shadow else shrinking.window_now(queue.window or 1, queue.shrinkage),
        is_remote_down=queue.is_remote_down,
        batch=shrinking.batch_now(queue.batch, queue.shrinkage),
        is_carrying=is_shadow or queue.carries_untested,
        check_slots=policy.get("check_slots") if policy.get("checks") and not is_shadow else None,
        passed_at=queue.passed_at,
        sound_at=queue.sound_at,
    )
    paths = {}
    if any(entry.overtaken or entry.is_emergency for entry in entries):
        rivals = queue.entries.live().filter(
            Q(overtaken__gt=0)
            | Q(is_emergency=True)
            | Q(candidate__is_proven=True)
            | Q(candidate__verification__passed_at__isnull=False)
        )
        paths = {
            rival.pk: frozenset(rival.paths) for rival in rivals.only("queue", "changed_paths")
        }
    snapshots = (_snapshot(e, now, holds, paths.get(e.pk, frozenset())) for e in entries)
    return {decision.entry: decision for decision in plan(snapshots, situation)}


def _enqueue(entry: Entry, step: Step | None, now: datetime) -> None:
    enqueued_at, claim = entry.claim.enqueued_at, EntryClaim.objects.filter(pk=entry.pk)
    if step and (not enqueued_at or now - enqueued_at > ENQUEUE_AGAIN_AFTER):
        claim.update(enqueued_at=now)
        task_queues.enqueue_step(entry.pk, step)
    elif enqueued_at and not step:
        # That task will find nothing due, so the entry's next turn needs a new one.
        claim.update(enqueued_at=None)


def _snapshot(
    entry: Entry, now: datetime, holds: list[Reservation], paths: frozenset[str]
) -> EntrySnapshot:
    candidate, claim = entry.candidate, entry.claim
    return EntrySnapshot(
        id=entry.pk,
        state=State(entry.state),
        branch=entry.branch,
        lanes=entry.lanes,
        submitted_at=entry.submitted_at,
        priority=entry.priority,
        scopes=entry.scopes,
        borrowed_lanes=entry.borrowed_lanes,
        placed_at=entry.placed_at,
        is_claimed=claim.expires_at is not None and claim.expires_at > now,
        not_before=claim.not_before,
        candidate=entry.candidate_id,
        stacked_on=entry.stacked_on_id,
        fits_tip=candidate.fits_tip if candidate else "",
        is_proven=bool(candidate and candidate.is_proven),
        train_place=candidate.train_place if candidate else None,
        returns_soon=_returns_soon(entry, now),
        verification=_run_snapshot(entry.verification),
        lands_with=entry.lands_with_id,
        has_failed=entry.pending_failure is not None,
        changes_rules=bool(entry.protected_paths),
        paths=paths,
        verified_at=candidate.verified_at if candidate else None,
        needs_approval=entry.needs_approval,
        is_held=ledger.hold_against(entry, holds) is not None,
        broken_tip=claim.broken_tip,
        is_given_up=backoff.is_given_up(claim),
        overtaken=entry.overtaken,
        is_emergency=entry.is_emergency,
        is_revert=entry.reverts_id is not None,
        forge_wait=entry.forge_wait["code"] if entry.forge_wait else "",
        is_at_forge=bool(candidate and candidate.is_at_forge),
    )


def _returns_soon(entry: Entry, now: datetime) -> bool:
    is_recent = entry.left_train_at is not None and now - entry.left_train_at < _RETURN_WITHIN
    return is_recent and not (entry.namespaces or entry.work_item_id)


def _run_snapshot(run: Verification | None) -> VerificationSnapshot | None:
    # Outside the train, a verification only records that there was nothing left to run.
    if run is None or run.started_at is None:
        return None
    return VerificationSnapshot(
        *(run.pk, run.batch, run.stands_on, run.started_at),
        is_assembled=bool(run.sha),
        has_failed=run.failure is not None,
        suspected_at=run.suspected_at,
    )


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
    if entry.forge_wait:
        reason = Finding(**entry.forge_wait)
    elif code == "needs_approval":
        reason = why_it_waits(entry)
    elif code == "paused":
        pause = next(pause for pause in pauses if pause.lane in (WHOLE_QUEUE, *entry.lanes))
        reason = pausing.as_reason(pause)
    elif code == "held" and (hold := ledger.hold_against(entry, holds)):
        hint = f"It goes on when the hold ends, or after `factoryops reserve release {hold.pk}`."
        reason = Finding(code, f"{hold.holder} holds {hold.namespace}.", hint)
    elif code == "unavailable" and entry.queue.is_remote_down:
        reason = backoff.remote_outage(entry.queue.remote_problem)
    else:
        # The step that met the trouble has said what it is.
        return
    # The remote's words may differ with each try, and are on the queue anyway.
    is_same_outage = (
        code == "unavailable" == (entry.reason or {}).get("code") and not entry.forge_wait
    )
    is_known = is_same_outage or entry.reason == transitions.as_reason(reason)
    if entry.state != State.WAITING or not is_known:
        backoff.clear(entry.claim)
        transitions.wait(entry, reason)
