from typing import cast

from typing_extensions import TypedDict

from factoryops.sdk.base import Resource


class Area(TypedDict):
    id: int
    repository: str
    name: str
    patterns: list[str]
    namespace: str
    owners: list[str]
    approvals: int
    position: int
    ended_at: str | None


class RowFinding(TypedDict):
    kind: str


class OwnerRow(TypedDict):
    id: int
    repository: str
    area_name: str
    maintainer: str | None
    handle: str
    role: str
    state: str
    is_leaving: bool
    ending: str
    last_activity_at: str | None
    findings: list[RowFinding]


class SkippedLine(TypedDict):
    line: int
    message: str
    hint: str


class CodeownersImport(TypedDict):
    file: str | None
    areas: int
    rows: int
    added: list[str]
    unknown: list[str]
    problems: list[SkippedLine]


class CodeownersPatch(TypedDict):
    path: str
    content: str
    diff: str
    notes: list[str]


class QueuedPatch(TypedDict):
    entry: int
    branch: str


class Areas(Resource[Area]):
    path = "areas"

    def add(
        self,
        repository: str,
        name: str,
        *,
        patterns: list[str] | None = None,
        namespace: str | None = None,
        owners: list[str] | None = None,
        approvals: int | None = None,
        reason: str | None = None,
    ) -> Area:
        return self._create(
            repository=repository,
            name=name,
            patterns=patterns,
            namespace=namespace,
            owners=owners,
            approvals=approvals,
            reason=reason,
        )

    def all(self, repository: str | None = None, *, open: bool | None = None) -> list[Area]:
        return self._all(repository=repository, open=open)

    def edit(
        self,
        area: int,
        *,
        patterns: list[str] | None = None,
        approvals: int | None = None,
        position: int | None = None,
        reason: str | None = None,
    ) -> Area:
        return self._act(
            area, "edit", patterns=patterns, approvals=approvals, position=position, reason=reason
        )

    def end(self, area: int, *, reason: str | None = None) -> Area:
        return self._act(area, "end", reason=reason)


class OwnerRows(Resource[OwnerRow]):
    path = "owner-rows"

    def assign(
        self, area: int, maintainer: str, *, role: str | None = None, reason: str | None = None
    ) -> OwnerRow:
        return self._create(area=area, maintainer=maintainer, role=role, reason=reason)

    def all(
        self,
        repository: str | None = None,
        *,
        maintainer: str | None = None,
        state: list[str] | None = None,
        stale: bool | None = None,
    ) -> list[OwnerRow]:
        return self._all(repository=repository, maintainer=maintainer, state=state, stale=stale)

    def confirm(self, row: int, *, reason: str | None = None) -> OwnerRow:
        return self._act(row, "confirm", reason=reason)

    def reassign(self, row: int, successor: str, *, reason: str | None = None) -> OwnerRow:
        return self._act(row, "reassign", successor=successor, reason=reason)

    def end(self, row: int, *, reason: str | None = None) -> OwnerRow:
        return self._act(row, "end", reason=reason)


class Codeowners(Resource[object]):
    path = "repositories"

    def import_file(
        self, repository: str, *, register: bool = False, agents: list[str] | None = None
    ) -> CodeownersImport:
        """`agents` names those of the unknown owners who are not people. It implies `register`."""
        read = self._act(repository, "owners-import", register=register, agents=agents)
        return cast(CodeownersImport, read)

    def patch(self, repository: str) -> CodeownersPatch:
        """The file as the registry would have it."""
        return cast(CodeownersPatch, self._client.get(self._route(repository, "owners-patch")))

    def queue_patch(self, repository: str, *, reason: str | None = None) -> QueuedPatch:
        return cast(QueuedPatch, self._act(repository, "owners-patch", reason=reason))
