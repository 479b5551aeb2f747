from typing import cast

from typing_extensions import TypedDict

from factoryops.sdk.base import Resource


class Maintainer(TypedDict):
    handle: str
    kind: str
    state: str
    reason: str
    due_at: str | None
    aliases: list[str]
    members: list[str]
    sponsor: str | None
    successor: str | None
    is_exempt: bool
    is_confirmed: bool
    last_seen_at: str | None
    last_activity_at: str | None


class HeldWork(TypedDict):
    repository: str
    description: str


class RowOutcome(TypedDict):
    repository: str
    area: str
    outcome: str


class RetirementImpact(TypedDict):
    maintainer: str
    successor: str | None
    tokens: list[int]
    holdings: list[HeldWork]
    rows: list[RowOutcome]
    agents: list[str]


class Maintainers(Resource[Maintainer]):
    path = "maintainers"

    def add(
        self,
        handle: str,
        *,
        kind: str | None = None,
        aliases: list[str] | None = None,
        members: list[str] | None = None,
        sponsor: str | None = None,
        is_exempt: bool | None = None,
        reason: str | None = None,
    ) -> Maintainer:
        lists = {"aliases": aliases, "members": members}
        return self._create(
            handle=handle, kind=kind, **lists, sponsor=sponsor, is_exempt=is_exempt, reason=reason
        )

    def edit(
        self,
        handle: str,
        *,
        aliases: list[str] | None = None,
        members: list[str] | None = None,
        sponsor: str | None = None,
        is_exempt: bool | None = None,
        reason: str | None = None,
    ) -> Maintainer:
        """A list that is given replaces the old one."""
        lists = {"aliases": aliases, "members": members}
        return self._act(
            handle, "edit", **lists, sponsor=sponsor, is_exempt=is_exempt, reason=reason
        )

    def all(self) -> list[Maintainer]:
        return self._all()

    def get(self, handle: str) -> Maintainer:
        return self._get(handle)

    def heartbeat(self, handle: str) -> Maintainer:
        return self._act(handle, "heartbeat")

    def away(self, handle: str, days: float, *, reason: str | None = None) -> Maintainer:
        return self._act(handle, "away", days=days, reason=reason)

    def vouch(self, handle: str, *, reason: str | None = None) -> Maintainer:
        return self._act(handle, "vouch", reason=reason)

    def impact(self, handle: str, *, successor: str | None = None) -> RetirementImpact:
        """What retiring them would do."""
        route = self._route(handle, "impact")
        return cast(RetirementImpact, self._client.get(route, successor=successor))

    def retire(
        self, handle: str, *, reason: str, successor: str | None = None, force: bool = False
    ) -> Maintainer:
        return self._act(handle, "retire", reason=reason, successor=successor, force=force)

    def reinstate(self, handle: str, *, reason: str | None = None) -> Maintainer:
        return self._act(handle, "reinstate", reason=reason)

    def _route(self, key: int | str, action: str = "") -> str:
        # The team @org/name is known as org.name.
        if "/" in (handle := str(key)):
            handle = handle.replace("/", ".").removeprefix("@")
        return super()._route(handle, action)
