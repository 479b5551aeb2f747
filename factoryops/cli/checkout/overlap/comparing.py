"""Forecast each branch on the base, and each pair of branches as if one had landed first.

A branch that conflicts with the base in a file may also seem to conflict with a newer branch that
changes that file, until it is restacked.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

from factoryops.cli.checkout.overlap.drafts import Draft
from queues.engine.change import Change
from queues.engine.findings import Rejected
from queues.engine.pipeline.forecast import NAMESPACE, Forecast, GitMerge, forecast, merge_many
from queues.engine.pipeline.layout import Layout
from registry import globs
from registry.remotes.git import GitError
from registry.remotes.scratch import Scratch, Sketch
from registry.remotes.tree import Tree

_LACKS_OBJECTS = "git could not merge {} and {}. A partial clone needs `git fetch --refetch` first."


class Outcome(StrEnum):
    CLEAN = "clean"
    SETTLES = "settles"
    CONFLICT = "conflict"


@dataclass(frozen=True)
class Pair:
    a: str
    b: str
    found: Forecast = field(default_factory=Forecast)
    # The paths that both change.
    shared: Sequence[str] = ()

    @property
    def outcome(self) -> Outcome:
        if self.found.conflicts:
            return Outcome.CONFLICT
        return Outcome.SETTLES if self.found.settled else Outcome.CLEAN

    @property
    def paths(self) -> list[str]:
        """Those that decide the outcome."""
        return sorted(self.found.conflicts or self.found.settled or self.shared)


@dataclass
class Branch:
    draft: Draft
    # Set against the base.
    change: Change
    on_base: Pair
    # What it changes, also under the names that the base has given those files since.
    paths: set[str]
    namespaces: set[str]

    @cached_property
    def commits(self) -> set[str]:
        span = (self.draft.commit, "--not", *self.change.merge_bases)
        return set(self.change.git.text("rev-list", *span).split())

    @cached_property
    def _claimed(self) -> set[str]:
        """With the folders that it empties, since git moves the other side's new files along."""
        head = self.change.head
        left = {globs.parent(path) for path in self.paths if path not in head.files}
        return self.paths | (left - head.folders.keys() if left else set())

    @cached_property
    def _entered(self) -> set[str]:
        return {folder for path in self.paths for folder in globs.ancestors(path)}

    def meets(self, other: "Branch") -> bool:
        return not (
            self._claimed.isdisjoint(other._entered)
            and other._claimed.isdisjoint(self._entered)
            and self.namespaces.isdisjoint(other.namespaces)
        )


class Comparison:
    def __init__(self, git: Scratch, base: Draft) -> None:
        self.git, self.base = git, base
        self._trees: dict[str, Sketch] = {}
        self.layout = Layout.read(self._tree(base.commit))
        # By branch: why it is not compared.
        self.skipped: dict[str, str] = {}

    def branches(self, drafts: Sequence[Draft]) -> list[Branch]:
        changes = {draft: change for draft in drafts if (change := self._on_base(draft))}
        merges = merge_many(self.git, [(self.base.commit, draft.commit) for draft in changes])
        found = (
            self._branch(*each, git) for each, git in zip(changes.items(), merges, strict=True)
        )
        return list(filter(None, found))

    def pairs(self, wanted: Sequence[tuple[Branch, Branch]]) -> Iterator[Pair]:
        meeting = {
            at: self._ordered(*pair) for at, pair in enumerate(wanted) if pair[0].meets(pair[1])
        }
        commits = [(first.draft.commit, second.draft.commit) for first, second in meeting.values()]
        merges = merge_many(self.git, commits)
        for at, (a, b) in enumerate(wanted):
            found = self._collide(*meeting[at], next(merges)) if at in meeting else Forecast()
            yield Pair(a.draft.name, b.draft.name, found, sorted(a.paths & b.paths))

    def _on_base(self, draft: Draft) -> Change | None:
        try:
            change = self._between(draft, self.base)
        except Rejected:
            self.skipped[draft.name] = f"It shares no history with {self.base.name} in this clone."
            return None
        if change.has_landed:
            self.skipped[draft.name] = f"{self.base.name} holds it already."
        return None if change.has_landed else change

    def _branch(self, draft: Draft, change: Change, by_git: GitMerge | None) -> Branch | None:
        if by_git is None:
            raise GitError(_LACKS_OBJECTS.format(self.base.name, draft.name))
        paths, found = set(change.paths), Forecast()
        gained = change.base.changed_paths(change.onto)
        if gained:
            brought = change.onto.changed_paths(by_git.tree)
            if by_git.is_clean and not brought:
                self.skipped[draft.name] = f"{self.base.name} has all of its changes."
                return None
            is_plain = self._fork(change) is not None
            paths.update(brought if is_plain else ())
            found = self._forecast(change, by_git if is_plain else None)
        on_base = Pair(self.base.name, draft.name, found, sorted(paths.intersection(gained)))
        namespaces = {namespace.name for namespace in self.layout.touched(list(paths))}
        return Branch(draft, change, on_base, paths, namespaces)

    def _ordered(self, a: Branch, b: Branch) -> tuple[Branch, Branch]:
        """The one that left the base later lands first, and so stands for the base as well."""
        return (b, a) if (self._fork(a.change) or 0) > (self._fork(b.change) or 0) else (a, b)

    def _collide(self, first: Branch, second: Branch, by_git: GitMerge | None) -> Forecast:
        if by_git is None:
            raise GitError(_LACKS_OBJECTS.format(first.draft.name, second.draft.name))
        are_plain = None not in (self._fork(first.change), self._fork(second.change))
        if are_plain and first.commits.isdisjoint(second.commits):
            change = replace(second.change, onto=first.change.head, target_name=first.draft.name)
            found = self._forecast(change, by_git)
        elif (change := self._between(second.draft, first.draft)).has_landed:
            return Forecast()
        else:
            found = self._forecast(change, None)
        # What the second has with the base alone is no matter between the two.
        alone = second.on_base.found
        foreign = {*alone.conflicts, *alone.settled} - first.paths
        conflicts = {path: why for path, why in found.conflicts.items() if path not in foreign}
        if first.paths.isdisjoint(found.settled):
            return Forecast({}, conflicts)
        own = first.paths | second.paths
        settled = {
            path: rung
            for path, rung in found.settled.items()
            if path in own and (rung == NAMESPACE or path in first.paths)
        }
        return Forecast(settled, conflicts)

    def _forecast(self, change: Change, by_git: GitMerge | None) -> Forecast:
        return forecast(change, self.layout, by_git, is_judged=self.layout.is_judged(change.paths))

    def _between(self, head: Draft, onto: Draft) -> Change:
        change = Change.between(self.git, head=head.commit, onto=onto.commit, target_name=onto.name)
        own, other, base = (self._tree(t.revision) for t in (change.head, change.onto, change.base))
        return Change(own, other, base, change.merge_bases, onto.name)

    def _tree(self, commit: str) -> Sketch:
        """One for each commit, so that what is learnt of it serves every pair."""
        return self._trees.setdefault(commit, Sketch(Tree(self.git, commit)))

    def _fork(self, change: Change) -> int | None:
        """How many commits back on the base's own line it left. None if it is not that simple."""
        return self._mainline.get(change.base.revision) if len(change.merge_bases) == 1 else None

    @cached_property
    def _mainline(self) -> dict[str, int]:
        commits = self.git.text("rev-list", "--first-parent", self.base.commit).split()
        return {commit: age for age, commit in enumerate(commits)}
