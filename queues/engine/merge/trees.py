"""Merge a change onto its target in memory, leaving the namespaces' own files as the target's."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from queues.engine.change import Change
from queues.engine.config import MergeConfig
from queues.engine.findings import Finding, listing
from queues.engine.hints import restack_hint
from queues.engine.merge.insertions import merge_insertions
from queues.engine.merge.json_keys import KeysConflict, merge_objects
from queues.engine.merge.lines import Sides, hunks_of, lines_beyond, merge_lines
from queues.engine.merge.pyproject import merge_pyproject
from queues.engine.merge.results import ConflictedFile, MergedFile, Rung
from registry.globs import Patterns
from registry.remotes.tree import Blob, Edits, Tree

_MOST_NAMED = 100


class PathOwner(Protocol):
    """A namespace, as far as a merge is concerned."""

    @property
    def sources(self) -> Patterns: ...

    def settled_paths(self, tree: Tree) -> set[str]: ...

    def contested_paths(self, change: Change) -> set[str]: ...


@dataclass(frozen=True)
class Merge:
    # It holds each merged file's result, and git's text for each that is left.
    tree: Tree
    merged: dict[str, MergedFile]
    conflicts: dict[str, ConflictedFile]

    def findings(self, change: Change) -> list[Finding]:
        return [*self._conflict_findings(change), *(file.note for file in self.merged.values())]

    def _conflict_findings(self, change: Change) -> Iterator[Finding]:
        """One for each file. The first becomes the entry's reason, and so names them all."""
        files = [self.conflicts[path] for path in sorted(self.conflicts)]
        for file in files[:1]:
            where = listing((each.description for each in files), most=_MOST_NAMED)
            message = f"The branch conflicts with {change.target_name} in {where}."
            yield Finding("conflict", message, restack_hint(change), file.path)
        for file in files[1:]:
            yield Finding("conflict", f"It also conflicts in {file.description}.", "", file.path)


def merge(
    change: Change, namespaces: Sequence[PathOwner], config: MergeConfig, *, is_judged: bool
) -> Merge:
    """`is_judged`: whether `verify`, `checks` or a person will look at the result."""
    git = change.git
    head = with_targets_copy(change.head, change, namespaces)
    # Stand-ins whose only history is the merge bases: `--merge-base` needs git 2.40.
    sides = [
        git.commit(tree.name, parents=change.merge_bases, message=name)
        for name, tree in (("target", change.onto), ("branch", head))
    ]
    done = git.run("merge-tree", "--write-tree", "-z", *sides, allow=(0, 1))
    listed, _, messages = os.fsdecode(done.stdout).partition("\0\0")
    tree_id, *records = listed.rstrip("\0").split("\0")
    merged = Tree.with_id(git, tree_id)

    stages: dict[str, dict[str, Blob]] = defaultdict(dict)
    for record in records:
        details, path = record.split("\t", 1)
        mode, blob_id, stage = details.split()
        stages[path][stage] = Blob(mode, blob_id)

    joined = _straightened(change, merged, namespaces, stages)
    conflicts = {}
    for path in _sources_of_both(change, merged, namespaces, endings=(".json", "pyproject.toml")):
        try:
            if (content := _by_keys(change, merged, path)) is not None:
                stages.pop(path, None)
                joined.pop(path, None)
                if content != merged.read(path):
                    joined[path] = merged.store(content, merged.files[path].mode)
        except KeysConflict as key:
            stages.pop(path, None)
            conflicts[path] = ConflictedFile(path, f"the key {key}")
    for path, blobs in stages.items():
        if len(blobs) < 3 or not all(blob.is_regular for blob in blobs.values()):
            conflicts[path] = ConflictedFile(path, _clash(blobs))
            continue
        versions = git.read_blobs([blobs[stage].id for stage in "123"])
        is_source = any(path in namespace.sources for namespace in namespaces)
        if is_source and (content := merge_insertions(git, *versions)) is not None:
            joined[path] = merged.store(content, merged.files[path].mode)
        else:
            conflicts[path] = _left(change, path, Sides(*versions))
    # Some conflicts, such as a folder split in two, belong to no one file.
    if done.returncode and not records:
        said = [text.strip() for text in messages.split("\0") if text.endswith("\n")]
        conflicts["."] = ConflictedFile(".", f"its folders: {listing(said, most=2)}")
    # git follows renames, which can carry a file into a namespace from outside it.
    for path in merged.changed_paths(with_targets_copy(merged, change, namespaces)):
        conflicts.setdefault(path, ConflictedFile(path, "moved by one side, changed by the other"))
    tree, files = merged.edit(joined), {}
    for path in joined:
        by_git, result = merged.read(path), tree.read(path)
        lines = lines_beyond(git, by_git, result)
        files[path] = MergedFile(path, Rung.INSERTIONS, "by its insertions", by_git, result, lines)
    return Merge(tree, files, conflicts)


def _left(change: Change, path: str, sides: Sides[bytes]) -> ConflictedFile:
    if any(b"\0" in side for side in sides):
        return ConflictedFile(path)
    marked = merge_lines(change.git, sides, "--diff3")
    return ConflictedFile(path, "", hunks_of(change.git, sides), marked)


def with_targets_copy(tree: Tree, change: Change, namespaces: Sequence[PathOwner]) -> Tree:
    settled = [n.settled_paths(side) for n in namespaces for side in (tree, change.onto)]
    settled += [namespace.contested_paths(change) for namespace in namespaces]
    return tree.edit({path: change.onto.files.get(path) for paths in settled for path in paths})


def _by_keys(change: Change, merged: Tree, path: str) -> bytes | None:
    base, ours, theirs = (tree.read(path) for tree in (change.base, change.onto, change.head))
    if path.endswith(".json"):
        return merge_objects(base, ours, theirs)
    return merge_pyproject(base, ours, theirs, merged.read(path))


def _straightened(
    change: Change, merged: Tree, namespaces: Sequence[PathOwner], conflicted: Collection[str]
) -> Edits:
    """Source files that git merged without complaint, but with a line in the wrong declaration."""
    edits: Edits = {}
    trees = (change.base, change.onto, change.head, merged)
    for path in _sources_of_both(change, merged, namespaces):
        if path not in conflicted:
            *versions, by_git = change.git.read_blobs([tree.files[path].id for tree in trees])
            content = merge_insertions(change.git, *versions) or by_git
            ours, gits = content.splitlines(), by_git.splitlines()
            if ours != gits and sorted(ours) == sorted(gits):
                edits[path] = merged.store(content, merged.files[path].mode)
    return edits


def _sources_of_both(
    change: Change, merged: Tree, namespaces: Sequence[PathOwner], endings: tuple[str, ...] = ("",)
) -> list[str]:
    """Those in which the merge has joined two different changes."""
    trees = (change.base, change.onto, change.head, merged)
    paths = {path for namespace in namespaces for path in namespace.sources.select(change.paths)}
    return [
        path
        for path in sorted(paths)
        if path.endswith(endings)
        and len({tree.files[path].id for tree in trees if tree.has_file(path)}) == len(trees)
    ]


def _clash(blobs: dict[str, Blob]) -> str:
    if blobs.keys() == {"2", "3"}:
        return "added by both, from line 1"
    return "changed by both" if len(blobs) == 3 else "removed or moved by one side"
