"""What a working agent asks of the API, with types. `get` and `post` reach all the rest."""

import math
import time
from typing import Any, Literal, cast

# Before Python 3.12, pydantic cannot describe the standard library's.
from typing_extensions import TypedDict

from factoryops.client import Client, Json

_LONGEST_POLL_SECONDS = 30


class Reason(TypedDict):
    code: str
    message: str
    hint: str


class Allocation(TypedDict):
    namespace: str
    old: str
    new: str


class Entry(TypedDict):
    id: int
    state: str
    reason: Reason | None
    lanes: list[str]
    position: int | None
    landed_sha: str | None
    allocations: list[Allocation]
    ended_at: str | None


class Claim(TypedDict):
    work_item: int
    fence: int
    expires_at: str
    task_id: str
    contract: Json
    payload: Any
    previous: Json | None


class Renewal(TypedDict):
    expires_at: str
    cancelled: bool
    reason: Reason | None


class Receipt(TypedDict):
    sequence: int
    repeat: bool


class Standing(TypedDict):
    id: int
    task_id: str
    state: str


class Reservation(TypedDict):
    id: int
    value: str | None
    final: bool
    fence: int


class Log(TypedDict):
    title: str
    succeeded: bool
    output: str


class Agent(Client):
    """A refusal raises `CannotRun`, which has the API's `code`, `hint` and `retryable`."""

    def claim(self, work_item: int, *, ttl: float | None = None) -> Claim:
        return cast(Claim, self._act(work_item, "claim", ttl=ttl))

    def claim_next(self, repository: str, *, ttl: float | None = None) -> Claim | None:
        """None if nothing is ready."""
        return cast(Claim, self.post("work-items/claim/", repository=repository, ttl=ttl)) or None

    def renew(self, work_item: int, fence: int, *, ttl: float | None = None) -> Renewal:
        return cast(Renewal, self._act(work_item, "renew", fence=fence, ttl=ttl))

    def call_back(
        self, work_item: int, fence: int, sequence: int, kind: str, payload: Any = None
    ) -> Receipt:
        told = {"fence": fence, "sequence": sequence, "kind": kind, "payload": payload}
        return cast(Receipt, self._act(work_item, "callbacks", **told))

    def release(
        self, work_item: int, fence: int, *, reason: str = "", failed: bool = False
    ) -> Standing:
        told = {"fence": fence, "reason": reason, "failed": failed}
        return cast(Standing, self._act(work_item, "release", **told))

    def block(self, work_item: int, fence: int, state: str, detail: str = "") -> Standing:
        told = {"fence": fence, "state": state, "detail": detail}
        return cast(Standing, self._act(work_item, "block", **told))

    def reserve(
        self,
        repository: str,
        namespace: str,
        type: Literal["number", "hold"] = "number",
        *,
        ttl: float | None = None,
    ) -> Reservation:
        wanted = {"repository": repository, "namespace": namespace, "type": type, "ttl": ttl}
        return cast(Reservation, self.post("reservations/", **wanted))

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
        where = {"repository": repository, "branch": branch, "head_sha": head_sha, "target": target}
        return cast(
            Entry, self.post("entries/", **where, work_item=work_item, fence=fence, run=run)
        )

    def wait(self, entry: int, *, seconds: float = math.inf) -> Entry:
        """The entry once it has ended, or as it is when the time is up."""
        deadline = time.monotonic() + seconds
        while True:
            left = min(max(deadline - time.monotonic(), 0), _LONGEST_POLL_SECONDS)
            found = cast(Entry, self.get(f"entries/{entry}/", wait=left))
            if found["ended_at"] or time.monotonic() >= deadline:
                return found
            # A server with too many requests waiting answers at once.
            time.sleep(0.5)

    def logs(self, entry: int) -> list[Log]:
        """Oldest first."""
        return cast(list[Log], list(self.each(f"entries/{entry}/logs/")))[::-1]

    def _act(self, work_item: int, verb: str, **body: Any) -> Json:
        return self.post(f"work-items/{work_item}/{verb}/", **body)
