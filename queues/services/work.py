"""Who must name a work item when they submit."""

from django.db.models import Q

from accounts.actors import Actor
from accounts.errors import Refusal
from accounts.models import Role
from queues.landing import reverts
from queues.landing.work_items import cancelled_work, commits_and_originals
from queues.models import Queue
from queues.states import State
from registry.remotes.git import Git
from registry.remotes.mirror import Mirror
from workitems.models import ItemState, WorkItem
from workitems.selectors import binding_item, items_behind


def refuse_other_work(
    actor: Actor, queue: Queue, mirror: Mirror, *, head: str, tip: str, item_id: int | None
) -> None:
    """A commit that was made under a contract does not shed it on another branch."""
    commits = commits_and_originals(queue, mirror, head=head, tip=tip)
    if item_id is not None and not commits:
        message = "That commit is on the target already, so there is no change to judge."
        raise Refusal(message, "Submit the branch that holds your work.", code="nothing_to_land")
    # The same commit again only returns its live entry.
    if actor.has(Role.ADMIN) or queue.entries.live().filter(head_sha=head).exists():
        return
    for item in items_behind(queue.target.repository, commits):
        if item_id is None and item.state != ItemState.CANCELLED:
            raise _bound("The branch holds work", item)
        if item.state == ItemState.CANCELLED and item.pk != item_id:
            fault = cancelled_work(item)
            raise Refusal(fault.message, fault.hint, code=fault.code)


def refuse_reverted_work(
    queue: Queue, git: Git, *, branch: str, head: str, item_id: int | None
) -> None:
    """To git its commits have landed, so the branch would land without what they added."""
    same_work = Q(branch=branch) | Q(head_sha=head) | Q(work_item=item_id or 0)
    undone = queue.entries.landed().filter(same_work, reverted_by__state=State.LANDED)
    for entry in undone.distinct():
        revert, is_undone = reverts.last_revert(entry)
        is_stale = is_undone and not git.is_ancestor(revert.landed_sha, of=head)
        if is_stale and git.is_ancestor(entry.head_sha, of=head):
            message = f"The branch holds the work of {entry}, which {revert} has reverted."
            raise Refusal(message, reverts.how_to_redo(revert), code="reverted")


def require_no_item(actor: Actor, queue: Queue, branch: str, *, is_always_needed: bool) -> None:
    if item := binding_item(actor, queue.target.repository, branch):
        raise _bound(f"{actor.name}, or the branch {branch}, has been at work", item)
    if is_always_needed and not actor.has(Role.ADMIN):
        raise _bound(f"{queue.repository_name} takes changes only for a work item", None)


def _bound(what: str, item: WorkItem | None) -> Refusal:
    message = f"{what} on {item}, which is {item.state}." if item else f"{what}."
    hint = "Claim the item, and submit with `--work-item ID --fence N`."
    return Refusal(message, hint, code="work_item_required")
