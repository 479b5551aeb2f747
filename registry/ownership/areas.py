"""Add, change and end the areas that the registry itself keeps."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Prefetch, QuerySet

from accounts.actors import Actor
from accounts.errors import Conflict, Malformed, Refusal
from accounts.models import Role
from registry.codeowners.patterns import fault_in
from registry.codeowners.rules import Dialect
from registry.models import Area, OwnerRow, Repository
from registry.ownership import codeowners_import, rows
from registry.ownership.changes import locked
from registry.ownership.directory import Directory
from registry.ownership.maintainer_selectors import find_maintainer
from registry.queue_backend import queue_backend


def visible_areas(actor: Actor) -> QuerySet[Area]:
    open_rows = OwnerRow.objects.filter(ended_at=None).order_by("pk")
    open_rows = open_rows.select_related("maintainer__successor", "successor")
    found = Area.objects.select_related("repository").prefetch_related(Prefetch("rows", open_rows))
    return actor.visible(found, "repository__name")


def prepare(actor: Actor, repository: Repository) -> Repository:
    """Ask the remote, so that the source of truth and the namespaces are known."""
    actor.require(Role.ADMIN, to="change areas", repository=repository.name)
    queue_backend().read_target(repository)
    return repository


def add(
    actor: Actor,
    repository: Repository,
    *,
    name: str,
    owners: Sequence[str] = (),
    reason: str = "",
    **terms: Any,
) -> Area:
    actor.require(Role.ADMIN, to="add areas", repository=repository.name)
    with locked(actor, reason) as changes:
        directory = Directory(repository)
        if not name.isprintable():
            raise Malformed("An area's name is one line of text.")
        if any(area.name.casefold() == name.casefold() for area in directory.areas):
            raise Conflict(f"{repository} has an area {name!r}.", code="already_exists")
        last = max((area.position for area in directory.areas), default=-1)
        area = Area(repository=repository, name=name, **{"position": last + 1, **terms})
        _check(directory, area)
        changes.add(area, "area.added", repository.name, name=name, after=terms)
        changes.flush()
        for maintainer in dict.fromkeys(find_maintainer(actor, owner) for owner in owners):
            rows.open_row(changes, area, maintainer)
    return area


def edit(actor: Actor, area: Area, *, reason: str = "", **terms: Any) -> Area:
    actor.require(Role.ADMIN, to="change areas", repository=area.repository.name)
    with locked(actor, reason) as changes:
        directory, area = _own_area(area)
        changes.alter(area, "area.changed", directory.repository.name, **terms)
        _check(directory, area)
    return area


def end(actor: Actor, area: Area, reason: str = "") -> Area:
    actor.require(Role.ADMIN, to="end areas", repository=area.repository.name)
    with locked(actor, reason) as changes:
        directory, area = _own_area(area)
        codeowners_import.end_area(changes, directory, area)
    return area


def _own_area(area: Area) -> tuple[Directory, Area]:
    directory = Directory(area.repository)
    if (
        current := next((candidate for candidate in directory.areas if candidate == area), None)
    ) is None:
        raise Conflict(f"The area {area} has ended.", code="already_ended")
    if current.is_in_file:
        raise _file_decides(directory)
    return directory, current


def _check(directory: Directory, area: Area) -> None:
    if area.patterns and area.namespace:
        raise Malformed("An area has patterns or a namespace, not both.")
    if area.patterns and directory.source.follows_file:
        raise _file_decides(directory)
    for pattern in area.patterns:
        if fault := fault_in(pattern, directory.dialect):
            raise Malformed(f"{pattern[:100]!r}: {fault}", code="invalid_rule")
    if area.section and not (directory.dialect is Dialect.GITLAB and area.patterns):
        raise Malformed("Only an area of paths, in GitLab's dialect, has a section.")
    if not area.section.isprintable() or {*"[]"} & {*area.section}:
        raise Malformed("A section's name is one line, with no square brackets.")
    known = directory.source.namespaces
    if area.namespace and area.namespace not in known:
        message = (
            f"There is no namespace {area.namespace!r}. There are: {', '.join(known) or 'none'}."
        )
        raise Refusal(message, code="unknown_namespace")
    if area.namespace and (other := directory.of_namespace(area.namespace)) not in (None, area):
        raise Conflict(f"The area {other} has that namespace.", code="already_exists")


def _file_decides(directory: Directory) -> Conflict:
    return Conflict(
        f"In {directory.repository}, the CODEOWNERS file says who owns which paths.",
        'Change the file, or set `source = "registry"` under [owners] in .factoryops.toml.',
        code="file_is_source",
    )
