"""The `sequence` kind: numbered documents, whose order does not matter and which may be edited."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from queues.engine.change import Change
from queues.engine.config import (
    Pattern,
    RelativePath,
    Table,
    directory_in,
    patterns_at,
    validate,
)
from queues.engine.findings import Finding, Severity, listing, split_by_age
from queues.engine.hints import SETTLED_AT_LANDING
from queues.engine.kinds import numbers
from queues.engine.kinds.base import (
    Allocation,
    Namespace,
    Proof,
    Settlement,
    is_own_code,
    uniqueness,
)
from queues.engine.kinds.sequence import documents
from queues.engine.kinds.sequence.documents import Document
from queues.engine.workbench import Workbench
from registry import globs
from registry.remotes.tree import Blob, Edits, Tree

_LIKELY_FOLDER = re.compile(
    r"(^|/)(adrs?|rfcs?(/text)?|([a-z]+[-_])?decisions?([-_]records)?)$", re.I
)
_INDEXES = ("README.md", "index.md")


class SequenceTable(Table):
    kind: Literal["sequence"] = "sequence"
    workdir: RelativePath = "."
    directory: RelativePath
    sources: list[Pattern] | None = None


class SequenceNamespace(Namespace):
    kind = "sequence"
    are_numbers_final = True

    def __init__(self, name: str, folder: str) -> None:
        self.name, self.folder = name, folder
        self.sources = globs.Patterns(literal=[globs.join(folder, index) for index in _INDEXES])

    @classmethod
    def detect(cls, tree: Tree) -> list["SequenceNamespace"]:
        folders = {above for folder in tree.folders for above in (folder, globs.parent(folder))}
        likely = (f for f in sorted(folders) if _LIKELY_FOLDER.search(f) and is_own_code(f"{f}/"))
        return [
            cls(folder, folder) for folder in likely if _is_counted(documents.read(tree, folder))
        ]

    @classmethod
    def configure(cls, name: str, table: Mapping[str, Any], tree: Tree) -> "SequenceNamespace":
        given = validate(SequenceTable, table, "namespaces", name)
        folder = directory_in(tree, name, given.workdir, given.directory)
        namespace = cls(name, folder)
        if given.sources is not None:
            namespace.sources = patterns_at(name, "sources", given.workdir, given.sources)
        return namespace

    def as_table(self) -> dict[str, Any]:
        return {"kind": self.kind, "directory": self.folder}

    def is_touched_by(self, paths: Sequence[str]) -> bool:
        is_own = (documents.entry_of(path, self.folder) for path in paths)
        return any(is_own) or bool(self.sources.select(paths))

    def contested_paths(self, change: Change) -> set[str]:
        """Two documents that are named by their number alone are different documents."""
        untitled = (document for document in self._read(change.head).values() if not document.title)
        added = (p for document in untitled for p in document.paths if p not in change.base.files)
        return {p for p in added if change.onto.files.get(p) not in (None, change.head.files[p])}

    def declared_paths(self, tree: Tree) -> set[str]:
        return {path for path in tree.files if documents.entry_of(path, self.folder)}

    def highest_number(self, tree: Tree) -> str:
        return numbers.highest(document.number for document in self._read(tree).values()) or "0000"

    def with_any_number(self, pattern: str) -> str | None:
        return numbers.with_any_number(self.folder, pattern)

    def inspect(self, tree: Tree) -> list[Finding]:
        by_value = defaultdict(list)
        for document in self._read(tree).values():
            by_value[document.before.lower(), document.value].append(document)
        return [
            Finding(
                "duplicate_number",
                f"{listing(document.name for document in alike)} share a number, so it no "
                "longer names one.",
                f"{SETTLED_AT_LANDING} On the target, rename the later one.",
                alike[-1].paths[0],
                subject=str([document.name for document in alike]),
            )
            for (_before, value), alike in by_value.items()
            if len(alike) > 1 and value
        ]

    def inspect_change(self, change: Change) -> list[Finding]:
        return [*super().inspect_change(change), *self._overtaken(change)]

    def is_cured_by_settling(self, finding: Finding) -> bool:
        return True

    def settle(self, change: Change, merged: Tree, bench: Workbench) -> Settlement:
        base, onto, head = (self._read(tree) for tree in (change.base, change.onto, change.head))
        contested = self.contested_paths(change)
        new = [
            document
            for name, document in head.items()
            if name not in base
            and (name not in onto or contested & {*document.paths})
            and all(path in merged.files for path in document.paths)
        ]
        old = [document for document in onto.values() if document.paths[0] in merged.files]
        moves = dict(_moved_on_target(base, onto))
        edits: Edits = {}
        allocations = []
        retitled = {document.value for name, document in base.items() if name not in head}
        for document, number in self._numbered(change, new, old):
            final = Document(document.before, number, document.title)
            if document.value not in retitled:
                allocations.append(Allocation(self.name, document.name, final.name, number))
            for path in document.paths if final.name != document.name else ():
                moves[path] = _moved(path, self.folder, number)
                edits.setdefault(path, change.onto.files.get(path))
                edits[moves[path]] = _renumbered(change.head, path, document, final)
        return Settlement(edits, allocations, moves=moves)

    def prove(self, change: Change, candidate: Tree, bench: Workbench) -> Proof:
        return uniqueness(
            self.name, split_by_age(self.inspect(candidate), self.inspect(change.onto))
        )

    def examine(self, tree: Tree, bench: Workbench) -> Proof:
        return uniqueness(self.name, self.inspect(tree))

    def _read(self, tree: Tree) -> dict[str, Document]:
        return documents.read(tree, self.folder)

    def _numbered(
        self, change: Change, new: list[Document], old: list[Document]
    ) -> Iterator[tuple[Document, str]]:
        reserved = change.reserved.get(self.name)
        own, others = (reserved.own, reserved.others) if reserved else (set(), set())
        taken = {(document.before.lower(), document.value) for document in old}
        last = max([0, reserved.highest if reserved else 0, *(document.value for document in old)])
        pushed = None
        for document in new:
            key, value = (document.before.lower(), document.value), document.value
            # 0 is how an RFC says that it has no number yet. A run of new ones keeps its order.
            is_stale = (
                not value
                or key in taken
                or value in others
                or (value == pushed and value not in own)
            )
            if is_stale:
                pushed, value = value + 1, last + 1
                while value in own:
                    value += 1
            taken.add((key[0], value))
            last = max(last, value)
            yield document, str(value).zfill(len(document.number))

    def _overtaken(self, change: Change) -> Iterator[Finding]:
        base, onto = self._read(change.base), self._read(change.onto)
        recent = {document.value: name for name, document in onto.items() if name not in base}
        for name, document in self._read(change.head).items():
            if name not in base and recent.get(document.value, name) != name:
                other = recent[document.value]
                message = f"{change.target_name} has {other}, so {name} moves as it lands."
                yield Finding("duplicate_number", message, "", document.paths[0], Severity.WARNING)


def _is_counted(found: Mapping[str, Document]) -> bool:
    """Not where each name begins with a year."""
    return any(not 2000 <= document.value < 2100 for document in found.values())


def _moved_on_target(
    base: Mapping[str, Document], onto: Mapping[str, Document]
) -> Iterator[tuple[str, str]]:
    """What a branch beneath this one has landed under another number."""
    recent = {document.title: document for name, document in onto.items() if name not in base}
    for name, document in base.items():
        if (
            name not in onto
            and (twin := recent.get(document.title))
            and len(twin.paths) == len(document.paths)
        ):
            yield from zip(document.paths, twin.paths, strict=True)


def _moved(path: str, folder: str, number: str) -> str:
    start = 0 if folder == "." else len(folder) + 1
    return path[:start] + re.sub(r"[0-9]+", number, path[start:], count=1)


def _renumbered(tree: Tree, path: str, old: Document, new: Document) -> Blob:
    if not (tree.has_file(path) and path.lower().endswith(documents.TEXT_ENDINGS)):
        return tree.files[path]
    content = documents.renumbered(tree.read(path), old.value, new.value)
    return tree.store(content, tree.files[path].mode)
