"""The `sql` kind: a folder of plain numbered files, such as 029_name.sql, with no metadata."""

import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from queues.engine.change import Change
from queues.engine.config import ConfigError, RelativePath, Table, validate
from queues.engine.findings import Finding, Rejected, Severity, listing, split_by_age
from queues.engine.hints import restack_hint, restore_command, undo_edit_hint
from queues.engine.kinds import numbers
from queues.engine.kinds.base import Allocation, Namespace, Proof, ProofStatus, Settlement
from queues.engine.workbench import Workbench
from registry import globs
from registry.remotes.tree import Blob, Edits, Tree

_FILE = re.compile(r"(?P<tag>[0-9]{1,30}[_-].+?)(?P<ending>(\.(up|down))?\.sql)")
# Files by which another tool tracks the names, and which renaming would put out of step.
_OTHER_TOOLS = ("atlas.sum", "meta/_journal.json")

# One migration's files, by their endings: an up and a down move together.
Migration = dict[str, Blob]


class SqlTable(Table):
    kind: Literal["sql"] = "sql"
    workdir: RelativePath = "."
    directory: RelativePath


class SqlNamespace(Namespace):
    kind = "sql"

    def __init__(self, name: str, folder: str) -> None:
        self.name, self.folder = name, folder
        self.workdir, self.sources = ".", globs.Patterns()

    @classmethod
    def detect(cls, tree: Tree) -> list["SqlNamespace"]:
        # Numbered SQL elsewhere, as in examples or seeds, is free to be edited.
        paths = (path for path in tree.files if path.endswith(".sql") and path.isprintable())
        folders = {
            globs.parent(path) for path in paths if _FILE.fullmatch(posixpath.basename(path))
        }
        return [
            cls(folder, folder)
            for folder in sorted(folders)
            if "migrat" in folder.lower()
            and not re.search(r"(^|/)(node_modules|vendor|testdata|fixtures)/", folder)
            and not any(globs.join(folder, name) in tree.files for name in _OTHER_TOOLS)
        ]

    @classmethod
    def configure(cls, name: str, table: Mapping[str, Any], tree: Tree) -> "SqlNamespace":
        given = validate(SqlTable, table, "namespaces", name)
        if not globs.stays_inside(folder := globs.join(given.workdir, given.directory)):
            raise ConfigError(f"`namespaces.{name}.directory` leads out of the repository.")
        if folder != "." and not any(path.startswith(f"{folder}/") for path in tree.files):
            raise ConfigError(f"`namespaces.{name}.directory`: there is no folder {folder}.")
        return cls(name, folder)

    def as_table(self) -> dict[str, Any]:
        return {"kind": self.kind, "directory": self.folder}

    def is_touched_by(self, paths: Sequence[str]) -> bool:
        return any(map(self._parse, paths))

    def settled_paths(self, tree: Tree) -> set[str]:
        return set(filter(self._parse, tree.files))

    def highest_number(self, tree: Tree) -> str:
        return numbers.highest(map(numbers.number_of, self._read(tree))) or "000"

    def with_any_number(self, pattern: str) -> str | None:
        return numbers.with_any_number(self.folder, pattern)

    def inspect(self, tree: Tree) -> list[Finding]:
        by_number = defaultdict(list)
        for tag in self._read(tree):
            by_number[_value(tag)].append(tag)
        hint = "On a branch, submit it as it is or run `factoryops restack --onto <target>`."
        return [
            Finding(
                "duplicate_number",
                f"{listing(tags)} share a number.",
                hint,
                self.folder,
                subject=str(tags),
            )
            for tags in by_number.values()
            if len(tags) > 1
        ]

    def inspect_change(self, change: Change) -> list[Finding]:
        findings = split_by_age(self.inspect(change.head), self.inspect(change.base))
        for path in sorted(self.settled_paths(change.base) & set(change.paths)):
            verb = "changes" if path in change.head.files else "removes"
            message = (
                f"The branch {verb} {path}, which has landed. Databases will not run it again."
            )
            hint = undo_edit_hint(restore_command(change.target_name, path))
            findings.append(Finding("history_edited", message, hint, path))
        on_base, on_target = self._read(change.base), self._read(change.onto)
        for tag in self._read(change.head).keys() - on_base.keys():
            if later := [
                other for other in on_target if _value(other) >= _value(tag) and other != tag
            ]:
                code = "duplicate_number" if _value(later[0]) == _value(tag) else "out_of_order"
                message = f"{change.target_name} has {listing(later)}, so {tag} must move behind."
                # On its own base it is wrong as it stands. Otherwise it has only been overtaken.
                severity = Severity.ERROR if later[0] in on_base else Severity.WARNING
                findings.append(Finding(code, message, restack_hint(change), self.folder, severity))
        return findings

    def is_cured_by_settling(self, finding: Finding) -> bool:
        return finding.code in ("duplicate_number", "out_of_order")

    def settle(self, change: Change, merged: Tree, bench: Workbench) -> Settlement:
        base, head, onto = (self._read(tree) for tree in (change.base, change.head, change.onto))
        edits: Edits = {}
        for tag in base:
            if head.get(tag) != base[tag]:
                edits |= self._carry(change, tag, base[tag], head.get(tag, {}), onto)
        allocations, findings = [], []
        recent = {tag: files for tag, files in onto.items() if base.get(tag) != files}
        for tag in (tag for tag in head if tag not in base):
            if twin := _twin(tag, head[tag], recent):
                del recent[twin]
                message = f"{tag} has already landed, as {twin}, and is left out."
                findings.append(Finding("already_landed", message, "", self.folder, Severity.INFO))
                continue
            final = _next_number(tag, list(onto)) + tag.removeprefix(numbers.number_of(tag))
            onto[final] = head[tag]
            edits |= {self._path(final, ending): blob for ending, blob in head[tag].items()}
            allocations.append(Allocation(self.name, tag, final))
        return Settlement(edits, allocations, findings)

    def prove(self, change: Change, candidate: Tree, bench: Workbench) -> Proof:
        faults = split_by_age(self.inspect(candidate), self.inspect(change.onto))
        if errors := [fault for fault in faults if fault.is_error]:
            return Proof(self.name, ProofStatus.FAILED, "Two migrations share a number.", errors)
        return self.examine(candidate, bench)

    def examine(self, tree: Tree, bench: Workbench) -> Proof:
        return Proof(
            self.name, ProofStatus.NOT_RUN, "The numbers were checked, but no SQL was run."
        )

    def repair(self, tree: Tree, bench: Workbench, *, force: bool) -> Settlement:
        return Settlement()

    def _carry(
        self, change: Change, tag: str, old: Migration, new: Migration, onto: dict[str, Migration]
    ) -> Edits:
        """A waived edit, or a down file added later, goes to the number that it landed under."""
        if (landed := tag if onto.get(tag) in (old, new) else _twin(tag, old, onto)) is None:
            message = f"The branch rewrites {tag}, and {change.target_name} has changed it since."
            paths = [self._path(tag, ending) for ending in old]
            hint = f"Run `{restore_command(change.target_name, *paths)}` and commit."
            raise Rejected(Finding("conflict", message, hint, paths[0]))
        if not new:
            del onto[landed]
        return {self._path(landed, ending): new.get(ending) for ending in {*old, *new}}

    def _parse(self, path: str) -> re.Match[str] | None:
        return (
            _FILE.fullmatch(posixpath.basename(path)) if globs.parent(path) == self.folder else None
        )

    def _path(self, tag: str, ending: str) -> str:
        return globs.join(self.folder, tag + ending)

    def _read(self, tree: Tree) -> dict[str, Migration]:
        """By tag, in order."""
        found: dict[str, Migration] = defaultdict(dict)
        for path, blob in tree.files.items():
            if match := self._parse(path):
                found[match["tag"]][match["ending"]] = blob
        return dict(sorted(found.items(), key=lambda item: (_value(item[0]), item[0])))


def _value(tag: str) -> int:
    return int(numbers.number_of(tag))


def _twin(tag: str, files: Migration, among: Mapping[str, Migration]) -> str | None:
    """The tag of a migration with the same name and content, whatever its number."""
    name = tag.lstrip("0123456789")
    return next(
        (t for t, f in among.items() if t.lstrip("0123456789") == name and f == files), None
    )


def _next_number(tag: str, taken: Iterable[str]) -> str:
    used, own = [numbers.number_of(other) for other in taken], numbers.number_of(tag)
    last = numbers.highest(used)
    if last is None or (numbers.is_time(own) and int(own) > int(last)):
        return own
    # A folder that counts in tens goes on that way.
    common = math.gcd(*map(int, used)) if len(used) > 1 else 1
    return numbers.following(last, step=next((s for s in (100, 10) if common % s == 0), 1))
