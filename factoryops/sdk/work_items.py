from typing import Any, NotRequired, cast

from typing_extensions import TypedDict

from factoryops.client import Json
from factoryops.sdk.base import Page, Reason, Resource


class Verdict(TypedDict):
    field: str
    status: str
    detail: str


class Prerequisite(TypedDict):
    task_id: str
    state: str


class Intent(TypedDict):
    id: int
    work_item: int


class Lease(TypedDict):
    holder: str
    fence: int
    expires_at: str


class KeptForAuthor(TypedDict):
    author: str
    expires_at: str


class WorkItemState(TypedDict):
    id: int
    task_id: str
    state: str


class WorkItem(WorkItemState):
    repository: str
    task_revision: int
    contract: Json
    reason: Reason | None
    failed_attempts: int
    prerequisites: list[Prerequisite]
    assessment: list[Verdict]
    intent: Intent | None
    lease: Lease | None
    kept: KeptForAuthor | None


class LeaseTerms(TypedDict):
    work_item: int
    fence: int
    expires_at: str


class Overlap(TypedDict):
    """A leased item or a live entry, and the paths that it shares with the item asked about."""

    work_item: int | None
    task_id: str | None
    entry: int | None
    branch: str | None
    holder: str
    paths: list[str]


class Overlaps(TypedDict):
    overlaps: list[Overlap]


class Claim(LeaseTerms):
    task_id: str
    contract: Json
    payload: Any
    previous: Json | None
    overlaps: NotRequired[list[Overlap]]


class Renewal(LeaseTerms):
    cancelled: bool
    reason: Reason | None


class Receipt(TypedDict):
    sequence: int
    repeat: bool


def cancellation_of(renewal: Renewal) -> str:
    """Why the item was cancelled. Empty if it was not."""
    if not renewal["cancelled"]:
        return ""
    return renewal["reason"]["message"] if renewal["reason"] else "The item is cancelled."


class WorkItems(Resource[WorkItem]):
    path = "work-items"

    def import_contract(self, repository: str, contract: Json) -> WorkItem:
        return self._create(repository=repository, contract=contract)

    def page(
        self,
        repository: str | None = None,
        *,
        task_id: str | None = None,
        state: list[str] | None = None,
        limit: int | None = None,
    ) -> Page[WorkItem]:
        return self._page(repository=repository, task_id=task_id, state=state, limit=limit)

    def get(self, item: int) -> WorkItem:
        return self._get(item)

    def overlaps(self, item: int) -> Overlaps:
        return cast(Overlaps, self._client.get(self._route(item, "overlaps")))

    def dispatch(
        self,
        item: int,
        *,
        payload: Any = None,
        idempotency_key: str | None = None,
        reason: str | None = None,
    ) -> Intent:
        route = self._route(item, "dispatch")
        return cast(
            Intent, self._client.post(route, idempotency_key, payload=payload, reason=reason)
        )

    def end_lease(self, item: int, *, reason: str, fence: int | None = None) -> WorkItem:
        """Take it from its holder. With a `fence`, only if that is still the lease's."""
        return self._act(item, "end-lease", reason=reason, fence=fence)

    def reopen(self, item: int, *, reason: str | None = None) -> WorkItem:
        return self._act(item, "reopen", reason=reason)

    def cancel(self, item: int, *, reason: str | None = None) -> WorkItem:
        return self._act(item, "cancel", reason=reason)

    def claim(self, item: int, *, ttl: float | None = None) -> Claim:
        return cast(Claim, self._act(item, "claim", ttl=ttl))

    def claim_next(self, repository: str, *, ttl: float | None = None) -> Claim | None:
        """None if nothing is ready."""
        answer = self._client.post(f"{self.path}/claim/", repository=repository, ttl=ttl)
        return cast(Claim, answer) if answer else None

    def renew(self, item: int, fence: int, *, ttl: float | None = None) -> Renewal:
        return cast(Renewal, self._act(item, "renew", fence=fence, ttl=ttl))

    def call_back(
        self, item: int, fence: int, sequence: int, kind: str, payload: Any = None
    ) -> Receipt:
        body = {"fence": fence, "sequence": sequence, "kind": kind, "payload": payload}
        return cast(Receipt, self._act(item, "callbacks", **body))

    def release(
        self,
        item: int,
        fence: int,
        *,
        reason: str | None = None,
        failed: bool = False,
        max_attempts: int | None = None,
    ) -> WorkItemState:
        """It is blocked instead of ready if `max_attempts` attempts have failed by now."""
        body = {"fence": fence, "reason": reason, "failed": failed, "max_attempts": max_attempts}
        return self._act(item, "release", **body)

    def block(self, item: int, fence: int, state: str, detail: str | None = None) -> WorkItemState:
        return self._act(item, "block", fence=fence, state=state, detail=detail)
