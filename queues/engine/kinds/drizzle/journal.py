"""The `drizzle` kind before 1.0: numbered SQL, with a journal and snapshots in `meta`."""

from collections.abc import Sequence

from queues.engine.change import Change
from queues.engine.findings import Finding, Severity, listing, split_by_age
from queues.engine.kinds import numbers
from queues.engine.kinds.base import Proof, Settlement
from queues.engine.kinds.drizzle import prove, structure
from queues.engine.kinds.drizzle.advice import Advice
from queues.engine.kinds.drizzle.configuring import ProjectNamespace
from queues.engine.kinds.drizzle.delta import Delta
from queues.engine.kinds.drizzle.folder import Folder
from queues.engine.kinds.drizzle.project import BUNDLE
from queues.engine.kinds.drizzle.recovery import way_out
from queues.engine.kinds.drizzle.regenerate import regenerate
from queues.engine.kinds.drizzle.repair import repair
from queues.engine.kinds.drizzle.settle import settle
from queues.engine.workbench import Workbench
from registry import globs
from registry.remotes.tree import Edits, Tree


class JournalNamespace(ProjectNamespace):
    def is_touched_by(self, paths: Sequence[str]) -> bool:
        return self.project.is_touched_by(paths)

    def settled_paths(self, tree: Tree) -> set[str]:
        folder = Folder(self.project, tree)
        return {*folder.files, *filter(None, [folder.bundle_path])}

    def bodies(self, tree: Tree) -> set[str]:
        return {path for path in self.settled_paths(tree) if path.endswith(".sql")}

    def highest_number(self, tree: Tree) -> str:
        folder = Folder(self.project, tree)
        return numbers.highest(map(numbers.number_of, [*folder.sql, *folder.tags])) or "0000"

    def written_beside(self, permitted: Sequence[str], changed: Sequence[str]) -> list[str]:
        project = self.project
        if not any(path.endswith(".sql") and project.is_migration_file(path) for path in permitted):
            return []
        return [
            p
            for p in changed
            if globs.parent(p) == project.path("meta") or p == project.path(BUNDLE)
        ]

    def inspect(self, tree: Tree) -> list[Finding]:
        return structure.inspect(Folder(self.project, tree), Advice(self.project))

    def inspect_change(self, change: Change) -> list[Finding]:
        delta = Delta(self.project, change)
        old = structure.inspect(delta.base, delta.advice)
        faults = split_by_age(structure.inspect(delta.head, delta.advice), old)
        if delta.base.problem and not delta.head.problem:
            faults = [fault.as_warning() for fault in faults]
        return [*delta.history_edits(), *faults, *_overtaken(delta)]

    def settle(self, change: Change, merged: Tree, bench: Workbench) -> Settlement:
        return settle(Delta(self.project, change), merged, bench)

    def prove(self, change: Change, candidate: Tree, bench: Workbench) -> Proof:
        return prove.prove_change(
            Delta(self.project, change), Folder(self.project, candidate), bench
        )

    def examine(self, tree: Tree, bench: Workbench) -> Proof:
        return prove.examine(Folder(self.project, tree), bench)

    def repair(self, tree: Tree, bench: Workbench, *, force: bool) -> Settlement:
        return repair(Folder(self.project, tree), bench, force=force)

    def way_out(self, finding: Finding, tree: Tree) -> str:
        return way_out(finding, Folder(self.project, tree)) or super().way_out(finding, tree)

    def regenerate(self, change: Change, settled: Tree, bench: Workbench) -> Edits:
        return regenerate(Delta(self.project, change), Folder(self.project, settled), bench)


def _overtaken(delta: Delta) -> list[Finding]:
    newer = [entry for entry in delta.onto.entries if entry.tag not in delta.base.tags]
    if not (newer and delta.added):
        return []
    first = delta.added[0]
    is_taken = any(first.prefix == entry.prefix for entry in newer)
    message = (
        f"{delta.change.target_name} has gained {listing(entry.tag for entry in newer)} since "
        f"{first.tag} was generated. The branch's migrations move behind them as it lands."
    )
    code, path = "duplicate_number" if is_taken else "out_of_order", delta.head.sql_path(first.tag)
    return [Finding(code, message, "", path, Severity.WARNING)]
