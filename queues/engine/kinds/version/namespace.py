"""The `version` kind: each change that raises the project's version gets a step of its own."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

from pydantic import Field

from queues.engine.change import Change
from queues.engine.config import Pattern, RelativePath, Table, patterns_at
from queues.engine.findings import Finding, Rejected, Severity
from queues.engine.kinds.base import Allocation, Settlement, TableNamespace
from queues.engine.kinds.counter.namespace import RegularExpression
from queues.engine.kinds.version import changelogs, versions
from queues.engine.workbench import Workbench
from registry.remotes.tree import Blob, Edits, Tree
from registry.text import Decoded, decode_text

_LARGEST_FILE_BYTES = 4 * 1024 * 1024


class VersionTable(Table):
    workdir: RelativePath = "."
    files: Annotated[list[Pattern], Field(min_length=1)]
    # None finds a `version` key, constant or element, or a file that holds nothing else.
    pattern: RegularExpression | None = None
    changelog: Pattern = "CHANGELOG.md"


class Bump(NamedTuple):
    path: str
    base: str
    target: str
    branch: str


class VersionNamespace(TableNamespace[VersionTable]):
    kind = "version"
    options_type = VersionTable
    are_numbers_final = True

    def __init__(self, name: str, options: VersionTable) -> None:
        super().__init__(name, options)
        self.files = patterns_at(name, "files", options.workdir, options.files)
        self._changelog = patterns_at(name, "changelog", options.workdir, [options.changelog])
        self._pattern = re.compile(options.pattern, re.MULTILINE) if options.pattern else None

    def is_touched_by(self, paths: Sequence[str]) -> bool:
        return bool(self.files.select(paths))

    def declared_paths(self, tree: Tree) -> set[str]:
        return {*self.files.select(tree.files), *self._changelog.select(tree.files)}

    def inspect(self, tree: Tree) -> list[Finding]:
        if any(self._find(tree, path) for path in self.files.select(tree.files)):
            return []
        message, hint = f"No version was found for {self.name}.", "Check its `files` and `pattern`."
        return [Finding("not_understood", message, hint, "", Severity.WARNING)]

    def before_merge(self, change: Change) -> Edits:
        edits: Edits = {}
        for bump in (bump for bump in self._bumps(change) if bump.target != bump.base):
            edits[bump.path] = self._with_version(change.head, bump.path, bump.base)
            for path, section in self._sections(change, bump):
                text, encoding = _text(change.head, path)
                rest = Decoded(text.replace(section or "", "", 1), encoding)
                edits[path] = _stored(change.head, path, rest)
        return edits

    def after_revert(self, landing: Change, undone: Tree) -> Edits:
        """It may have been released, so its number is not given again."""
        edits: Edits = {}
        for bump in self._bumps(landing):
            edits[bump.path] = self._with_version(undone, bump.path, bump.branch)
            edits |= {path: landing.head.files[path] for path, _ in self._sections(landing, bump)}
        return edits

    def settle(self, change: Change, merged: Tree, bench: Workbench) -> Settlement:
        edits: Edits = {}
        given: dict[tuple[str, str], None] = {}
        findings: list[Finding] = []
        for bump in self._bumps(change):
            final = bump.branch
            if bump.target != bump.base:
                final = self._final(change, bump)
                edits[bump.path] = self._with_version(merged, bump.path, final)
                for path, section in self._sections(change, bump):
                    if section and path not in edits and merged.has_file(path):
                        edits[path] = _with_section(change, merged, path, section, bump, final)
                    elif not section and final != bump.branch:
                        findings.append(_mention_left(path, bump.branch, final))
            given[bump.branch, final] = None
        allocations = [Allocation(self.name, old, new, "") for old, new in given]
        return Settlement(edits, allocations, list(dict.fromkeys(findings)))

    def _bumps(self, change: Change) -> Iterator[Bump]:
        for path in self.files.select(change.paths):
            found = [self._find(tree, path) for tree in (change.base, change.onto, change.head)]
            values = [declaration.version for declaration in found if declaration]
            if len(values) == len(found) and values[0] != values[2]:
                yield Bump(path, *values)

    def _final(self, change: Change, bump: Bump) -> str:
        if final := versions.raised(bump.base, bump.target, bump.branch):
            return final
        message = (
            f"{bump.path} goes from {bump.base} to {bump.branch} on the branch, and to "
            f"{bump.target} on {change.target_name}. No version follows from both."
        )
        hint = f"Run `git merge {change.target_name}`, choose the version, push and submit again."
        raise Rejected(Finding("conflict", message, hint, bump.path))

    def _sections(self, change: Change, bump: Bump) -> Iterator[tuple[str, str | None]]:
        """Each changelog in which the branch names its version, and its section if it has one."""
        for path in self._changelog.select(change.paths):
            base, branch = (_text(tree, path).text for tree in (change.base, change.head))
            mention = changelogs.mention(bump.branch)
            if len(mention.findall(branch)) > len(mention.findall(base)):
                yield path, changelogs.new_section(base, branch, bump.branch) if base else None

    def _find(self, tree: Tree, path: str) -> versions.Declaration | None:
        return versions.find(_content(tree, path), self._pattern)

    def _with_version(self, tree: Tree, path: str, version: str) -> Blob:
        if (declaration := self._find(tree, path)) is None:
            message, hint = f"After the merge, {path} holds no version.", "Put it back."
            raise Rejected(Finding("conflict", message, hint, path))
        return tree.store(declaration.with_version(version), tree.files[path].mode)


def _with_section(
    change: Change, merged: Tree, path: str, section: str, bump: Bump, final: str
) -> Blob:
    text, encoding = _text(merged, path)
    # A person who has resolved other conflicts in the file has kept it.
    if section.strip() not in _text(change.onto, path).text:
        text = text.replace(section, "", 1)
    heading, end, rest = section.partition("\n")
    heading = changelogs.mention(bump.branch).sub(final, heading)
    if final != bump.branch:
        # It may link to a comparison with the release before.
        heading = changelogs.mention(bump.base).sub(bump.target, heading)
    renamed = changelogs.with_newest(text, heading + end + rest)
    return _stored(merged, path, Decoded(renamed, encoding))


def _mention_left(path: str, old: str, new: str) -> Finding:
    message = f"{path} still says {old}, but the branch's version is now {new}."
    return Finding("mention_left", message, "Correct it in a later change.", path, Severity.WARNING)


def _content(tree: Tree, path: str) -> bytes:
    is_read = tree.has_file(path) and tree.size(path) <= _LARGEST_FILE_BYTES
    return tree.read(path) if is_read else b""


def _text(tree: Tree, path: str) -> Decoded:
    try:
        return decode_text(_content(tree, path), "surrogateescape")
    except UnicodeDecodeError:
        return Decoded("", "utf-8")


def _stored(tree: Tree, path: str, content: Decoded) -> Blob:
    encoded = content.text.encode(content.encoding, "surrogateescape")
    return tree.store(encoded, tree.files[path].mode)
