import math
import time
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from factoryops.sdk.base import Resource

_LONGEST_POLL_SECONDS = 30


class Reservation(TypedDict):
    id: int
    value: str | None
    final: bool
    fence: int
    type: str
    state: str
    repository: str
    namespace: str
    holder: str
    expires_at: str | None
    place: NotRequired[int | None]


class Reservations(Resource[Reservation]):
    path = "reservations"

    def reserve(
        self,
        repository: str,
        namespace: str,
        type: Literal["number", "hold"] = "number",
        *,
        target: str | None = None,
        ttl: float | None = None,
        wait: bool = False,
    ) -> Reservation:
        """With `wait`, a hold that is taken comes back as `waiting`. See `wait`."""
        terms = {"type": type, "target": target, "ttl": ttl, "wait": wait or None}
        return self._create(repository=repository, namespace=namespace, **terms)

    def get(self, reservation: int, *, wait: float | None = None) -> Reservation:
        """The server may hold its answer for `wait` seconds, or until the turn has come."""
        return self._get(reservation, wait=wait)

    def wait(self, reservation: int, *, seconds: float = math.inf) -> Reservation:
        """Keep its place in line until it no longer waits, or the time is up."""
        deadline = time.monotonic() + seconds
        while True:
            left = min(max(deadline - time.monotonic(), 0), _LONGEST_POLL_SECONDS)
            found = self.get(reservation, wait=left)
            if found["state"] != "waiting" or time.monotonic() >= deadline:
                return found
            self.renew(reservation)
            # A server with too many requests waiting answers at once.
            time.sleep(0.5)

    def all(self, repository: str | None = None, *, state: str | None = None) -> list[Reservation]:
        return self._all(repository=repository, state=state)

    def renew(
        self, reservation: int, *, ttl: float | None = None, fence: int | None = None
    ) -> Reservation:
        return self._act(reservation, "renew", ttl=ttl, fence=fence)

    def release(self, reservation: int, *, fence: int | None = None) -> Reservation:
        return self._act(reservation, "release", fence=fence)
