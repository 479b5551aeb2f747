"""Which approvals a change needs. What cannot be told whose it is goes to the stewards."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from queues.approvals.facts import Facts
from registry.models import Area
from registry.ownership.directory import Directory
from registry.policy import ApprovalPolicy
from workitems.models import WorkItem


@dataclass(frozen=True)
class Requirement:
    area: Area | None
    name: str

    @classmethod
    def of(cls, area: Area | None) -> "Requirement":
        return cls(area, area.name if area else "paths with no owner")

    @property
    def needed(self) -> int:
        return self.area.approvals if self.area else 1


def required(
    policy: ApprovalPolicy,
    directory: Directory,
    paths: Sequence[str],
    facts: Facts,
    item: WorkItem | None,
    known_namespaces: Sequence[str],
) -> list[Requirement]:
    found = list(_by_area(policy.areas, directory, paths))
    for namespace, own_paths in facts.namespace_paths.items():
        area = directory.of_namespace(namespace)
        found += [Requirement.of(area)] if area else _owners_of(directory, own_paths)
    found += [
        Requirement(None, f"the unknown namespace {name} in [approvals]")
        for name in policy.namespaces
        if name not in ("*", *known_namespaces)
    ]
    if item and policy.guards_tier(item.contract.get("risk_tier")):
        named = directory.called(item.semantic_owner)
        found += map(Requirement.of, named) if named else _owners_of(directory, paths)
    return list(dict.fromkeys(found))


def _by_area(
    names: Sequence[str], directory: Directory, paths: Sequence[str]
) -> Iterator[Requirement]:
    if "*" in names:
        yield from _owners_of(directory, paths)
    guarded: set[Area] = set()
    for name in (name for name in names if name != "*"):
        if not (areas := directory.called(name)):
            yield Requirement(None, f"the unknown area {name} in [approvals]")
        guarded.update(areas)
    # A later rule changes who approves a guarded path, but not that someone must.
    for path in paths if guarded else ():
        sections = {area.section for area in directory.covering(path) if area in guarded}
        yield from (Requirement.of(a) for a in directory.deciding(path) if a.section in sections)


def _owners_of(directory: Directory, paths: Iterable[str]) -> list[Requirement]:
    found: list[Requirement] = []
    for path in paths:
        binding = [area for area in directory.deciding(path) if not area.is_optional]
        found += map(Requirement.of, binding) if binding else [Requirement.of(None)]
    return found
