"""Merge a change onto its target in memory, leaving the namespaces' own files as the target's."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from queues.engine.change import Change
from queues.engine.findings import Finding, Severity, listing
from queues.engine.hints import restack_hint
from queues.engine.merge.insertions import conflicting_lines, kept_once, merge_insertions
from queues.engine.merge.json_keys import KeysConflict, merge_objects
from queues.engine.merge.pyproject import merge_pyproject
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
    tree: Tree
    # Source files whose conflicts were all insertions.
    joined: Edits
    # What is left, each as a path and its description.
    conflicts: dict[str, str]

    def findings(self, change: Change) -> list[Finding]:
        return [*self._conflict_findings(change), *(self._note(change, p) for p in self.joined)]

    def _conflict_findings(self, change: Change) -> Iterator[Finding]:
        """One for each file. The first becomes the entry's reason, and so names them all."""
        paths = sorted(self.conflicts)
        for path in paths[:1]:
            where = listing((self.conflicts[each] for each in paths), most=_MOST_NAMED)
            message = f"The branch conflicts with {change.target_name} in {where}."
            yield Finding("conflict", message, restack_hint(change), path)
        for path in paths[1:]:
            yield Finding("conflict", f"It also conflicts in {self.conflicts[path]}.", "", path)

    def _note(self, change: Change, path: str) -> Finding:
        trees = (change.base, change.onto, change.head, self.tree)
        # A side lacks the file if the other has moved it.
        versions = [tree.read(path) if tree.has_file(path) else b"" for tree in trees]
        outcome = "both insertions are kept"
        if shared := kept_once(*versions):
            lines = listing((f"`{line[:80]}`" for line in shared), most=3)
            outcome = f"what both added is kept once ({lines}), and the rest is kept from each"
        message = f"Both sides inserted at the same place in {path}; {outcome}."
        return Finding("insertions_merged", message, "", path, Severity.INFO)


def merge(change: Change, namespaces: Sequence[PathOwner]) -> Merge:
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
            conflicts[path] = f"{path} (the key {key})"
    for path, blobs in stages.items():
        if len(blobs) < 3 or not all(blob.is_regular for blob in blobs.values()):
            conflicts[path] = f"{path} ({_clash(blobs)})"
            continue
        versions = git.read_blobs([blobs[stage].id for stage in "123"])
        is_source = any(path in namespace.sources for namespace in namespaces)
        if is_source and (content := merge_insertions(git, *versions)) is not None:
            joined[path] = merged.store(content, merged.files[path].mode)
        else:
            lines = conflicting_lines(git, *versions)
            conflicts[path] = f"{path} (lines {listing(lines)})" if lines else path
    # Some conflicts, such as a folder split in two, belong to no one file.
    if done.returncode and not records:
        said = [text.strip() for text in messages.split("\0") if text.endswith("\n")]
        conflicts["."] = f"its folders ({listing(said, most=2)})"
    # git follows renames, which can carry a file into a namespace from outside it.
    for path in merged.changed_paths(with_targets_copy(merged, change, namespaces)):
        conflicts.setdefault(path, f"{path} (moved by one side, changed by the other)")
    return Merge(merged.edit(joined), joined, conflicts)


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
