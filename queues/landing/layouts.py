"""The layout of a target's commit, and bringing a queue in line with it."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

from queues.engine.config import Config, ConfigError
from queues.engine.findings import printable
from queues.engine.pipeline.layout import Layout
from queues.landing import transitions
from queues.models import Queue
from registry.ownership import codeowners_import
from registry.remotes.git import Git
from registry.remotes.tree import Tree

_CACHED_REPOSITORIES = 32


@dataclass(frozen=True)
class TargetLayout:
    layout: Layout
    problem: str = ""
    tree: Tree | None = None

    @staticmethod
    def at(git: Git, tip: str) -> "TargetLayout":
        return _cached_reader(git)(tip)

    @staticmethod
    def _read(git: Git, tip: str) -> "TargetLayout":
        tree = Tree(git, tip)
        try:
            return TargetLayout(Layout.read(tree), tree=tree)
        except ConfigError as error:
            return TargetLayout(Layout(Config(), []), printable(error.finding.message), tree)

    @property
    def namespaces(self) -> list[str]:
        return sorted(namespace.name for namespace in self.layout.namespaces)

    def owners(self) -> codeowners_import.FileReading:
        assert self.tree is not None
        policy = self.layout.config.owners
        if self.problem:
            return codeowners_import.FileReading(self.tree.revision, policy, problem=self.problem)
        return codeowners_import.read(self.tree, policy, self.namespaces)

    @property
    def digest(self) -> str:
        tables = {
            namespace.name: [namespace.as_table(), namespace.sources.written]
            for namespace in self.layout.namespaces
        }
        facts = json.dumps([self.layout.config.model_dump(), tables], sort_keys=True, default=str)
        return hashlib.sha256(facts.encode()).hexdigest()


@lru_cache(maxsize=_CACHED_REPOSITORIES)
def _cached_reader(git: Git) -> Callable[[str], TargetLayout]:
    """One for each repository, so that a busy one pushes no other's layout out."""
    # Each step of each entry asks about the same commit or two.
    return lru_cache(maxsize=2)(partial(TargetLayout._read, git))


def adopt(queue: Queue, found: TargetLayout) -> None:
    config = found.layout.config
    queue.config_problem, queue.window, queue.batch = found.problem, config.window, config.batch
    queue.carries_untested = config.queue.carries_untested
    if not found.problem or queue.approval_policy is None:
        queue.approval_policy = config.approvals.model_dump(exclude_defaults=True)
        queue.namespaces = found.namespaces
        queue.forge_policy = config.queue.forge_policy()
    if queue.layout_digest == found.digest:
        return
    queue.layout_digest, queue.lanes = found.digest, found.layout.all_lanes
    transitions.note_queue(queue, "configured", lanes=queue.lanes)
    for entry in queue.entries.live():
        old_lanes = entry.lanes
        entry.lanes, entry.namespaces = (
            found.layout.lanes(entry.paths),
            found.layout.concerned(entry.paths),
        )
        entry.scopes = found.layout.lane_scopes(entry.paths)
        entry.save(update_fields=["lanes", "namespaces", "scopes"])
        if entry.lanes != old_lanes:
            transitions.note(entry, "lanes_changed", lanes=entry.lanes)
