"""A migration folder as one commit holds it."""

import contextlib
import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from queues.engine.kinds.drizzle import metadata
from queues.engine.kinds.drizzle.formatting import laid_out_like
from queues.engine.kinds.drizzle.history import History
from queues.engine.kinds.drizzle.kit import Clock, open_kit, survey
from queues.engine.kinds.drizzle.metadata import (
    JOURNAL,
    Facts,
    JournalEntry,
    Json,
    Survey,
    Unreadable,
)
from queues.engine.kinds.drizzle.project import BUNDLE, Project
from queues.engine.kinds.recovery import last_commit_with
from queues.engine.parse_cache import parse_once
from queues.engine.workbench import Workbench
from registry.remotes.tree import Blob, Edits, Tree

# A formatter may have changed its quotes.
_BUNDLE_MARK = re.compile(rb"""import journal from ['"]\./meta/_journal\.json""")


@dataclass(frozen=True)
class Link:
    """A snapshot's place in the chain, or why it cannot be read."""

    id: str = ""
    parent: str = ""
    problem: str = ""


class Folder(History):
    def __init__(self, project: Project, tree: Tree, without: Collection[str] = ()) -> None:
        """It is read as if its journal did not list the tags in `without`."""
        self.project = project
        self.tree = tree
        self.files = {
            p: tree.files[p] for p in project.paths_in(tree) if project.is_migration_file(p)
        }
        self.journal_path = project.path("meta", JOURNAL)
        self.journal: Json | None = None
        self.entries: list[JournalEntry] = []
        self.problem = ""
        if self.journal_path in self.files:
            try:
                self.journal = self._parse(self.journal_path)
                self.entries = metadata.journal_entries(self.journal)
            except Unreadable as error:
                self.problem = str(error)
        kept = [entry for entry in self.entries if entry.tag not in without]
        self.is_abridged = kept != self.entries
        if self.journal and self.is_abridged:
            self.entries, self.journal = kept, self.journal | {"entries": [e.raw for e in kept]}

    @property
    def order(self) -> list[str]:
        return [entry.tag for entry in self.entries]

    @property
    def last_snapshot_path(self) -> str:
        return self.snapshot_path(self.entries[-1].snapshot)

    @property
    def has_tip(self) -> bool:
        return self.tip is not None

    def at(self, tree: Tree) -> "Folder":
        return Folder(self.project, tree)

    def pending(self, *, after: History) -> list[str]:
        """The migrator goes by `when` alone."""
        assert isinstance(after, Folder)
        reached = max((entry.when for entry in after.entries if entry.tag in after.sql), default=-1)
        return [entry.tag for entry in self.entries if entry.when > reached]

    def dialect(self, bench: Workbench) -> str:
        return str((self.journal or {}).get("dialect", ""))

    def survey(self, bench: Workbench) -> Survey:
        return survey(self.project, self.tree, bench)

    def recorded(self, bench: Workbench) -> Facts:
        return metadata.schema_facts(self.tip)

    @cached_property
    def tags(self) -> set[str]:
        return {entry.tag for entry in self.entries}

    @property
    def tags_without_sql(self) -> set[str]:
        """The tags that have no SQL. The migrator stops at once while there is one."""
        return self.tags - self.sql.keys()

    def never_applied_tags(self, revision: str) -> set[str]:
        """Those that no database can have run. A snapshot shows that someone has the SQL."""
        entries = (entry for entry in self.entries if entry.tag in self.tags_without_sql)
        unmade = [entry.tag for entry in entries if entry.snapshot not in self.meta]
        git = self.tree.git
        if not unmade or git.text("rev-parse", "--is-shallow-repository") == "true":
            return set()
        return {tag for tag in unmade if not last_commit_with(git, self.sql_path(tag), revision)}

    @cached_property
    def forked(self) -> list[str]:
        """The snapshots that share an id or a parent with an earlier one."""
        ids, parents, found = set(), set(), []
        for name, link in self.links.items():
            if not link.problem:
                found += [name] * (link.id in ids or link.parent in parents)
                ids.add(link.id)
                parents.add(link.parent)
        return found

    def journal_edit(self) -> Edits:
        """What makes the file say what has been read of it."""
        if not (self.is_abridged and self.journal):
            return {}
        content = laid_out_like(
            metadata.serialize(self.journal), [self.tree.read(self.journal_path)]
        )
        return {self.journal_path: self.tree.store(content)}

    def without(self, tags: Collection[str]) -> Edits:
        gone = [entry for entry in self.entries if entry.tag in tags]
        paths = [p for e in gone for p in (self.sql_path(e.tag), self.snapshot_path(e.snapshot))]
        return dict.fromkeys(paths) | Folder(self.project, self.tree, tags).journal_edit()

    def regenerated_sql(self, tag: str, bench: Workbench) -> str:
        entry = next(entry for entry in self.entries if entry.tag == tag)
        return self._sql_after(
            self.snapshot(self.newest_snapshot(before=entry.snapshot) or ""), bench
        )

    def sql_since(self, start: History, bench: Workbench) -> str:
        whole = None
        if start.order:
            with open_kit(self.project, start.tree, bench) as kit:
                whole = kit.generate("schema", clock=Clock.real())
        return self._sql_after(metadata.parse(whole.snapshot) if whole else None, bench)

    @cached_property
    def sql(self) -> dict[str, Blob]:
        """SQL files by tag, whether the journal lists them or not."""
        meta = self.project.path("meta")
        return {
            posixpath.basename(path).removesuffix(".sql"): blob
            for path, blob in self.files.items()
            if self.tree.followed(path) and posixpath.dirname(path) != meta
        }

    @cached_property
    def meta(self) -> dict[str, Blob]:
        """What drizzle-kit takes for snapshots, in its order: names that do not begin with _."""
        named = (
            (posixpath.basename(path), blob)
            for path, blob in self.files.items()
            if posixpath.dirname(path) == self.project.path("meta")
        )
        return {name: blob for name, blob in sorted(named) if not name.startswith("_")}

    @cached_property
    def links(self) -> dict[str, Link]:
        blobs = {n: blob for n, blob in self.meta.items() if n.endswith(metadata.SNAPSHOT_ENDING)}
        links = parse_once(self.tree.git, blobs, _link)
        return {name: links.get(name, Link(problem="is not a regular file")) for name in blobs}

    @property
    def bundle_path(self) -> str | None:
        """The index of migrations that drizzle-kit writes for Expo and Durable Objects."""
        path = self.project.path(BUNDLE)
        is_bundle = self.tree.has_file(path) and _BUNDLE_MARK.search(self.tree.read(path))
        return path if is_bundle else None

    @property
    def tip(self) -> Json | None:
        """The last migration's snapshot."""
        return self.snapshot(self.entries[-1].snapshot) if self.entries else None

    def newest_snapshot(self, *, before: str | None = None) -> str | None:
        usable = (name for name, link in self.links.items() if not link.problem)
        return max((name for name in usable if before is None or name < before), default=None)

    def snapshot(self, name: str) -> Json | None:
        if name in self.meta:
            with contextlib.suppress(Unreadable):
                return self._parse(self.snapshot_path(name))
        return None

    def sql_path(self, tag: str) -> str:
        return self.project.path(f"{tag}.sql")

    def snapshot_path(self, name: str) -> str:
        return self.project.path("meta", name)

    def _sql_after(self, parent: Json | None, bench: Workbench) -> str:
        journal = self.journal and self.journal | {"entries": []}
        with open_kit(self.project, self.tree, bench) as kit:
            generated = kit.generate("again", clock=Clock.real(), journal=journal, parent=parent)
        return generated.sql if generated else ""

    def _parse(self, path: str) -> Json:
        if not self.files[path].is_regular:
            raise Unreadable("is not a regular file")
        return metadata.parse(self.tree.read(path))


def _link(content: bytes) -> Link:
    try:
        snapshot = metadata.parse(content)
    except Unreadable as error:
        return Link(problem=str(error))
    own, parent = snapshot.get("id"), snapshot.get("prevId")
    if isinstance(own, str) and isinstance(parent, str):
        return Link(own, parent)
    return Link(problem="has no `id` or `prevId`")
