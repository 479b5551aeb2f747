"""Try again: the same commit, the branch's newest, or a step that waits."""

from collections.abc import Callable
from dataclasses import replace

from accounts.actors import Actor
from accounts.errors import Conflict, Refusal
from queues.landing import backoff, scheduling, tracking, transitions
from queues.landing.job import commit_gone
from queues.landing.reverts import is_as_written
from queues.models import Entry, EntryClaim, own_heads
from queues.services import reverts, sources, submissions
from queues.services.submissions import ForgeRules, Submission
from queues.states import State
from registry.remotes.forges.types import Pull
from registry.remotes.mirror import Mirror


def prepare(
    actor: Actor, entry: Entry, rules: ForgeRules, reason: str = "", *, newest: bool = False
) -> Callable[[], tuple[Entry, bool]]:
    """Ask the remote, and return the rest of the work. That gives the entry, and if it is new."""
    submissions.require_control(actor, entry, to="retry")
    if entry.state == State.LANDED and not entry.rewound_at:
        raise Conflict(f"{entry} has landed.", code="already_ended")
    if entry.is_live and not newest:
        return lambda: (_wake(actor, entry, reason), False)
    if entry.reverts and is_as_written(entry) and not newest:
        # Its branch may have been tidied away, so it is written again.
        return reverts.prepare(actor, entry.reverts, rules, entry.revert.reason)
    pinned = _pin_newest(actor, entry, rules) if newest else _pin_again(actor, entry, rules)
    # The item of a rewound landing has ended, and its contract was met.
    if not entry.rewound_at:
        pinned = replace(pinned, work_item=entry.work_item_id, fence=entry.work_fence)
    submission = replace(pinned, reason=reason, priority=entry.priority)
    return lambda: submissions.submit(actor, submission)


def wake_all() -> None:
    """After a restart, which may have brought a missing program or a mended FactoryOps."""
    delayed = EntryClaim.objects.filter(entry__in=Entry.objects.live())
    delayed.update(not_before=None, internal_errors=0)


def _pin_newest(actor: Actor, entry: Entry, rules: ForgeRules) -> Submission:
    # Whoever asks has not named this commit, so their asking approves nothing in it.
    return replace(_pin_afresh(actor, entry, rules), is_vouched_for=False)


def _pin_afresh(actor: Actor, entry: Entry, rules: ForgeRules, head: str = "") -> Submission:
    has_item = entry.work_item_id is not None and not entry.rewound_at
    number = _open_pull(entry)
    return submissions.pin(
        actor,
        rules,
        head_sha=head,
        repository=entry.queue.repository_name,
        target=entry.queue.target.branch,
        branch=None if number else entry.branch,
        pull_request=number,
        work_item=entry.work_item_id if has_item else None,
        fence=entry.work_fence if has_item else None,
        run=entry.run,
    )


def _pin_again(actor: Actor, entry: Entry, rules: ForgeRules) -> Submission:
    with tracking.remote_of(entry.queue) as mirror:
        repository, number = entry.queue.target.repository, _open_pull(entry)
        pull = sources.pull_numbered(repository, number) if number else None
        _require_unmoved(entry, mirror, pull)
        if not entry.is_fetched:
            # It ended before it was admitted.
            pinned = _pin_afresh(actor, entry, rules, entry.head_sha)
        elif mirror.obtain(entry.head_sha, ref=entry.source_ref):
            pinned = submissions.describe(
                entry.queue, mirror, rules, entry.branch, entry.head_sha, pull
            )
        else:
            gone = commit_gone(entry)
            raise Refusal(gone.message, gone.hint, code=gone.code)
    return replace(pinned, retry_of=entry)


def _open_pull(entry: Entry) -> int | None:
    """That of a rewound landing stays merged on the forge, so its commit goes without it."""
    return entry.pull.number if entry.pull and not entry.rewound_at else None


def _require_unmoved(entry: Entry, mirror: Mirror, pull: Pull | None) -> None:
    ref = entry.source_ref
    newest = pull.head if pull else mirror.list_refs(ref).get(ref)
    later = entry.queue.entries.filter(branch=entry.branch, pk__gt=entry.pk).order_by("pk").last()
    # Of a branch that has been deleted, the last commit that was submitted.
    commit = newest or (later or entry).head_sha
    if commit in own_heads(entry.queue_id, entry.head_sha):
        return
    message = (
        f"{entry} is for {entry.head_sha[:10]}, but {entry.branch} has moved on to {commit[:10]}."
    )
    hint = (
        f"“Submit again” takes its newest commit. So does `factoryops retry {entry.pk} --newest`."
    )
    if entry.work_item_id:
        hint += " Only the work item's author can."
    if later and later.head_sha == commit:
        message += f" That is {later}, which is {later.state}."
        hint = f"Run `factoryops status {later.pk}`."
    raise Conflict(message, hint, code="stale_commit")


def _wake(actor: Actor, entry: Entry, reason: str) -> Entry:
    with scheduling.changing(entry.queue_id) as queue:
        entry = queue.entries.get(pk=entry.pk)
        if not backoff.is_delayed(entry):
            hint = (entry.reason or {}).get("hint", "")
            message = f"{entry} is {entry.state}, so there is nothing to try again."
            raise Conflict(message, hint, code="not_ended")
        if entry.state == State.LANDING:
            # Its push may have arrived, so it must not start again.
            EntryClaim.objects.filter(entry=entry).update(not_before=None)
            transitions.note(entry, "retried", actor, reason=reason)
            return entry
        backoff.clear(entry.claim)
        entry.claim.outages = 0
        transitions.requeue(entry, f"It is tried again. {reason}".strip(), actor)
    return entry
