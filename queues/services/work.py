"""Who must name a work item when they submit."""

from accounts.actors import Actor
from accounts.errors import Refusal
from accounts.models import Role
from queues.engine.findings import Finding
from queues.landing import admission
from queues.landing.work_items import own_commits
from queues.models import Queue
from registry.remotes.mirror import Mirror
from workitems.selectors import binding_item


def refuse_unfit(
    actor: Actor, queue: Queue, mirror: Mirror, offer: admission.Offer, *, is_repeat: bool
) -> None:
    if fault := admission.reverted_work(queue, mirror.git, offer):
        raise _refusal(fault)
    if is_repeat:
        return
    if offer.item_id is not None and not own_commits(mirror.git, head=offer.head, tip=offer.tip):
        message = "That commit is on the target already, so there is no change to judge."
        raise Refusal(message, "Submit the branch that holds your work.", code="nothing_to_land")
    # The same commit again only returns its live entry, if that has been admitted.
    admitted = queue.entries.live().filter(head_sha=offer.head, is_fetched=True)
    fault = None if actor.has(Role.ADMIN) else admission.other_work(queue, mirror, offer)
    if fault and not admitted.exists():
        raise _refusal(fault)


def require_no_item(actor: Actor, queue: Queue, branch: str, *, is_always_needed: bool) -> None:
    if item := binding_item(actor, queue.target.repository, branch):
        what = f"{actor.name}, or the branch {branch}, has been at work"
        raise _refusal(admission.item_required(what, item))
    if is_always_needed and not actor.has(Role.ADMIN):
        what = f"{queue.repository_name} takes changes only for a work item"
        raise _refusal(admission.item_required(what, None))


def _refusal(fault: Finding) -> Refusal:
    return Refusal(fault.message, fault.hint, code=fault.code)
