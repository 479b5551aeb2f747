"""The `drizzle` kind. Each commit's own files say which of the two layouts it has."""

from collections.abc import Sequence

from queues.engine.change import Change
from queues.engine.findings import Finding
from queues.engine.kinds.base import Proof, Settlement
from queues.engine.kinds.drizzle.configuring import ProjectNamespace
from queues.engine.kinds.drizzle.conversion import Conversion
from queues.engine.kinds.drizzle.detect import has_folder_layout, has_journal, pins_version_1
from queues.engine.kinds.drizzle.journal import JournalNamespace
from queues.engine.kinds.drizzle.project import BUNDLE, SNAPSHOT, Project
from queues.engine.kinds.drizzle.v1.namespace import FoldersNamespace
from queues.engine.workbench import Workbench
from registry.remotes.tree import Edits, Tree

_Layout = JournalNamespace | FoldersNamespace

_REWRITTEN_BY_SETTLING = (
    *("duplicate_number", "future_timestamp", "out_of_order"),
    *("snapshot_fork", "snapshot_mismatch"),
)


class DrizzleNamespace(ProjectNamespace):
    def __init__(self, project: Project) -> None:
        super().__init__(project)
        self._journal, self._folders = JournalNamespace(project), FoldersNamespace(project)

    def is_touched_by(self, paths: Sequence[str]) -> bool:
        return self._journal.is_touched_by(paths) or self._folders.is_touched_by(paths)

    def settled_paths(self, tree: Tree) -> set[str]:
        return self._layout(tree).settled_paths(tree)

    def bodies(self, tree: Tree) -> set[str]:
        return self._layout(tree).bodies(tree)

    def metadata(self, tree: Tree) -> set[str]:
        return self._layout(tree).metadata(tree)

    def highest_number(self, tree: Tree) -> str | None:
        return self._layout(tree).highest_number(tree)

    def with_any_number(self, pattern: str) -> str | None:
        return self._folders.with_any_number(pattern)

    def written_beside(self, permitted: Sequence[str], changed: Sequence[str]) -> list[str]:
        if not any(map(self._folders.is_sql, permitted)):
            return self._journal.written_beside(permitted, changed)
        own = filter(self.project.is_in_migration_folder, changed)
        bundle = {self.project.path(BUNDLE)} & set(changed)
        return [*(path for path in own if path.endswith(SNAPSHOT)), *bundle]

    def inspect(self, tree: Tree) -> list[Finding]:
        return self._layout(tree).inspect(tree)

    def inspect_change(self, change: Change) -> list[Finding]:
        if layout := self._shared_layout(change):
            return layout.inspect_change(change)
        return Conversion(self._folders, change).inspect_change()

    def is_cured_by_settling(self, finding: Finding) -> bool:
        if finding.code == "missing_snapshot":
            return self.project.options.missing_snapshot == "write"
        return finding.code in _REWRITTEN_BY_SETTLING

    def settle(self, change: Change, merged: Tree, bench: Workbench) -> Settlement:
        if layout := self._shared_layout(change):
            return layout.settle(change, merged, bench)
        return Conversion(self._folders, change).settle()

    def prove(self, change: Change, candidate: Tree, bench: Workbench) -> Proof:
        if layout := self._shared_layout(change):
            return layout.prove(change, candidate, bench)
        return Conversion(self._folders, change).prove(candidate, bench)

    def examine(self, tree: Tree, bench: Workbench) -> Proof:
        return self._layout(tree).examine(tree, bench)

    def repair(self, tree: Tree, bench: Workbench, *, force: bool) -> Settlement:
        return self._layout(tree).repair(tree, bench, force=force)

    def way_out(self, finding: Finding, tree: Tree) -> str:
        return self._layout(tree).way_out(finding, tree)

    def regenerate(self, change: Change, settled: Tree, bench: Workbench) -> Edits | None:
        layout = self._shared_layout(change)
        return layout.regenerate(change, settled, bench) if layout else None

    def _layout(self, tree: Tree) -> _Layout:
        if shown := self._shown_by_files(tree):
            return shown
        return self._folders if pins_version_1(tree, self.workdir) else self._journal

    def _shown_by_files(self, tree: Tree) -> _Layout | None:
        if has_journal(tree, self.project.folder):
            return self._journal
        return self._folders if has_folder_layout(tree, self.project.folder) else None

    def _shared_layout(self, change: Change) -> _Layout | None:
        """None where its sides differ."""
        sides = map(self._shown_by_files, (change.base, change.head, change.onto))
        shown = {layout for layout in sides if layout} or {self._layout(change.head)}
        return shown.pop() if len(shown) == 1 else None
