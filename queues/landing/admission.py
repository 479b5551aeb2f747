"""What keeps a commit out of the queue, and shows only in its history.

A submission is refused for these. If its commit is fetched later, the entry is rejected instead.
"""

from dataclasses import dataclass

from django.db.models import Q, QuerySet

from accounts.queries import compiled_once
from queues.engine.findings import Finding
from queues.landing import reverts
from queues.landing.work_items import cancelled_work, commits_and_originals
from queues.models import Entry, Queue
from queues.states import State
from registry.remotes.git import Git
from registry.remotes.mirror import Mirror
from workitems.models import ItemState, WorkItem
from workitems.selectors import items_behind


@dataclass(frozen=True)
class Offer:
    branch: str
    head: str
    # Of the target.
    tip: str
    item_id: int | None


def reverted_work(queue: Queue, git: Git, offer: Offer) -> Finding | None:
    """To git its commits have landed, so the branch would land without what they added."""
    # No item has the id 0.
    for entry in _undone(queue.pk, offer.branch, offer.head, offer.item_id or 0):
        revert, is_undone = reverts.last_revert(entry)
        is_stale = is_undone and not git.is_ancestor(revert.landed_sha, of=offer.head)
        if is_stale and git.is_ancestor(entry.head_sha, of=offer.head):
            message = f"The branch holds the work of {entry}, which {revert} has reverted."
            return Finding("reverted", message, reverts.how_to_redo(revert))
    return None


@compiled_once
def _undone(queue_id: int, branch: str, head: str, item_id: int) -> QuerySet[Entry]:
    same_work = Q(branch=branch) | Q(head_sha=head) | Q(work_item=item_id)
    landed = Entry.objects.landed().filter(same_work, queue=queue_id)
    return landed.filter(reverted_by__state=State.LANDED).distinct()


def other_work(queue: Queue, mirror: Mirror, offer: Offer) -> Finding | None:
    """A commit that was made under a contract does not shed it on another branch."""
    commits = commits_and_originals(queue, mirror, head=offer.head, tip=offer.tip)
    for item in items_behind(queue.target.repository, commits):
        if offer.item_id is None and item.state != ItemState.CANCELLED:
            return item_required("The branch holds work", item)
        if item.state == ItemState.CANCELLED and item.pk != offer.item_id:
            return cancelled_work(item)
    return None


def item_required(what: str, item: WorkItem | None) -> Finding:
    message = f"{what} on {item}, which is {item.state}." if item else f"{what}."
    hint = "Claim the item, and submit with `--work-item ID --fence N`."
    return Finding("work_item_required", message, hint)
