"""What every kind of namespace can do. A new kind is one subclass, listed in `KINDS`."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, ClassVar

from queues.engine.change import Change
from queues.engine.findings import Finding, printable
from queues.engine.kinds.numbers import number_of
from queues.engine.setup import Ecosystem
from queues.engine.workbench import Workbench
from registry.globs import Patterns
from registry.remotes.tree import Edits, Tree

_NOT_OWN_CODE = re.compile(r"(^|/)(node_modules|vendor|site-packages|testdata|fixtures)/")


def is_own_code(path: str) -> bool:
    """Whether detection should look at it."""
    return path.isprintable() and not _NOT_OWN_CODE.search(path)


@dataclass(frozen=True)
class Allocation:
    namespace: str
    old: str
    new: str
    # For the ledger, where the new name does not simply begin with it.
    number: str | None = field(default=None, compare=False)

    def as_dict(self) -> dict[str, str]:
        told = {name: printable(getattr(self, name)) for name in ("namespace", "old", "new")}
        is_plain = self.number in (None, number_of(self.new))
        return told if is_plain else told | {"number": str(self.number)}

    @property
    def trailer(self) -> str:
        return " ".join(f"FactoryOps-Allocation: {self.namespace} {self.old} -> {self.new}".split())

    def is_recorded_in(self, tree: Tree) -> bool:
        """Whether the history of that commit holds this allocation."""
        search = ("--fixed-strings", f"--grep={self.trailer}", "--max-count=1")
        return bool(tree.git.text("rev-list", *search, tree.revision))


@dataclass(frozen=True)
class Settlement:
    edits: Edits = field(default_factory=dict)
    allocations: Sequence[Allocation] = ()
    findings: Sequence[Finding] = ()
    # From each file's path on the branch to its final one, so that mentions can follow.
    moves: Mapping[str, str] = field(default_factory=dict)


class ProofStatus(StrEnum):
    PASSED = "passed"
    # Part of it passed, and the detail says which part could not run.
    WEAKER = "weaker"
    NOT_RUN = "not_run"
    FAILED = "failed"


@dataclass(frozen=True)
class Proof:
    namespace: str
    status: ProofStatus
    detail: str
    findings: Sequence[Finding] = ()

    def as_dict(self) -> dict[str, str]:
        return {name: printable(getattr(self, name)) for name in ("namespace", "status", "detail")}


class Namespace(ABC):
    kind: ClassVar[str]
    # False where order matters, so that only landing can give a number for good.
    are_numbers_final: ClassVar[bool] = False
    # True for one that is made from other files, and so settles once they have.
    settles_last: ClassVar[bool] = False
    name: str
    workdir: str = "."
    # Whose packages `setup` installs by default at `workdir`, if its tool needs any.
    ecosystem: Ecosystem | None = None
    has_lane: bool = True
    # Files that people write and the tool reads. Conflicts of pure insertion merge in them.
    sources: Patterns = Patterns()

    @classmethod
    @abstractmethod
    def detect(cls, tree: Tree) -> Sequence["Namespace"]:
        """Find this kind's namespaces, running none of the repository's code."""

    @classmethod
    @abstractmethod
    def configure(cls, name: str, table: Mapping[str, Any], tree: Tree) -> "Namespace":
        """Build one from its table in the config, detecting what the table leaves out."""

    @abstractmethod
    def as_table(self) -> dict[str, Any]:
        """The config table that names it. What is best detected at each commit is left out."""

    @abstractmethod
    def is_touched_by(self, paths: Sequence[str]) -> bool: ...

    @abstractmethod
    def settled_paths(self, tree: Tree) -> set[str]:
        """The files that `settle` answers for, and that git's merge therefore leaves alone."""

    def declared_paths(self, tree: Tree) -> set[str]:
        """The files that `settle` may write."""
        return self.settled_paths(tree)

    def bodies(self, tree: Tree) -> set[str]:
        """The files that must land as their authors wrote them."""
        return self.settled_paths(tree)

    def covers(self, path: str) -> bool:
        """Whether `check` says anything of that file."""
        return self.is_touched_by([path])

    def highest_number(self, tree: Tree) -> str | None:
        """With its padding. None if it has no numbers to reserve."""
        return None

    def with_any_number(self, pattern: str) -> str | None:
        """The pattern with its number left open, if it names a numbered file of this namespace."""
        return None

    def written_beside(self, permitted: Sequence[str], changed: Sequence[str]) -> list[str]:
        """Those of the changed paths that the tool writes along with the permitted ones."""
        return []

    @abstractmethod
    def inspect(self, tree: Tree) -> list[Finding]:
        """Every fault that shows without running anything."""

    @abstractmethod
    def inspect_change(self, change: Change) -> list[Finding]:
        """The faults that a change adds, and old ones marked as such."""

    def is_cured_by_settling(self, finding: Finding) -> bool:
        return False

    @abstractmethod
    def settle(self, change: Change, merged: Tree, bench: Workbench) -> Settlement:
        """Add the change to `merged`, which holds the target's copy of the settled paths."""

    def redirect(self, change: Change, settled: Tree, own: Settlement) -> Edits:
        """Point the change's other new files at what this namespace has renamed, now or before."""
        return {}

    @abstractmethod
    def prove(self, change: Change, candidate: Tree, bench: Workbench) -> Proof: ...

    @abstractmethod
    def examine(self, tree: Tree, bench: Workbench) -> Proof:
        """Prove one tree by itself, with no base to share the blame."""

    def repair(self, tree: Tree, bench: Workbench, *, force: bool) -> Settlement:
        return Settlement()
