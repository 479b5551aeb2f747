"""The handler through which retiring a maintainer reaches their leases."""

from collections.abc import Collection

from accounts.actors import Actor
from registry.hooks import Holding
from workitems import store
from workitems.models import Lease
from workitems.services import states


class LeaseHolder:
    def held_by(self, accounts: Collection[int]) -> list[Holding]:
        leases = Lease.objects.filter(holder__in=accounts, ended_at=None)
        return [
            Holding(
                *(lease.holder_id, lease.item.repository.name, lease.item.subject),
                f"the lease on {lease.item}, with fence {lease.fence}",
            )
            for lease in leases.select_related("item__repository").order_by("item")
        ]

    def take_back(self, actor: Actor, account: int, why: str) -> None:
        leases = Lease.objects.filter(holder=account, ended_at=None).order_by("item")
        for item_id in leases.values_list("item", flat=True):
            item = states.lock_for_service(item_id)
            if item.lease and item.lease.holder_id == account and not item.lease.ending:
                store.end_lease(item, "retired")
                reason = {"code": "retired", "message": why, "hint": ""}
                states.send_back(item, actor, reason, has_failed=False)
