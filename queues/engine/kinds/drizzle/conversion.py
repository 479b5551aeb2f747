"""A change that meets both layouts: it runs `drizzle-kit up`, or began before another did."""

from dataclasses import replace

from queues.engine.change import Change
from queues.engine.findings import Finding, Severity, listing, reject_errors
from queues.engine.kinds.base import Proof, ProofStatus, Settlement
from queues.engine.kinds.drizzle import folder as journal
from queues.engine.kinds.drizzle import structure
from queues.engine.kinds.drizzle.advice import Advice
from queues.engine.kinds.drizzle.detect import has_folder_layout
from queues.engine.kinds.drizzle.history import History
from queues.engine.kinds.drizzle.project import BUNDLE
from queues.engine.kinds.drizzle.v1.delta import overtaken_conversion
from queues.engine.kinds.drizzle.v1.folder import Folder
from queues.engine.kinds.drizzle.v1.namespace import FoldersNamespace
from queues.engine.workbench import Workbench, blame_by
from registry.remotes.tree import Tree


class Conversion:
    def __init__(self, folders: FoldersNamespace, change: Change) -> None:
        self._folders, self._site, self._change = folders, folders.project, change
        self._advice = Advice(folders.project, change.target_name)
        self._base, self._head, self._onto = map(
            self._read, (change.base, change.head, change.onto)
        )
        self._is_converting = type(self._base) is not type(self._head) and bool(self._base.files)

    def inspect_change(self) -> list[Finding]:
        if self._head.files == self._base.files:
            return []
        if not self._is_converting:
            return [self._left_behind()]
        if not isinstance(self._head, Folder):
            return [self._history_edit("takes the folder back to the journal layout")]
        if self._onto.files != self._base.files:
            return [overtaken_conversion(self._change, self._advice)]
        landed = self._base.order
        converted = dict(zip(landed, self._head.order, strict=False))
        altered = [
            tag
            for tag in landed
            if self._base.sql_of(tag) != self._head.sql_of(converted.get(tag, ""))
        ]
        if altered:
            return [self._history_edit(f"changes, reorders or loses {listing(altered)}")]
        message = (
            f"The branch converts {self._site.folder} to the layout of drizzle-kit 1.0, and keeps "
            "the SQL of every landed migration. Open branches must generate theirs again."
        )
        return [Finding("layout_converted", message, "", self._site.folder, Severity.INFO)]

    def settle(self) -> Settlement:
        """What `up` wrote lands as it is."""
        head, onto = self._head, self._onto
        if head.files == self._base.files:
            return Settlement()
        if onto.files != self._base.files:
            reject_errors([overtaken_conversion(self._change, self._advice)])
        paths = {*head.files, *onto.files, self._site.path(BUNDLE)}
        paths |= self._folders.settled_paths(head.tree)
        findings = self._folders.inspect(head.tree) if isinstance(head, Folder) else []
        # Old damage has other paths now, so it is known by its code.
        old = structure.inspect(journal.Folder(self._site, onto.tree), self._advice)
        known = {finding.code for finding in old}
        findings = [finding.as_old() if finding.code in known else finding for finding in findings]
        return Settlement({path: head.tree.files.get(path) for path in paths}, findings=findings)

    def prove(self, candidate: Tree, bench: Workbench) -> Proof:
        change = self._change
        if not has_folder_layout(candidate, self._site.folder):
            detail = "The change takes the folder back to the journal layout."
            return Proof(self._site.name, ProofStatus.NOT_RUN, detail)
        if isinstance(self._onto, Folder):
            # The branch adds no migration, so all that it does shows in the candidate.
            merged = replace(change, head=candidate, base=change.onto)
            return self._folders.prove(merged, candidate, bench)
        # The target needs the older drizzle-kit, which may be gone, so it is not run to compare.
        with blame_by(lambda: None):
            return self._folders.examine(candidate, bench)

    def _read(self, tree: Tree) -> History:
        layout = Folder if has_folder_layout(tree, self._site.folder) else journal.Folder
        return layout(self._site, tree)

    def _history_edit(self, what: str) -> Finding:
        folder = self._site.folder
        restore, up = self._advice.restore(folder), self._advice.command("up")
        message = f"The branch {what}. Databases that have run that history never see the change."
        hint = f"Run `{restore}`. To convert the folder, run `{up}` and nothing else."
        return Finding("history_edited", message, hint, folder)

    def _left_behind(self) -> Finding:
        folder, target = self._site.folder, self._change.target_name
        message = (
            f"The branch changes {folder} in one layout, and {target} now has it in the other. "
            "drizzle-kit refuses a folder that mixes them."
        )
        hint = (
            f"Keep a copy of any SQL that you wrote yourself, run `{self._advice.restore(folder)}` "
            f"and commit. Then merge {target}, install its packages and run "
            f"`{self._advice.generate()}`."
        )
        return Finding("conflict", message, hint, folder)
