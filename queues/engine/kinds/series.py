"""Migrations that run in the order of the versions in their names, and that nothing else tracks.

Such a migration is settled by renaming it. A subclass says how its files are named.
"""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

from queues.engine.change import Change
from queues.engine.findings import Finding, Rejected, Severity, listing, split_by_age
from queues.engine.hints import IF_LANDED, SETTLED_AT_LANDING, restack_hint
from queues.engine.kinds import numbers
from queues.engine.kinds.base import Allocation, Namespace, Settlement, late_copy
from queues.engine.kinds.history_findings import (
    already_landed,
    edited_files,
    history_edit,
    rewritten_by_both,
)
from queues.engine.workbench import Workbench
from registry.remotes.tree import Blob, Edits, Tree

_CODES_OF_ORDER = ("duplicate_number", "out_of_order")


@dataclass(frozen=True)
class Part:
    """One file of a migration. Its path is `before + version + after`."""

    before: str
    version: str
    after: str
    # What follows the version, without any ending: the same for an up and its down.
    name: str
    # An undo or down file, which belongs to the migration of its version whatever it is called.
    is_companion: bool = False
    # False where the file holds its own name, as a Java class does.
    can_move: bool = True

    @property
    def path(self) -> str:
        return self.before + self.version + self.after


@dataclass
class Migration:
    # As people call it, such as 029_leases or V1_2__leases.
    tag: str
    version: str
    name: str
    files: dict[Part, Blob] = field(default_factory=dict)

    @property
    def rank(self) -> tuple[int, ...]:
        return numbers.rank(self.version)

    @property
    def content(self) -> Mapping[tuple[str, str], Hashable]:
        """The same under any version."""
        return {(part.before, part.after): blob for part, blob in self.files.items()}

    @property
    def path(self) -> str:
        return min(self.files, key=lambda part: (part.is_companion, part.path)).path

    def paths_under(self, version: str) -> dict[str, str]:
        is_same = version == self.version
        return {p.path: p.path if is_same else replace(p, version=version).path for p in self.files}

    def moved(self, version: str) -> "Migration":
        files = {replace(part, version=version): blob for part, blob in self.files.items()}
        return Migration(self.tag.replace(self.version, version, 1), version, self.name, files)


Series = dict[str, Migration]


