"""Keep an entry from landing commits that were made under another work item's contract."""

from collections.abc import Collection

from queues.engine.findings import Finding, Rejected, Unavailable
from queues.landing.cancelled_copies import originals
from queues.models import Entry, Queue
from registry.remotes.git import Git
from registry.remotes.mirror import Mirror
from workitems.models import ItemState, WorkItem
from workitems.selectors import items_behind


def require_own_work(entry: Entry, commits: Collection[str]) -> None:
    """Landing an entry lands every commit beneath it. Call it with the queue locked."""
    beneath = entry.queue.entries.live().filter(head_sha__in=commits, work_item__isnull=False)
    for other in beneath.exclude(pk=entry.pk):
        message = f"It builds on {other}, which has yet to meet the contract of {other.work_item}."
        raise Unavailable(message, f"It goes on once {other} has ended.", code="held")
    for item in items_behind(entry.queue.target.repository, commits):
        if item.state == ItemState.CANCELLED and not entry.approved_by:
            raise Rejected(cancelled_work(item))


def own_commits(git: Git, *, head: str, tip: str) -> list[str]:
    return git.text("rev-list", f"{tip}..{head}").split()


def commits_and_originals(queue: Queue, mirror: Mirror, *, head: str, tip: str) -> list[str]:
    """A branch's own commits, and those of cancelled work of which it holds a copy."""
    if not (commits := own_commits(mirror.git, head=head, tip=tip)):
        return []
    return commits + originals(queue.target.repository, mirror, head=head, tip=tip)


def cancelled_work(item: WorkItem) -> Finding:
    hint = "Leave those commits out with `git rebase --onto`, or have an administrator submit it."
    return Finding("cancelled_work", f"The branch holds work on {item}, which is cancelled.", hint)
