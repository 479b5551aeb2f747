from collections.abc import Callable
from typing import Literal, cast

from typing_extensions import TypedDict

from factoryops.client import repository_route
from factoryops.errors import CannotRun
from factoryops.sdk.base import Reason, Resource


class Pause(TypedDict):
    id: int
    lane: str
    reason: str
    paused_by: str
    starts_at: str | None
    until: str | None
    weekly: bool
    time_zone: str
    when: str


class Queue(TypedDict):
    repository: str
    target: str
    tip: str
    pauses: list[Pause]
    scheduled_pauses: list[Pause]
    config_problem: str
    remote_problem: str


class Diagnosis(TypedDict):
    name: str
    status: Literal["ok", "warning", "error", "not checked"]
    detail: str
    hint: str


class DoctorReport(TypedDict):
    checks: list[Diagnosis]


class Durations(TypedDict):
    median_seconds: float | None
    longest_seconds: float | None


class LandedAllocation(TypedDict):
    entry: int
    branch: str
    old: str
    new: str


class NamespaceReport(TypedDict):
    landed: int
    waits: Durations
    landing_times: Durations
    allocations: list[LandedAllocation]
    proofs: dict[str, int]
    unproved: str | None


class Rejection(Reason):
    entry: int
    branch: str


class Override(TypedDict):
    entry: int
    branch: str
    emergency: bool
    waived: list[str]
    reason: str


class HotFile(TypedDict):
    path: str
    merged: int
    rejected: int


class Report(TypedDict):
    repository: str
    landed: int
    rejected: int
    renumbered: int
    verifications: int
    batches: int
    bisections: int
    live: int
    would_land: int
    namespaces: dict[str, NamespaceReport]
    rejections: list[Rejection]
    overrides: list[Override]
    hot_files: list[HotFile]
    markdown: str


class Queues(Resource[Queue]):
    """A queue is named by its repository and target. With no target, it is the default one's."""

    path = "queues"

    def all(self, repository: str | None = None) -> list[Queue]:
        return self._all(repository=repository)

    def pause(
        self,
        repository: str,
        *,
        reason: str,
        target: str | None = None,
        lane: str | None = None,
        starts_at: str | None = None,
        until: str | None = None,
        weekly: bool = False,
        time_zone: str | None = None,
    ) -> Queue:
        """The times are in ISO 8601 or as people type them, such as "Fri 16:00" or "2h"."""
        times = {"starts_at": starts_at, "until": until, "time_zone": time_zone}
        where = {"target": target, "lane": lane}
        return self._act(
            repository, "pause", reason=reason, weekly=weekly or None, **where, **times
        )

    def resume(
        self,
        repository: str,
        *,
        target: str | None = None,
        lane: str | None = None,
        pause: int | None = None,
        remove: bool = False,
        reason: str | None = None,
    ) -> Queue:
        """With `remove`, that pause is called off even if it is weekly or yet to begin."""
        which = {"target": target, "lane": lane, "pause": pause}
        return self._act(repository, "resume", remove=remove or None, reason=reason, **which)

    def diagnose(
        self,
        repository: str,
        *,
        target: str | None = None,
        on_activity: Callable[[str], None] = lambda activity: None,
    ) -> DoctorReport:
        """It can take minutes. `on_activity` is called as the server begins each slow step."""
        route = repository_route(repository, "doctor/")
        for message in self._client.stream(route, target=target, stream=True):
            if "checks" in message:
                return cast(DoctorReport, message)
            on_activity(message["activity"])
        raise CannotRun("The server stopped before it had finished.", "See its log.", "bad_answer")

    def report(
        self,
        repository: str,
        *,
        since: str | None = None,
        until: str | None = None,
        run: str | None = None,
    ) -> Report:
        route = self._route(repository, "report")
        return cast(Report, self._client.get(route, since=since, until=until, run=run))

    def _route(self, key: int | str, action: str = "") -> str:
        return repository_route(str(key), f"{action}/")
