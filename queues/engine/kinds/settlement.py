"""What settling a change comes to: edits, and the numbers that were given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from queues.engine.findings import Finding, printable
from queues.engine.kinds.numbers import number_of
from registry.remotes.tree import Edits, Tree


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
        fields = {name: printable(getattr(self, name)) for name in ("namespace", "old", "new")}
        is_plain = self.number in (None, number_of(self.new))
        return fields if is_plain else fields | {"number": str(self.number)}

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
