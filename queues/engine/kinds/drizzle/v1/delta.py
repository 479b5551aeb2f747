"""What a change does to a folder's snapshots. Its SQL is the series' concern."""

from collections.abc import Iterator
from functools import cached_property

from queues.engine.change import Change
from queues.engine.findings import Finding, Rejected
from queues.engine.hints import undo_edit_hint
from queues.engine.kinds.drizzle.advice import Advice
from queues.engine.kinds.drizzle.project import Project
from queues.engine.kinds.drizzle.v1.folder import Folder
from registry.remotes.tree import Edits


class Delta:
    def __init__(self, project: Project, change: Change) -> None:
        self.project = project
        self.change = change
        self.advice = Advice(project, change.target_name)
        self.base = Folder(project, change.base)
        self.head = Folder(project, change.head)
        self.onto = self.base if change.onto is change.base else Folder(project, change.onto)

    @property
    def authored_tags(self) -> list[str]:
        return self.head.pending(after=self.base)

    @cached_property
    def _altered(self) -> list[str]:
        """Migrations of the base whose snapshot file the change touches."""
        base, head = self.base, self.head
        tags = sorted({*base.sql, *base.snapshots})
        return [tag for tag in tags if base.snapshots.get(tag) != head.snapshots.get(tag)]

    @property
    def rewrites_base_tip(self) -> bool:
        return any(self._is_repair(tag) and tag in self.base.graph for tag in self._altered)

    def history_edits(self) -> Iterator[Finding]:
        for tag in self._altered:
            # A whole folder that is removed is told once, by its SQL.
            is_judged = tag in self.base.graph and tag in self.head.sql
            if is_judged and not (
                self._is_reformatted(tag) or self._is_repair(tag) or self._is_upgrade(tag)
            ):
                yield self.history_edit(self.base.snapshot_path(tag))

    def history_edit(self, path: str) -> Finding:
        verb = "changes" if path in self.head.files else "removes"
        message = (
            f"The branch {verb} {path}, which has landed. drizzle-kit works out every later "
            "migration from it."
        )
        hint = undo_edit_hint(self.advice.restore(path), is_removal=verb == "removes")
        return Finding("history_edited", message, hint, path)

    def carried(self) -> Edits:
        """Reformatted, restored, upgraded and (if waived) edited snapshots."""
        base, head, onto = self.base, self.head, self.onto
        has_moved = onto.files != base.files
        edits: Edits = {}
        for tag in self._altered:
            if has_moved and self._is_upgrade(tag):
                raise Rejected(overtaken_conversion(self.change, self.advice))
            # What has landed since was generated without this repair, and makes up for it.
            is_outdated = has_moved and self._is_repair(tag)
            is_awaited = tag in head.graph and head.graph[tag].id in onto.parent_ids
            is_free = tag in onto.sql or tag in onto.snapshots
            is_free &= onto.snapshots.get(tag) == base.snapshots.get(tag)
            if is_free and (not is_outdated or (is_awaited and tag not in onto.graph)):
                edits[base.snapshot_path(tag)] = head.snapshots.get(tag)
        return edits

    def _is_reformatted(self, tag: str) -> bool:
        return self.base.snapshot(tag) == self.head.snapshot(tag)

    def _is_upgrade(self, tag: str) -> bool:
        """`drizzle-kit up` rewrites every snapshot in a newer format."""
        old, new = self.base.graph.get(tag), self.head.graph.get(tag)
        return bool(old and new and old.id == new.id and old.version != new.version)

    def _is_repair(self, tag: str) -> bool:
        is_last = tag == max(self.base.sql, default=None) and tag in self.head.graph
        return is_last and not (self._is_reformatted(tag) or self._is_upgrade(tag))


def overtaken_conversion(change: Change, advice: Advice) -> Finding:
    folder = advice.project.folder
    message = (
        f"The branch converts {folder} with `drizzle-kit up`, and {change.target_name} has "
        "changed that folder since. Its newer migrations would be left unconverted."
    )
    hint = (
        f"Run `{advice.restore(folder)}` and commit. Then merge {change.target_name}, run "
        f"`{advice.command('up')}` again and submit that."
    )
    return Finding("conflict", message, hint, folder)
