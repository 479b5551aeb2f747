from typing import Literal

from typing_extensions import TypedDict

from factoryops.sdk.base import Resource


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
    ) -> Reservation:
        return self._create(
            repository=repository, namespace=namespace, type=type, target=target, ttl=ttl
        )

    def all(self, repository: str | None = None, *, state: str | None = None) -> list[Reservation]:
        return self._all(repository=repository, state=state)

    def renew(
        self, reservation: int, *, ttl: float | None = None, fence: int | None = None
    ) -> Reservation:
        return self._act(reservation, "renew", ttl=ttl, fence=fence)

    def release(self, reservation: int, *, fence: int | None = None) -> Reservation:
        return self._act(reservation, "release", fence=fence)
