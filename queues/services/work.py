"""The queue's side of work items: the handlers that it registers, and who must name an item."""

from collections.abc import Mapping
from typing import Any

from accounts.actors import Actor
from accounts.errors import Conflict, Refusal
from accounts.models import Role
from queues.engine.contract.assessing import assess
from queues.engine.findings import Finding
from queues.landing import scheduling, tracking, transitions
from queues.landing.layouts import TargetLayout
from queues.landing.work_items import cancelled_work, own_commits
from queues.models import Entry, Queue, queue_for
from queues.states import State
from registry.models import Repository, Target
from registry.remotes.git import Git
from registry.remotes.tree import Tree
from registry.selectors import find_target
from workitems.models import ItemState, WorkItem
from workitems.selectors import binding_item, items_behind


class LandingHandlers:
    def assess(self, repository: Repository, document: Mapping[str, Any]) -> list[dict[str, str]]:
        with tracking.remote_of(queue := queue_for(find_target(repository, None))) as mirror:
            tip = tracking.refresh(queue, mirror)
            config = TargetLayout.at(mirror.git, tip).layout.config
            return [
                verdict.as_dict() for verdict in assess(document, config, Tree(mirror.git, tip))
            ]

    def lock(self, repository_id: int) -> None:
        for target in Target.objects.filter(repository=repository_id).order_by("pk"):
            scheduling.lock(queue_for(target).pk)

    def withdraw(self, actor: Actor, item_id: int, *, is_revised: bool) -> None:
        for entry in Entry.objects.live().filter(work_item=item_id):
            if entry.state == State.LANDING:
                message = f"{entry} is being pushed, so it is too late for that."
                raise Conflict(
                    message, f"Run `factoryops status {entry.pk}`.", code="already_landing"
                )
            state = State.SUPERSEDED if is_revised else State.CANCELLED
            why = (
                "Its contract has a new revision." if is_revised else "Its work item is cancelled."
            )
            with scheduling.changing(entry.queue_id):
                reason = Finding(state.value, why, f"Run `factoryops work show {item_id}`.")
                transitions.end(entry, state, reason, actor, tells_item=False)


def refuse_other_work(
    actor: Actor, queue: Queue, git: Git, *, head: str, tip: str, item_id: int | None
) -> None:
    """A commit that was made under a contract does not shed it on another branch."""
    commits = own_commits(git, head=head, tip=tip)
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


def require_no_item(actor: Actor, queue: Queue, branch: str, *, is_always_needed: bool) -> None:
    if item := binding_item(actor, queue.target.repository, branch):
        raise _bound(f"{actor.name}, or the branch {branch}, has been at work", item)
    if is_always_needed and not actor.has(Role.ADMIN):
        raise _bound(f"{queue.repository_name} takes changes only for a work item", None)


def _bound(what: str, item: WorkItem | None) -> Refusal:
    message = f"{what} on {item}, which is {item.state}." if item else f"{what}."
    hint = "Claim the item, and submit with `--work-item ID --fence N`."
    return Refusal(message, hint, code="work_item_required")
