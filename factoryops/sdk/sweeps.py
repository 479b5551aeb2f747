from typing import Literal

from typing_extensions import TypedDict

from factoryops.sdk.base import Page, Reason, Resource
from factoryops.sdk.maintainers import RetirementImpact

RetirementStep = TypedDict(
    "RetirementStep",
    {"maintainer": str, "from": str, "to": str, "why": str, "impact": RetirementImpact | None},
)


class Sweep(TypedDict):
    id: int
    kind: str
    outcome: str
    is_preview: bool
    started_at: str
    started_by: str
    counts: dict[str, int]
    notes: list[str]
    steps: list[RetirementStep]


class RotFinding(Reason):
    id: int
    severity: str
    state: str
    repository: str | None
    snoozed_until: str | None


class Sweeps(Resource[Sweep]):
    path = "sweeps"

    def run(
        self,
        kind: Literal["rot", "retirement"],
        *,
        preview: bool | None = None,
        confirm: bool | None = None,
    ) -> Sweep:
        return self._create(kind=kind, preview=preview, confirm=confirm)

    def page(self, *, limit: int | None = None) -> Page[Sweep]:
        return self._page(limit=limit)


class Findings(Resource[RotFinding]):
    path = "findings"

    def all(
        self, repository: str | None = None, *, state: str | None = None, kind: str | None = None
    ) -> list[RotFinding]:
        return self._all(repository=repository, state=state, kind=kind)

    def snooze(
        self, finding: int, *, days: float | None = None, reason: str | None = None
    ) -> RotFinding:
        return self._act(finding, "snooze", days=days, reason=reason)
