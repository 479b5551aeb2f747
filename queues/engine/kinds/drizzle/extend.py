"""Append migrations to a folder. The SQL is the author's; drizzle-kit writes everything else."""

import codecs
import contextlib
import re
from collections.abc import Sequence
from datetime import UTC, datetime

from queues.engine.kinds.drizzle import metadata
from queues.engine.kinds.drizzle.folder import Folder
from queues.engine.kinds.drizzle.formatting import examples_in
from queues.engine.kinds.drizzle.kit import Clock, Generated, Kit
from queues.engine.kinds.drizzle.metadata import JournalEntry, Json, Survey, now_ms
from queues.engine.kinds.drizzle.project import BUNDLE
from queues.engine.kinds.drizzle.structure import CLOCK_TOLERANCE_MS
from registry.remotes.tree import Edits

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_FILLER = {"when": 0, "tag": "filler"}


class Extension:
    """The folder `start`, growing by migrations that `author` holds."""

    def __init__(self, kit: Kit, start: Folder, author: Folder) -> None:
        self._kit = kit
        self._start = start
        self._author = author
        self._journal = start.journal
        self._entries = list(start.entries)
        self._parent = start.snapshot(start.newest_snapshot() or "")
        self._ids = {link.id for link in start.links.values()}
        self._written: dict[str, bytes] = {}
        self._edits: Edits = {}
        self.survey = Survey()

    def append(self, entry: JournalEntry, *, is_last: bool) -> str:
        """Add one of the author's migrations, and return its final tag."""
        filler = self._filler()
        journal = self._journal and {**self._journal, "entries": self._raw_entries() + filler}
        generated = self._generate(entry.name, self._clock(entry), journal, is_last)
        final = generated.entry
        self._entries.append(final)
        self._journal = metadata.parse(generated.journal) | {"entries": self._raw_entries()}
        self._written[self._start.journal_path] = (
            metadata.serialize(self._journal) if filler else generated.journal
        )
        if generated.bundle is not None:
            self._written[self._start.project.path(BUNDLE)] = generated.bundle
        self._edits[self._start.sql_path(final.tag)] = self._author.sql[entry.tag]
        self._place_snapshot(generated, final.snapshot, authored=entry.snapshot)
        return final.tag

    def stamp_of(self, tag: str) -> int:
        return next(entry.when for entry in self._entries if entry.tag == tag)

    def rewrite_tip(self) -> None:
        """Write the last migration's snapshot afresh, leaving the journal and SQL as they are."""
        last = self._entries[-1]
        self._parent = self._start.snapshot(self._start.newest_snapshot(before=last.snapshot) or "")
        self._ids = {link.id for name, link in self._start.links.items() if name != last.snapshot}
        journal = {**(self._journal or {}), "entries": []}
        generated = self._generate("repair", Clock.real(), journal, is_last=True)
        self._place_snapshot(generated, last.snapshot, authored=last.snapshot)

    def finish(self) -> Edits:
        written, path = dict(self._written), self._start.journal_path
        is_authors = self._author.journal == self._journal and not self._author.is_abridged
        if path in written and is_authors and self._keep(path, path):
            del written[path]
        written = self._kit.reformat(written, {path: self._examples(path) for path in written})
        return self._edits | {path: self._start.tree.store(text) for path, text in written.items()}

    def _examples(self, path: str) -> list[bytes]:
        folders = (self._start, self._author)
        if not path.endswith(metadata.SNAPSHOT_ENDING):
            return examples_in(*((folder.tree, path) for folder in folders))
        newest = ((folder, folder.newest_snapshot()) for folder in folders)
        return examples_in(*((f.tree, name and f.snapshot_path(name)) for f, name in newest))

    def _generate(self, name: str, clock: Clock, journal: Json | None, is_last: bool) -> Generated:
        generated, parent = None, self._parent
        if is_last:
            parent = parent and metadata.without_schema(parent)
            generated = self._kit.generate(name, clock=clock, journal=journal, parent=parent)
            self.survey = generated.survey if generated else Survey()
        # --custom copies the parent. That suits all but the last, and a schema with nothing in it.
        generated = generated or self._kit.generate(
            name, clock=clock, journal=journal, parent=parent, custom=True
        )
        assert generated is not None
        return generated

    def _place_snapshot(self, generated: Generated, name: str, *, authored: str) -> None:
        path = self._start.snapshot_path(name)
        snapshot, theirs = metadata.parse(generated.snapshot), self._author.snapshot(authored)
        if (
            theirs is not None
            and self._stands_for(theirs, snapshot)
            and self._keep(self._author.snapshot_path(authored), path)
        ):
            snapshot = theirs
        else:
            self._written[path] = generated.snapshot
        self._parent = snapshot
        self._ids.add(snapshot["id"])

    def _stands_for(self, theirs: Json, tools: Json) -> bool:
        own_id = str(theirs.get("id"))
        if not _UUID.fullmatch(own_id) or own_id in self._ids:
            return False
        # The tool cannot know of renames here, so it leaves `_meta` empty.
        rest = [{**snapshot, "id": None, "_meta": None} for snapshot in (theirs, tools)]
        return rest[0] == rest[1] and _is_rename_record(theirs.get("_meta"))

    def _keep(self, authored: str, path: str) -> bool:
        """Use the author's copy, in the project's own layout, unless Drizzle cannot read it."""
        if self._author.tree.read(authored).startswith(codecs.BOM_UTF8):
            return False
        self._edits[path] = self._author.files[authored]
        return True

    def _raw_entries(self) -> list[Json]:
        return [entry.raw for entry in self._entries]

    def _prefixes(self) -> list[str]:
        names = [*self._start.sql, *self._start.meta, *(entry.tag for entry in self._entries)]
        return [digits for name in names if (digits := metadata.prefix_of(name)).isdigit()]

    def _filler(self) -> list[Json]:
        """The tool counts on from the last `idx`, which in a scarred folder may be too low."""
        last = self._entries[-1].idx if self._entries else -1
        taken = [int(prefix) for prefix in self._prefixes() if len(prefix) <= 6]
        highest = max([last, *taken, *(entry.idx for entry in self._entries)])
        is_needed = highest > last and self._start.bundle_path is None
        return [{"idx": highest, **_FILLER}] if is_needed else []

    def _clock(self, entry: JournalEntry) -> Clock:
        floor = max((earlier.when + 1 for earlier in self._entries), default=0)
        when = max(now_ms(), floor)
        keeps_place = entry.idx == (self._entries[-1].idx + 1 if self._entries else 0)
        # Keeping a valid stamp spares the author's own databases from running it twice.
        if keeps_place and floor <= entry.when <= when + CLOCK_TOLERANCE_MS:
            when = entry.when
        return Clock(when, max([when, *map(_next_second, self._prefixes())]))


def _next_second(prefix: str) -> int:
    """Two timestamp prefixes within one second would give two snapshots one name."""
    with contextlib.suppress(ValueError):
        if len(prefix) == 14:
            moment = datetime.strptime(prefix, "%Y%m%d%H%M%S").replace(tzinfo=UTC)
            return int(moment.timestamp() + 1) * 1000
    return (int(prefix) + 1) * 1000 if len(prefix) == 10 else 0


def _is_rename_record(value: object) -> bool:
    groups: Sequence[object] = list(value.values()) if isinstance(value, dict) else [None]
    return all(
        isinstance(group, dict) and all(isinstance(name, str) for name in group.values())
        for group in groups
    )
