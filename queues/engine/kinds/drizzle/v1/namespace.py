"""The `drizzle` kind in the layout of 1.0."""

from collections.abc import Sequence
from datetime import UTC, datetime

from queues.engine.change import Change
from queues.engine.findings import Finding
from queues.engine.kinds.base import Proof, Settlement
from queues.engine.kinds.drizzle import prove
from queues.engine.kinds.drizzle.advice import Advice
from queues.engine.kinds.drizzle.configuring import ProjectNamespace
from queues.engine.kinds.drizzle.project import SNAPSHOT, Project
from queues.engine.kinds.drizzle.regenerate import regenerate
from queues.engine.kinds.drizzle.repair import repair_blockers
from queues.engine.kinds.drizzle.v1 import structure
from queues.engine.kinds.drizzle.v1.delta import Delta
from queues.engine.kinds.drizzle.v1.folder import Folder
from queues.engine.kinds.drizzle.v1.settle import add_snapshots, fresh_snapshots
from queues.engine.kinds.folder_series import FolderSeries
from queues.engine.kinds.series import Migration, Part, Series
from queues.engine.workbench import Workbench
from registry.remotes.tree import Edits, Tree


class FoldersNamespace(ProjectNamespace, FolderSeries):
    def __init__(self, project: Project) -> None:
        super().__init__(project)
        self.folder = project.folder

    def parse(self, path: str) -> Part | None:
        """Snapshots are left out: one migration may have different ones on two branches."""
        return None if self._is_snapshot(path) else super().parse(path)

    def is_touched_by(self, paths: Sequence[str]) -> bool:
        return self.project.is_touched_by(paths) or super().is_touched_by(paths)

    def settled_paths(self, tree: Tree) -> set[str]:
        folder = Folder(self.project, tree)
        snapshots = (path for path in folder.files if FolderSeries.parse(self, path))
        return {*super().settled_paths(tree), *snapshots, *filter(None, [folder.bundle_path])}

    def inspect(self, tree: Tree) -> list[Finding]:
        faults = structure.inspect(Folder(self.project, tree), Advice(self.project))
        # Two forks may well be stamped in one second, and the tool does not mind.
        return [
            *faults,
            *(fault for fault in super().inspect(tree) if fault.code != "duplicate_number"),
        ]

    def inspect_change(self, change: Change) -> list[Finding]:
        return [*super().inspect_change(change), *Delta(self.project, change).history_edits()]

    def settle(self, change: Change, merged: Tree, bench: Workbench) -> Settlement:
        renamed = super().settle(change, merged, bench)
        return add_snapshots(Delta(self.project, change), renamed, merged, bench)

    def prove(self, change: Change, candidate: Tree, bench: Workbench) -> Proof:
        return prove.prove_change(
            Delta(self.project, change), Folder(self.project, candidate), bench
        )

    def examine(self, tree: Tree, bench: Workbench) -> Proof:
        return prove.examine(Folder(self.project, tree), bench)

    def repair(self, tree: Tree, bench: Workbench, *, force: bool) -> Settlement:
        folder = Folder(self.project, tree)
        if not folder.sql or (folder.has_tip and not folder.is_stale(bench)):
            return Settlement()
        last = folder.order[-1]
        if folder.has_tip and folder.graph[last].id in folder.parent_ids:
            return Settlement(findings=structure.inspect(folder, Advice(self.project)))
        findings = repair_blockers(folder, bench, force=force)
        if any(finding.is_error for finding in findings):
            return Settlement(findings=findings)
        return Settlement(fresh_snapshots(folder, [last], bench), findings=findings)

    def regenerate(self, change: Change, settled: Tree, bench: Workbench) -> Edits:
        return regenerate(Delta(self.project, change), Folder(self.project, settled), bench)

    def _is_snapshot(self, path: str) -> bool:
        return path.endswith(f"/{SNAPSHOT}") and self.project.is_in_migration_folder(path)

    def _placed(self, authored: Migration, series: Series) -> Migration:
        if structure.is_in_the_future(authored.tag, after=max(series, default="")):
            authored = authored.moved(f"{datetime.now(UTC):%Y%m%d%H%M%S}")
        return super()._placed(authored, series)
