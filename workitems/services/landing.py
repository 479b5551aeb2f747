"""What the queue tells an item, with the queue locked and in the entry's own transaction."""

from accounts.actors import SERVICE, Actor
from accounts.errors import Conflict, Refusal
from accounts.models import Role
from registry.ownership.maintainer_selectors import has_retired
from workitems import store
from workitems.models import Intent, ItemState, WorkItem
from workitems.services import leasing, states


def hand_in(
    actor: Actor, item_id: int, fence: int, *, repository: str, branch: str, commit: str
) -> None:
    item = states.lock(actor, item_id, Role.AGENT, to="submit")
    if item.repository != repository:
        message = f"{item.task_id} is work for {item.repository}, not for {repository}."
        raise Refusal(message, code="wrong_repository")
    if item.kept_for == actor.account.pk and item.lease and item.lease.fence == fence:
        store.replace_submission(item.lease, branch=branch, commit=commit)
    else:
        leasing.require_lease(actor, item, fence)
        store.end_lease(item, "submitted", branch=branch, commit=commit)
    states.move(item, ItemState.SUBMITTED, actor, fence=fence, branch=branch, commit=commit)


def hand_in_again(actor: Actor, item_id: int, fence: int, *, revision: int) -> None:
    """A retry needs no lease, as long as nothing has happened to the item since."""
    item = states.lock(actor, item_id, Role.AGENT, to="retry")
    is_untouched = item.lease is not None and item.lease.fence == fence
    is_same_contract = WorkItem.objects.filter(pk=item.id, revision=revision).exists()
    if not (item.state == ItemState.READY and is_untouched and is_same_contract):
        message = f"{item.task_id} has moved on since that entry, and is {item.state}."
        raise Conflict(message, "Claim it, and submit with the new fence.", code="lease_lost")
    states.move(item, ItemState.SUBMITTED, actor, fence=fence)


def complete(item_id: int, repository_id: int, *, entry: int) -> None:
    states.lock_graph(repository_id)
    item = states.lock_for_service(item_id)
    store.end_intent(item)
    states.move(item, ItemState.LANDED, SERVICE, entry=entry)
    states.reconsider_dependents(item)


def reopen_landed(item_id: int, repository_id: int, reason: states.Reason, *, key: str) -> None:
    """Its work has been reverted, so it is dispatched again as it last was."""
    states.lock_graph(repository_id)
    item = states.lock_for_service(item_id)
    if item.state != ItemState.LANDED:
        return
    last = Intent.objects.filter(item=item.id).latest("pk")
    store.add_intent(item, last.dispatcher_id, key, last.payload)
    # The next to claim it is handed this, as a rejection would be.
    WorkItem.objects.filter(pk=item.id).update(rejection=reason)
    item.failed_attempts = 0
    states.move(item, states.resting_state(item), SERVICE, reason, filed_as="reverted")
    states.reconsider_dependents(item)


def complete_if_idle(item_id: int, repository_id: int, *, entry: int) -> None:
    """Its reverted work is back. Whoever has begun to do it again is left to finish."""
    states.lock_graph(repository_id)
    if states.lock_for_service(item_id).state in (ItemState.DRAFT, ItemState.READY):
        complete(item_id, repository_id, entry=entry)


def set_aside(item_id: int, *, entry: int) -> None:
    """In shadow mode nothing lands, and work that has passed is not to be done again."""
    item = states.lock_for_service(item_id)
    message = f"Entry {entry} would land, but the repository is in shadow mode."
    hint = (
        f"Merge the branch yourself. To have it done again, run `factoryops work reopen {item_id}`."
    )
    states.move(
        item, ItemState.BLOCKED, SERVICE, {"code": "would_land", "message": message, "hint": hint}
    )


def take_back(actor: Actor, item_id: int, reason: states.Reason, *, is_rejected: bool) -> None:
    """The reason has a `stale_base` if the entry only lost a race to another landing."""
    item = states.lock_for_service(item_id)
    if not is_rejected:
        return states.send_back(item, actor, reason, filed_as="withdrawn", has_failed=False)
    row = WorkItem.objects.filter(pk=item.id)
    previous = row.values_list("rejection", flat=True).get() or {}
    row.update(rejection=reason)
    # To collide again from the same base is to have ignored the first rejection.
    has_lost_race = reason.get("stale_base") not in (None, previous.get("stale_base"))
    states.send_back(item, actor, reason, filed_as="rejected", has_failed=not has_lost_race)
    if item.state == ItemState.READY and item.lease and not has_retired(item.lease.holder_id):
        states.keep_for_author(item, item.lease.holder_id)
    return None