class SeriesNamespace(Namespace):
    folder: str
    # Whether a version that is unique may stay below the target's last.
    allows_disorder = False
    sorts_as_text = False
    # What becomes of two migrations with one version. Empty if the tool does not mind.
    clash = "The tool refuses to run them, or runs only one."
    lateness = "Deployed databases skip it, refuse it or run it out of order."

    @abstractmethod
    def parse(self, path: str) -> Part | None: ...

    def parts_in(self, tree: Tree) -> list[Part]:
        return list(filter(None, map(self.parse, tree.files)))

    def tag_of(self, part: Part) -> str:
        return part.version + part.name

    def position_of(self, migration: Migration) -> tuple[Any, ...]:
        """What the tool sorts by."""
        return migration.rank

    def read(self, tree: Tree) -> Series:
        """By tag, in order."""
        if tree not in self._known:
            self._known[tree] = self._read(tree)
        return dict(self._known[tree])

    def is_touched_by(self, paths: Sequence[str]) -> bool:
        return any(map(self.parse, paths)) or bool(self.sources.select(paths))

    def settled_paths(self, tree: Tree) -> set[str]:
        return {part.path for migration in self.read(tree).values() for part in migration.files}

    def highest_number(self, tree: Tree) -> str:
        last = max(self.read(tree).values(), key=lambda migration: migration.rank, default=None)
        return numbers.parts_of(last.version)[-1] if last else "000"

    def with_any_number(self, pattern: str) -> str | None:
        return numbers.with_any_number(self.folder, pattern)

    def inspect(self, tree: Tree) -> list[Finding]:
        series, by_rank = self.read(tree).values(), defaultdict(list)
        for migration in series:
            by_rank[migration.rank].append(migration)
        findings = []
        for alike in (alike for alike in by_rank.values() if len(alike) > 1):
            tags = [migration.tag for migration in alike]
            message = f"{listing(tags)} share a number. {self.clash}".strip()
            severity = Severity.ERROR if self.clash else Severity.WARNING
            fault = Finding(
                "duplicate_number",
                message,
                SETTLED_AT_LANDING + IF_LANDED,
                alike[-1].path,
                severity,
            )
            findings.append(replace(fault, subject=str(tags)))
        for earlier, later in pairwise(series) if self.sorts_as_text else ():
            if earlier.rank < later.rank and later.tag < earlier.tag:
                message = f"The tool sorts by text, so a fresh database runs {later.tag} too early."
                hint = f"Give it a name that sorts after {earlier.tag}, such as a timestamp."
                findings.append(Finding("out_of_order", message, hint, later.path, subject="text"))
        return findings

    def inspect_change(self, change: Change) -> list[Finding]:
        faults = split_by_age(self.inspect(change.head), self.inspect(change.base))
        return [*faults, *self.history_edits(change), *self._overtaken(change)]

    def history_edits(self, change: Change) -> Iterator[Finding]:
        for path in edited_files(change, self.bodies(change.base)).values():
            yield history_edit(change, path)

    def is_cured_by_settling(self, finding: Finding) -> bool:
        return finding.code in _CODES_OF_ORDER

    def settle(self, change: Change, merged: Tree, bench: Workbench) -> Settlement:
        base, head, onto = (self.read(tree) for tree in (change.base, change.head, change.onto))
        edits: Edits = {}
        for tag, old in base.items():
            if (new := head.get(tag)) != old:
                edits |= self._carry(change, old, new, onto)
        allocations, findings, moves = list[Allocation](), [], dict[str, str]()
        recent = {tag: migration for tag, migration in onto.items() if base.get(tag) != migration}
        for old in (migration for tag, migration in base.items() if tag not in onto):
            # A branch beneath this one has landed it under another version.
            if final := _twin(old, recent):
                moves |= old.paths_under(final.version)
        for authored in (migration for tag, migration in head.items() if tag not in base):
            if final := _twin(authored, recent):
                if allocations and not self.allows_disorder:
                    raise late_copy(authored.tag, final.tag, authored.path)
                del recent[final.tag]
                findings.append(already_landed(authored.tag, final.tag, self.folder))
            else:
                final = self._placed(authored, onto)
                onto[final.tag] = final
                edits |= {part.path: blob for part, blob in final.files.items()}
                number = numbers.parts_of(final.version)[-1]
                allocations.append(Allocation(self.name, authored.tag, final.tag, number))
            moves |= authored.paths_under(final.version)
        settled = merged.edit(edits)
        remaining = split_by_age(self.inspect(settled), self.inspect(change.onto))
        collisions = (*_CODES_OF_ORDER, "duplicate_name")
        findings += [f for f in remaining if f.is_error and f.code in collisions]
        return Settlement(edits, allocations, findings, moves)

    @cached_property
    def _known(self) -> WeakKeyDictionary[Tree, Series]:
        return WeakKeyDictionary()

    def _read(self, tree: Tree) -> Series:
        parts = {part: tree.files[part.path] for part in self.parts_in(tree)}
        found: Series = {}
        by_rank: dict[tuple[int, ...], list[Migration]] = defaultdict(list)
        for part in sorted(parts, key=lambda part: (part.is_companion, part.path)):
            tag, alike = self.tag_of(part), by_rank[numbers.rank(part.version)]
            if part.is_companion and tag not in found and len(alike) == 1:
                tag = alike[0].tag
            if tag not in found:
                found[tag] = Migration(tag, part.version, part.name)
                alike.append(found[tag])
            found[tag].files[part] = parts[part]
        return dict(sorted(found.items(), key=lambda item: (self.position_of(item[1]), item[0])))

    def _overtaken(self, change: Change) -> Iterator[Finding]:
        base, onto = self.read(change.base), self.read(change.onto)
        for tag, authored in self.read(change.head).items():
            if tag in base:
                continue
            position = self.position_of(authored)
            later = [o for o in onto.values() if self.position_of(o) >= position and o.tag != tag]
            is_taken = bool(later) and later[0].rank == authored.rank
            if not later or (self.allows_disorder and not is_taken):
                continue
            message = (
                f"{change.target_name} has {listing(other.tag for other in later)}, so {tag} must "
                f"move behind. {self.clash if is_taken else self.lateness}"
            )
            code = "duplicate_number" if is_taken else "out_of_order"
            # On its own base it is wrong as it stands. Otherwise it has only been overtaken.
            severity = Severity.ERROR if any(o.tag in base for o in later) else Severity.WARNING
            yield Finding(code, message.strip(), restack_hint(change), authored.path, severity)

    def _placed(self, authored: Migration, series: Series) -> Migration:
        taken = [migration.version for migration in series.values()]
        is_free = authored.rank not in map(numbers.rank, taken)
        if is_free and self.allows_disorder:
            return authored
        version = numbers.next_version(authored.version, taken)
        if version == authored.version:
            return authored
        if all(part.can_move for part in authored.files):
            return authored.moved(version)
        if all(numbers.rank(other) < authored.rank for other in taken):
            return authored
        message = f"{authored.path} must become version {version}, but its class holds its name."
        hint = "Rename the file and the class, then push and submit again."
        code = "out_of_order" if is_free else "duplicate_number"
        raise Rejected(Finding(code, message, hint, authored.path))

    def _carry(self, change: Change, old: Migration, new: Migration | None, onto: Series) -> Edits:
        """A waived edit, or a down file added later, goes to the version that it landed under."""
        landed = (
            onto[old.tag] if old.tag in onto and onto[old.tag] in (old, new) else _twin(old, onto)
        )
        if landed is None:
            raise rewritten_by_both(change, old.tag, *(part.path for part in old.files))
        edits: Edits = {part.path: None for part in landed.files}
        del onto[landed.tag]
        if new:
            onto[landed.tag] = new if landed.version == new.version else new.moved(landed.version)
            edits |= {part.path: blob for part, blob in onto[landed.tag].files.items()}
        return edits


def repeated_classes(migrations: Iterable[Migration], consequence: str) -> Iterator[Finding]:
    """For a tool that names a migration's class after its file, without the version."""
    first: dict[str, Migration] = {}
    for migration in migrations:
        name = migration.name.partition(".")[0].replace("_", "").lower()
        if (earlier := first.setdefault(name, migration)) is not migration:
            message = f"{earlier.tag} and {migration.tag} have one class name. {consequence}"
            hint = "Rename the one that has not landed, and its class."
            yield Finding("duplicate_name", message, hint, migration.path)


def _twin(migration: Migration, among: Mapping[str, Migration]) -> Migration | None:
    """One with the same name and content, whatever its version."""
    alike = (other for other in among.values() if other.name == migration.name)
    return next((other for other in alike if other.content == migration.content), None)
