"""Keep an entry from landing commits that were made under another work item's contract."""

from collections.abc import Collection

from django.db.models import QuerySet

from accounts.queries import compiled_once
from queues.engine.change import merge_bases
from queues.engine.findings import Finding, Rejected, Unavailable
from queues.landing.cancelled_copies import originals
from queues.models import Entry, Queue
from registry.remotes.git import Git
from registry.remotes.mirror import Mirror
from workitems.models import ItemState, WorkItem
from workitems.selectors import items_behind


def require_own_work(entry: Entry, commits: Collection[str]) -> None:
    """Landing an entry lands every commit beneath it. Call it with the queue locked."""
    beneath = {pk for pk, head in _heads_under_contract(entry.queue_id) if head in commits}
    if others := beneath - {entry.pk}:
        other = Entry.objects.get(pk=min(others))
        message = f"It builds on {other}, which has yet to meet the contract of {other.work_item}."
        raise Unavailable(message, f"It goes on once {other} has ended.", code="held")
    for item in items_behind(entry.queue.target.repository, commits):
        if item.state == ItemState.CANCELLED and not entry.approved_by:
            raise Rejected(cancelled_work(item))


@compiled_once
def _heads_under_contract(queue_id: int) -> QuerySet[Entry, tuple[int, str]]:
    live = Entry.objects.live().filter(queue=queue_id, work_item__isnull=False)
    return live.values_list("pk", "head_sha")


def own_commits(git: Git, *, head: str, tip: str) -> list[str]:
    # Unlike the tip, the merge bases seldom change while an entry lives, so git is asked once.
    bases = merge_bases(git, head, [tip])
    return git.recall("rev-list", head, "--not", *bases, about=[head]).decode().split()


def commits_and_originals(queue: Queue, mirror: Mirror, *, head: str, tip: str) -> list[str]:
    """A branch's own commits, and those of cancelled work of which it holds a copy."""
    if not (commits := own_commits(mirror.git, head=head, tip=tip)):
        return []
    return commits + originals(queue.target.repository, mirror, head=head, tip=tip)


def cancelled_work(item: WorkItem) -> Finding:
    hint = "Leave those commits out with `git rebase --onto`, or have an administrator submit it."
    return Finding("cancelled_work", f"The branch holds work on {item}, which is cancelled.", hint)
