"""What every kind of namespace can do. A new kind is one subclass, listed in `KINDS`."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from queues.engine.change import Change
from queues.engine.findings import Finding, Rejected, printable, split_by_age
from queues.engine.hints import IF_LANDED
from queues.engine.kinds import recovery
from queues.engine.kinds.numbers import number_of
from queues.engine.proof.result import Proof, ProofStatus
from queues.engine.sandbox.installing import Ecosystem
from queues.engine.workbench import Workbench
from registry.globs import Patterns
from registry.remotes.tree import Edits, Tree

__all__ = ["Allocation", "Namespace", "Proof", "ProofStatus", "Settlement"]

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
    # A migrator may take it for another migration, even under the same name.
    is_restamped: bool = field(default=False, compare=False)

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


def uniqueness(namespace: str, findings: Sequence[Finding]) -> Proof:
    """The proof of a kind that asks no more than that no number is used twice."""
    if errors := [finding for finding in findings if finding.is_error]:
        return Proof(namespace, ProofStatus.FAILED, "A number is used twice.", errors)
    if unread := next((f for f in findings if f.code == "not_understood"), None):
        return Proof(namespace, ProofStatus.NOT_RUN, unread.message)
    but = ", apart from those that were already" * bool(findings)
    return Proof(namespace, ProofStatus.PASSED, f"No number is used twice{but}.")


def late_copy(name: str, twin: str, path: str) -> Rejected:
    """Left out, it would have run before the branch's own work. Kept, it would run twice."""
    message = (
        f"{name} is the same as {twin}, which has landed, but it follows other new migrations."
    )
    hint = "Delete it if it is a copy. If it must run again, give it another name and content."
    return Rejected(Finding("out_of_order", message, hint, path))


class Namespace(ABC):
    kind: ClassVar[str]
    # False where order matters, so that only landing can give a number for good.
    are_numbers_final: ClassVar[bool] = False
    # True for one that is made from other files, and so settles once they have.
    settles_last: ClassVar[bool] = False
    name: str
    workdir: str = "."
    # The path of SQL that runs first on each scratch database.
    bootstrap: str | None = None
    # "node" has `setup` install packages at `workdir` by default.
    ecosystem: Ecosystem | None = None
    has_lane: bool = True
    # Files that people write and the tool reads. Conflicts of pure insertion merge in them.
    sources: Patterns = Patterns()

    @classmethod
    def detect(cls, tree: Tree) -> Sequence["Namespace"]:
        """Find this kind's namespaces, running none of the repository's code."""
        return []

    @classmethod
    @abstractmethod
    def configure(cls, name: str, table: Mapping[str, Any], tree: Tree) -> "Namespace":
        """Build one from its table in the config, detecting what the table leaves out."""

    @abstractmethod
    def as_table(self) -> dict[str, Any]:
        """The config table that names it. What is best detected at each commit is left out."""

    @abstractmethod
    def is_touched_by(self, paths: Sequence[str]) -> bool: ...

    def settled_paths(self, tree: Tree) -> set[str]:
        """The files that `settle` answers for, and that git's merge therefore leaves alone."""
        return set()

    def contested_paths(self, change: Change) -> set[str]:
        """Further files that the merge leaves as the target's, in this change only."""
        return set()

    def declared_paths(self, tree: Tree) -> set[str]:
        """The files that `settle` may write."""
        return self.settled_paths(tree)

    def bodies(self, tree: Tree) -> set[str]:
        """The files that must land as their authors wrote them."""
        return self.settled_paths(tree)

    def metadata(self, tree: Tree) -> set[str]:
        """The files that only a tool writes."""
        return self.settled_paths(tree) - self.bodies(tree)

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

    def inspect_change(self, change: Change) -> list[Finding]:
        """The faults that a change adds, and old ones marked as such."""
        return split_by_age(self.inspect(change.head), self.inspect(change.base))

    def is_cured_by_settling(self, finding: Finding) -> bool:
        return False

    @abstractmethod
    def settle(self, change: Change, merged: Tree, bench: Workbench) -> Settlement:
        """Add the change to `merged`, which holds the target's copy of the settled paths."""

    def redirect(self, change: Change, settled: Tree, own: Settlement) -> Edits:
        """Point the change's other new files at what this namespace has renamed, now or before."""
        return {}

    def prove(self, change: Change, candidate: Tree, bench: Workbench) -> Proof | None:
        """None where the kind claims nothing that could be proved."""
        return None

    def examine(self, tree: Tree, bench: Workbench) -> Proof | None:
        """Prove one tree by itself, with no base to share the blame."""
        return None

    def repair(self, tree: Tree, bench: Workbench, *, force: bool) -> Settlement:
        return Settlement()

    def way_out(self, finding: Finding, tree: Tree) -> str:
        """What to do about a fault that has landed, and that `repair` has left."""
        own = "" if finding.code in recovery.REPLACE_THE_HINT else finding.hint
        own = own.removesuffix(IF_LANDED)
        return f"{own} {recovery.STEPS.get(finding.code, '')}".strip()

    def regenerate(self, change: Change, settled: Tree, bench: Workbench) -> Edits | None:
        """The change's migrations, written afresh by the tool. None if the kind cannot."""
        return None
