"""The regular check of a queue that has work in it, and the last one after that work ends."""

import threading
from contextlib import ExitStack, suppress
from datetime import datetime, timedelta

from django.conf import settings

from accounts import clock
from accounts.models import Event
from queues.engine.findings import printable
from queues.landing import reverts, scheduling, staging_branches, task_queues, tracking, transitions
from queues.landing.approvals.judging import refresh_waiting
from queues.models import Queue
from queues.states import State
from registry.advisory_locks import session_lock
from registry.connections import mirror_of
from registry.remotes.git import GitError
from registry.remotes.mirror import Mirror, RemoteUnavailable

_LOCK_CLASS = 7304
# One read that fails is no reason to empty the lanes.
_DOWN_AFTER = timedelta(minutes=1)
CHECK_EVERY = timedelta(seconds=4)
# While the last check, which tidies up, keeps failing.
IDLE_CHECK_EVERY = timedelta(minutes=1)


# However many remotes are down, this process waits for only so many of them at once.
_down_remotes = threading.BoundedSemaphore(24)


def check_queue(queue_id: int) -> None:
    queue = Queue.objects.select_related("target__repository").get(pk=queue_id)
    with ExitStack() as held:
        if queue.is_remote_down:
            if not _down_remotes.acquire(blocking=False):
                return
            held.callback(_down_remotes.release)
        # One that hangs is asked for again and again.
        if held.enter_context(session_lock(_LOCK_CLASS, queue_id, wait=False)):
            _check(queue)


def _check(queue: Queue) -> None:
    was_idle, problem, tip = not queue.entries.live().exists(), "", None
    try:
        mirror = mirror_of(queue.target.repository)
        tip = tracking.refresh(queue, mirror, is_thorough=True)
        _delete_old_refs(queue, mirror)
        staging_branches.tidy(queue, mirror)
    except (RemoteUnavailable, GitError) as error:
        problem = printable(str(error))
    with scheduling.changing(queue.pk) as queue:
        refresh_waiting(queue)
        _note_stall(queue)
        _have_target_verified(queue)
        is_silent = queue.tip_seen_at is None or clock.now() - queue.tip_seen_at > _DOWN_AFTER
        queue.is_remote_down = tip is None and is_silent
        queue.remote_problem, pause = problem, IDLE_CHECK_EVERY if was_idle else CHECK_EVERY
        is_done = (
            was_idle and not (problem or queue.carried)
        ) or queue.target.repository.removed_at
        queue.check_due_at = None if is_done else clock.now() + pause
        queue.save()


def _have_target_verified(queue: Queue) -> None:
    """The caller holds its lock, and saves it."""
    now = clock.now()
    if queue.carried and (queue.target_due_at or now) <= now:
        queue.target_due_at = now + IDLE_CHECK_EVERY
        task_queues.enqueue_target_verification(queue.pk)


def _delete_old_refs(queue: Queue, mirror: Mirror) -> None:
    # Listed before the entries are read, so a ref that is pushed meanwhile is never among these.
    refs = mirror.list_refs(f"{queue.ref_prefix}*", reverts.BRANCH_PATTERN)
    for pk, fence, ref in queue.entries.live().values_list("pk", "claim__fence", "candidate__ref"):
        refs.pop(ref, None)
        refs.pop(queue.candidate_ref(pk, fence), None)
    own = {ref: (sha, "") for ref, sha in refs.items() if ref.startswith(queue.ref_prefix)}
    own |= {ref: (refs[ref], "") for ref in reverts.spent_branches(queue, mirror.git, refs)}
    if own and not mirror.is_read_only:
        with suppress(RemoteUnavailable):
            mirror.push(own)


def _note_stall(queue: Queue) -> None:
    """The caller holds its lock, and saves it."""
    now, minutes = clock.now(), settings.FACTORYOPS_STALL_MINUTES
    if minutes <= 0 or not _has_stood_still(queue, since=now - timedelta(minutes=minutes)):
        queue.stalled_at = None
    elif queue.stalled_at is None:
        queue.stalled_at = now
        transitions.note_queue(queue, "stalled")


def _has_stood_still(queue: Queue, *, since: datetime) -> bool:
    old = queue.entries.live().exclude(state=State.WAITING).filter(submitted_at__lt=since)
    in_line = {entry.subject for entry in old.only("queue")}
    if not in_line or queue.entries.filter(outcome__ended_at__gt=since).exists():
        return False
    # Time spent waiting, as for an approval, is no time in line.
    back = Event.objects.filter(subject__in=in_line, at__gt=since, data__before__state="waiting")
    return bool(in_line - set(back.values_list("subject", flat=True)))
