"""What follows from a revert: for the work that it undoes, and for the branch that held it."""

import re
from collections.abc import Collection, Iterator, Mapping
from datetime import timedelta

from django.db.models import Q

from accounts import clock
from queues.engine.findings import Finding, Rejected
from queues.models import Entry, Queue, own_heads
from queues.states import State
from registry.remotes.git import Git
from workitems.services import landing as work

BRANCH_PATTERN = "refs/heads/factoryops/revert-*"
_BRANCH = re.compile(r"refs/heads/(factoryops/revert-[0-9]+-([0-9a-f]{7}))")
# So that someone can mend it.
_REJECTED_STAY_FOR = timedelta(days=7)
_LONGEST_SUBMISSION = timedelta(hours=1)


def branch_for(original: Entry, commit: str) -> str:
    """Named after its commit, so that no push of ours replaces another, or someone's work."""
    return f"factoryops/revert-{original.pk}-{commit[:7]}"


def is_as_written(entry: Entry) -> bool:
    """Whether it is a revert that nobody has added to."""
    return entry.reverts is not None and entry.branch == branch_for(entry.reverts, entry.head_sha)


def last_revert(entry: Entry) -> tuple[Entry, bool]:
    """The end of its chain of landed reverts, and whether that leaves its work undone."""
    is_undone = False
    while later := entry.reverted_by.landed().first():
        entry, is_undone = later, not is_undone
    return entry, is_undone


def require_landing(entry: Entry, commits: Collection[str]) -> None:
    """A revert stands on what it undoes, and after a rewind would bring that back."""
    if entry.reverts and entry.reverts.landed_sha in commits:
        message = f"{entry.reverts} is no longer on the target, so there is nothing to undo."
        raise Rejected(Finding("rewound", message, "If it comes back, revert it again."))


def tell_work_item(revert: Entry) -> None:
    """It has landed. Reverting a revert brings the work back."""
    original, is_undone = revert, False
    while original.reverts:
        original, is_undone = original.reverts, not is_undone
    if original.work_item_id is None:
        return
    item = (original.work_item_id, revert.queue.target.repository_id)
    if not is_undone:
        work.complete_if_idle(*item, entry=revert.pk)
        return
    message = f"{revert} has reverted its work: {revert.revert.reason} {revert.revert.note}"
    why = {"code": "reverted", "message": message.strip(), "hint": how_to_redo(revert)}
    work.reopen_landed(*item, why | {"entry": revert.pk}, key=f"revert-{revert.pk}")


def how_to_redo(revert: Entry) -> str:
    return (
        f"Start a branch from {revert.queue.target.branch}, where "
        f"`git revert -m 1 {revert.landed_sha[:12]}` brings the work back, and mend it."
    )


def spent_branches(queue: Queue, git: Git, refs: Mapping[str, str]) -> Iterator[str]:
    """Those of the remote's refs that we pushed for a revert, and that nobody needs any more."""
    for ref, sha in refs.items():
        if named := _BRANCH.fullmatch(ref):
            entries = Entry.objects.filter(queue__target__repository=queue.target.repository_id)
            last = entries.filter(branch=named[1]).order_by("pk").last()
            if _is_done_with(last, sha) if last else _is_abandoned(git, sha, named[2]):
                yield ref


def _is_done_with(entry: Entry, sha: str) -> bool:
    if not entry.ended_at or sha not in own_heads(entry.queue_id, entry.head_sha):
        return False
    if entry.state != State.REJECTED:
        return not awaits_forge(entry)
    later = Q(reverts=entry.reverts_id, reverts__isnull=False, pk__gt=entry.pk)
    is_replaced = entry.queue.entries.filter(later).exists()
    return is_replaced or clock.now() - entry.ended_at > _REJECTED_STAY_FOR


def awaits_forge(entry: Entry) -> bool:
    """Deleting its branch would close a pull request that has yet to be marked as merged."""
    pull = entry.pull
    return bool(pull and entry.state == State.LANDED and pull.answer_count < pull.request_count)


def _is_abandoned(git: Git, sha: str, start: str) -> bool:
    """It was pushed for a request that was then refused, or that died."""
    if not (sha.startswith(start) and git.present([sha])):
        return False
    age = clock.now().timestamp() - int(git.text("log", "-1", "--format=%ct", sha))
    return age > _LONGEST_SUBMISSION.total_seconds()
