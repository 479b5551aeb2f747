"""What a change does to a migration folder: what it adds, and what it does to what was there."""

from collections.abc import Iterator
from functools import cached_property

from queues.engine.change import Change
from queues.engine.findings import Finding
from queues.engine.hints import undo_edit_hint
from queues.engine.kinds.base import Allocation
from queues.engine.kinds.drizzle.advice import Advice
from queues.engine.kinds.drizzle.folder import Folder
from queues.engine.kinds.drizzle.metadata import JournalEntry, schema_facts
from queues.engine.kinds.drizzle.project import Project
from queues.engine.kinds.history_findings import edited_files


class Delta:
    def __init__(self, project: Project, change: Change) -> None:
        self.project = project
        self.change = change
        self.advice = Advice(project, change.target_name)
        sides = [Folder(project, tree) for tree in (change.base, change.head, change.onto)]
        base, head, onto = sides
        # An entry that never had SQL is no history, so either side may have taken it out.
        dropped = base.tags_without_sql - (head.tags & onto.tags)
        if dropped := dropped and dropped & base.never_applied_tags(change.base.revision):
            sides = [Folder(project, side.tree, dropped - side.sql.keys()) for side in sides]
        self.base, self.head, self.onto = sides

    @cached_property
    def authored(self) -> list[JournalEntry]:
        """The entries that the change adds to the journal, each tag once."""
        if self.base.problem:
            return []
        new = (entry for entry in self.head.entries if entry.tag not in self.base.tags)
        return list({entry.tag: entry for entry in new}.values())

    @property
    def authored_tags(self) -> list[str]:
        return [entry.tag for entry in self.authored]

    @cached_property
    def already_landed(self) -> dict[str, str]:
        """Authored tags that reached the target with another branch, and their tags there."""
        landed: dict[str, str] = {}
        for entry in self.authored:
            for twin in self.twins_on_target(entry, self.head):
                # A twin from before the branch began may be a deliberate repeat.
                is_recent = self.base.sql.get(twin) != self.onto.sql[twin]
                move = Allocation(self.project.name, entry.tag, twin)
                if twin not in landed.values() and (
                    is_recent or move.is_recorded_in(self.change.onto)
                ):
                    landed[entry.tag] = twin
                    break
        return landed

    @property
    def added(self) -> list[JournalEntry]:
        return [entry for entry in self.authored if entry.tag not in self.already_landed]

    def twins_on_target(self, entry: JournalEntry, within: Folder) -> list[str]:
        """The target's tags for the same name and SQL, whatever their numbers."""
        blob = within.sql.get(entry.tag)
        return [
            other.tag
            for other in self.onto.entries
            if other.name == entry.name
            and blob is not None
            and self.onto.sql.get(other.tag) == blob
        ]

    @cached_property
    def rewrites_journal(self) -> bool:
        """Whether it removes, alters or reorders entries that were there."""
        if self.base.problem or self.head.problem:
            return False
        kept = [entry for entry in self.head.entries if entry.tag in self.base.tags]
        return kept != self.base.entries

    @property
    def base_tip_name(self) -> str | None:
        return self.base.entries[-1].snapshot if self.base.entries else None

    @cached_property
    def rewrites_base_tip(self) -> bool:
        """Whether it restores or alters the last snapshot of its base, as `repair` does."""
        name = self.base_tip_name
        return name is not None and name in self.head.meta and self.alters_snapshot(name)

    def alters_snapshot(self, name: str) -> bool:
        if self.base.meta.get(name) == self.head.meta.get(name):
            return False
        return self.base.snapshot(name) != self.head.snapshot(name)

    def history_edits(self) -> Iterator[Finding]:
        base, head = self.base, self.head
        edited = [base.journal_path] if self.rewrites_journal else []
        landed = (base.sql_path(tag) for tag in base.sql if tag in base.tags or base.problem)
        edited += edited_files(self.change, landed).values()
        for name in sorted({entry.snapshot for entry in base.entries} & base.links.keys()):
            # Whether a rewritten tip is a repair shows only when the tool is run.
            is_tip = name == self.base_tip_name and name in head.meta
            is_mended = is_tip or base.links[name].problem or self.relinks(name)
            if not is_mended and self.alters_snapshot(name):
                edited.append(base.snapshot_path(name))
        return map(self.history_edit, edited)

    def relinks(self, name: str) -> bool:
        """As `repair` does to a fork: the same schema, at another place in the chain."""
        if not self.base.forked or self.head.forked or self.head.snapshot(name) is None:
            return False
        return schema_facts(self.base.snapshot(name)) == schema_facts(self.head.snapshot(name))

    def history_edit(self, path: str) -> Finding:
        verb = "changes" if path in self.head.tree.files else "removes"
        what = f"landed entries of {path}" if path == self.base.journal_path else path
        message = (
            f"The branch {verb} {what}. That history has landed, and databases that have run it "
            "will never see the change."
        )
        if not self.authored and self.base.tags - self.head.tags:
            return Finding("history_edited", message, self.advice.revert_forward, path)
        if path == self.base.journal_path and self.authored:
            return Finding("history_edited", message, self.advice.start_over, path)
        return Finding("history_edited", message, undo_edit_hint(self.advice.restore(path)), path)
