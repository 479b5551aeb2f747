"""The typed client, with short names for what a working agent asks most."""

import math
from typing import Any, Literal

from factoryops.client import Client, Json
from factoryops.sdk import Api
from factoryops.sdk.base import Reason
from factoryops.sdk.entries import Allocation, Entry, Log
from factoryops.sdk.reservations import Reservation
from factoryops.sdk.work_items import Claim, Receipt, Renewal, WorkItemState

__all__ = [
    "Agent",
    "Allocation",
    "Claim",
    "Client",
    "Entry",
    "Json",
    "Log",
    "Reason",
    "Receipt",
    "Renewal",
    "Reservation",
    "Standing",
    "WorkItemState",
]

# Its first name, which programs may import.
Standing = WorkItemState


class Agent(Api):
    def claim(self, work_item: int, *, ttl: float | None = None) -> Claim:
        return self.work_items.claim(work_item, ttl=ttl)

    def claim_next(self, repository: str, *, ttl: float | None = None) -> Claim | None:
        """None if nothing is ready."""
        return self.work_items.claim_next(repository, ttl=ttl)

    def renew(self, work_item: int, fence: int, *, ttl: float | None = None) -> Renewal:
        return self.work_items.renew(work_item, fence, ttl=ttl)

    def call_back(
        self, work_item: int, fence: int, sequence: int, kind: str, payload: Any = None
    ) -> Receipt:
        return self.work_items.call_back(work_item, fence, sequence, kind, payload)

    def release(
        self, work_item: int, fence: int, *, reason: str = "", failed: bool = False
    ) -> WorkItemState:
        return self.work_items.release(work_item, fence, reason=reason, failed=failed)

    def block(self, work_item: int, fence: int, state: str, detail: str = "") -> WorkItemState:
        return self.work_items.block(work_item, fence, state, detail)

    def reserve(
        self,
        repository: str,
        namespace: str,
        type: Literal["number", "hold"] = "number",
        *,
        ttl: float | None = None,
        wait: bool = False,
    ) -> Reservation:
        """With `wait`, it stands in line for a hold, and returns when it no longer waits."""
        made = self.reservations.reserve(repository, namespace, type, ttl=ttl, wait=wait)
        return self.reservations.wait(made["id"]) if made["state"] == "waiting" else made

    def submit(
        self,
        repository: str,
        branch: str,
        *,
        work_item: int | None = None,
        fence: int | None = None,
        head_sha: str | None = None,
        target: str | None = None,
        run: str | None = None,
    ) -> Entry:
        return self.entries.submit(
            repository,
            branch,
            work_item=work_item,
            fence=fence,
            head_sha=head_sha,
            target=target,
            run=run,
        )

    def wait(self, entry: int, *, seconds: float = math.inf) -> Entry:
        """The entry once it has ended, or as it is when the time is up."""
        return self.entries.wait(entry, seconds=seconds)

    def logs(self, entry: int) -> list[Log]:
        """Oldest first."""
        return self.entries.logs(entry)[::-1]
