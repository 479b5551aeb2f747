"""What a kind may do beyond settling. Every method has a default, for a kind that does not."""

from collections.abc import Sequence
from typing import Protocol

from queues.engine.change import Change
from queues.engine.findings import Finding, split_by_age
from queues.engine.hints import IF_LANDED
from queues.engine.kinds import recovery
from queues.engine.kinds.settlement import Settlement
from queues.engine.proof.result import Proof
from queues.engine.workbench import Workbench
from registry.remotes.tree import Edits, Tree


class OwnsFiles(Protocol):
    """Takes files out of git's merge, and says who writes them."""

    def settled_paths(self, tree: Tree) -> set[str]:
        """The files that `settle` answers for, and that git's merge therefore leaves alone."""
        return set()

    def contested_paths(self, change: Change) -> set[str]:
        """Further files that the merge leaves as the target's, in this change only."""
        return set()

    def before_merge(self, change: Change) -> Edits:
        """The branch's files without what `settle` answers for, so that git merges the rest."""
        return {}

    def after_revert(self, landing: Change, undone: Tree) -> Edits:
        """What of a landing must stay although the rest is undone. Migrations stay anyway."""
        return {}

    def declared_paths(self, tree: Tree) -> set[str]:
        """The files that `settle` may write."""
        return self.settled_paths(tree)

    def bodies(self, tree: Tree) -> set[str]:
        """The files that must land as their authors wrote them."""
        return self.settled_paths(tree)

    def metadata(self, tree: Tree) -> set[str]:
        """The files that only a tool writes."""
        return self.settled_paths(tree) - self.bodies(tree)

    def written_beside(self, permitted: Sequence[str], changed: Sequence[str]) -> list[str]:
        """Those of the changed paths that the tool writes along with the permitted ones."""
        return []


class Inspects(Protocol):
    """Finds faults by reading, for `check` and the gate."""

    def inspect(self, tree: Tree) -> list[Finding]:
        """Every fault that shows without running anything."""
        return []

    def inspect_change(self, change: Change) -> list[Finding]:
        """The faults that a change adds, and old ones marked as such."""
        return split_by_age(self.inspect(change.head), self.inspect(change.base))

    def is_cured_by_settling(self, finding: Finding) -> bool:
        """Whether the gate should let this error through, because `settle` removes it."""
        return False


class HasNumbers(Protocol):
    """Has numbers, which can be reserved and which a contract's scope leaves open."""

    def highest_number(self, tree: Tree) -> str | None:
        """With its padding. None if it has no numbers to reserve."""
        return None

    def with_any_number(self, pattern: str) -> str | None:
        """The pattern with its number left open, if it names a numbered file of this namespace."""
        return None


class FollowsRenames(Protocol):
    """Has files that other namespaces' files refer to."""

    def redirect(self, change: Change, settled: Tree, own: Settlement) -> Edits:
        """Point the change's other new files at what this namespace has renamed, now or before."""
        return {}


class Proves(Protocol):
    """Runs its tool to show that a tree is sound."""

    def prove(self, change: Change, candidate: Tree, bench: Workbench) -> Proof | None:
        """None where the kind claims nothing that could be proved."""
        return None

    def examine(self, tree: Tree, bench: Workbench) -> Proof | None:
        """Prove one tree by itself, with no base to share the blame."""
        return None


class Repairs(Protocol):
    """Mends damage, for `repair` and `restack --regenerate`."""

    def repair(self, tree: Tree, bench: Workbench, *, force: bool) -> Settlement:
        """The edits that mend what has landed."""
        return Settlement()

    def way_out(self, finding: Finding, tree: Tree) -> str:
        """What to do about a fault that has landed, and that `repair` has left."""
        own = "" if finding.code in recovery.REPLACE_THE_HINT else finding.hint
        own = own.removesuffix(IF_LANDED)
        return f"{own} {recovery.STEPS.get(finding.code, '')}".strip()

    def regenerate(self, change: Change, settled: Tree, bench: Workbench) -> Edits | None:
        """The change's migrations, written afresh by the tool. None if the kind cannot."""
        return None
