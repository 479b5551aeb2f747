"""The leases and kept items of an account, and taking them back when it is retired."""

from collections.abc import Collection

from django.db.models import QuerySet
from django.db.models.functions import Now

from accounts.actors import Actor
from registry.queue_backend import Holding
from workitems import store
from workitems.models import ItemState, Lease, WorkItem
from workitems.services import states


def held_by(accounts: Collection[int]) -> list[Holding]:
    leases = Lease.objects.filter(holder__in=accounts, ended_at=None)
    return [
        Holding(
            *(lease.holder_id, lease.item.repository.name, lease.item.subject),
            f"the lease on {lease.item}, with fence {lease.fence}",
        )
        for lease in leases.select_related("item__repository").order_by("item")
    ] + [
        Holding(author, item.repository.name, item.subject, f"{item}, to mend its rejection")
        for item in _kept_for(accounts).select_related("repository")
        if (author := item.kept_for_id)
    ]


def take_back(actor: Actor, account: int, why: str) -> None:
    leases = Lease.objects.filter(holder=account, ended_at=None).order_by("item")
    kept = _kept_for([account]).values_list("pk", flat=True)
    for item_id in sorted({*leases.values_list("item", flat=True), *kept}):
        item = states.lock_for_service(item_id)
        is_leased = item.lease and item.lease.holder_id == account and not item.lease.ending
        if is_leased or item.kept_for == account:
            store.end_lease(item, "retired")
            reason = {"code": "retired", "message": why, "hint": ""}
            states.send_back(item, actor, reason, filed_as="lease_ended", has_failed=False)


def _kept_for(accounts: Collection[int]) -> QuerySet[WorkItem]:
    ready = WorkItem.objects.filter(state=ItemState.READY)
    return ready.filter(kept_for__in=accounts, kept_until__gt=Now()).order_by("pk")
