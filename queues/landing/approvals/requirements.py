"""Which approvals a change needs. What cannot be told whose it is goes to the stewards."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from queues.engine.config import CONFIG_FILE
from queues.engine.findings import printable
from queues.engine.pipeline import gates
from queues.engine.pipeline.layout import Layout
from queues.landing.approvals.facts import ReviewFacts
from queues.models import Entry, Queue
from registry.codeowners.text import as_utf8
from registry.models import Area
from registry.ownership.directory import Directory
from registry.policy import ApprovalPolicy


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


def protected_among(
    queue: Queue, paths: Sequence[str], layout: Layout, facts: ReviewFacts
) -> list[str]:
    """Those whose change needs an administrator's approval."""
    found = gates.protected_paths(paths)
    near = gates.near_secrets(paths, layout)
    if near and queue.target.repository.secrets.filter(is_for_resolver=False).exists():
        found = sorted({*found, *near})
    return sorted({*map(printable, found), *facts.removed_tests})


def required(
    policy: ApprovalPolicy, directory: Directory, queue: Queue, entry: Entry
) -> list[Requirement]:
    facts, item = ReviewFacts.of(entry), entry.work_item
    paths = [*map(as_utf8, entry.paths), *facts.further_paths]
    guarded = {
        area for name in policy.areas if name != "*" for area in directory.areas_matching(name)
    }
    found = [*_unclear(policy, directory, queue, paths), *_by_path(guarded, directory, paths)]
    if "*" in policy.areas:
        found += _owners_of(directory, paths)
    if entry.forge_reviews.get("needs_owners"):
        owned = _owners_of(directory, paths)
        found += (
            requirement
            for requirement in owned
            if requirement.area and not requirement.area.is_unowned_by_design
        )
    for namespace, own_paths in facts.namespace_paths.items():
        area = directory.of_namespace(namespace)
        if area in guarded or {"*", namespace} & {*policy.namespaces}:
            found += [Requirement.of(area)] if area else _owners_of(directory, own_paths)
    named = directory.areas_named(item.semantic_owner) if item else []
    found += [Requirement.of(area) for area in named if area in guarded and not area.patterns]
    if item and policy.guards_tier(item.contract.get("risk_tier")):
        found += map(Requirement.of, named) if named else _owners_of(directory, paths)
    return list(dict.fromkeys(found))


def _unclear(
    policy: ApprovalPolicy, directory: Directory, queue: Queue, paths: Sequence[str]
) -> Iterator[Requirement]:
    for name in policy.areas:
        if name != "*" and not directory.areas_matching(name):
            yield Requirement(None, f"the unknown area {name} in [approvals]")
    for name in policy.namespaces:
        if name not in ("*", *queue.namespaces):
            yield Requirement(None, f"the unknown namespace {name} in [approvals]")
    if queue.config_problem and queue.namespaces and {*paths} - {CONFIG_FILE}:
        yield Requirement(None, "any namespace, while the target's config is broken")


def _by_path(
    guarded: set[Area], directory: Directory, paths: Sequence[str]
) -> Iterator[Requirement]:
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
