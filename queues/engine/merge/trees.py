"""Merge a change onto its target in memory, leaving the namespaces' own files as the target's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from queues.engine.change import Change
from queues.engine.config import MergeConfig
from queues.engine.findings import Finding, listing
from queues.engine.hints import restack_hint
from queues.engine.merge.plain_git import GitMerge, changed_by_both, merge_attributes, merge_trees
from queues.engine.merge.results import ConflictedFile, MergedFile
from registry.globs import Patterns
from registry.remotes.tree import Tree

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
        notes = (note for file in self.merged.values() for note in file.notes)
        return [*self._conflict_findings(change), *notes]

    def _conflict_findings(self, change: Change) -> Iterator[Finding]:
        """One for each file. The first becomes the entry's reason, and so names them all."""
        files = [self.conflicts[path] for path in sorted(self.conflicts)]
        for file in files[:1]:
            where = "; ".join(each.description for each in files[:_MOST_NAMED])
            where += f" and {len(files) - _MOST_NAMED} more" * (len(files) > _MOST_NAMED)
            message = f"The branch conflicts with {change.target_name} in {where}."
            yield Finding("conflict", message, restack_hint(change), file.path)
        for file in files[1:]:
            yield Finding("conflict", f"It also conflicts in {file.description}.", "", file.path)


def merge(
    change: Change,
    namespaces: Sequence[PathOwner],
    config: MergeConfig,
    *,
    is_judged: bool,
    is_proved: bool = True,
    replayed: GitMerge | None = None,
    is_brief: bool = False,
) -> Merge:
    """`is_judged`: whether `verify`, `checks` or a person will look at the result.

    `is_proved`: whether the namespaces' proofs will.
    `replayed`: git's merge of the two commits as they are, if that is at hand.
    `is_brief`: only the verdict is wanted, so no lines are named and a conflict ends the reviews.
    """
    head = with_targets_copy(change.head, change, namespaces)
    # A rename may lead into or out of a namespace's files, and so depend on their being there.
    if replayed is None or (namespaces and replayed.structural):
        by_git = merge_trees(change, head)
    else:
        by_git = _without_settled(replayed, change, namespaces)
    tree = by_git.tree
    contested = {**changed_by_both(change, head), **by_git.stages}
    attributes, never = merge_attributes(change.onto, list(contested)), Patterns(config.never)
    merged, conflicts = dict[str, MergedFile](), dict[str, ConflictedFile]()
    for path in sorted(contested, key=lambda path: (is_brief and path not in by_git.stages, path)):
        blobs, is_conflict = contested[path], path in by_git.stages
        if not is_conflict and (not tree.has_file(path) or (is_brief and conflicts)):
            continue
        # Only here, since the parsers take a tenth of a second to import.
        from queues.engine.merge.files import Contested

        outcome = Contested(
            tree,
            path,
            blobs,
            is_conflict=is_conflict,
            is_moved=path in by_git.structural,
            attribute=attributes.get(path, ""),
            is_barred=path in never,
            level="insertions" if config.level == "syntax" and not is_judged else config.level,
            is_source=any(path in namespace.sources for namespace in namespaces),
            is_proved=is_proved,
            is_brief=is_brief,
        ).outcome()
        if isinstance(outcome, MergedFile):
            merged[path] = outcome
        elif outcome:
            conflicts[path] = outcome
    # Some conflicts, such as a folder split in two, belong to no one file.
    if not (by_git.is_clean or conflicts) and (by_git.structural or not by_git.stages):
        said = listing(dict.fromkeys(by_git.structural.values()), most=2)
        conflicts["."] = ConflictedFile(".", f"its folders: {said}")
    # git follows renames, which can carry a file into a namespace from outside it.
    for path in tree.changed_paths(with_targets_copy(tree, change, namespaces)):
        merged.pop(path, None)
        conflicts.setdefault(path, ConflictedFile(path, "moved by one side, changed by the other"))
    edits = {path: tree.store(file.result, tree.files[path].mode) for path, file in merged.items()}
    return Merge(tree.edit(edits), merged, conflicts)


def with_targets_copy(tree: Tree, change: Change, namespaces: Sequence[PathOwner]) -> Tree:
    settled = _settled_paths(tree, change, namespaces)
    return tree.edit({path: change.onto.files.get(path) for path in settled})


def _settled_paths(tree: Tree, change: Change, namespaces: Sequence[PathOwner]) -> set[str]:
    settled = [n.settled_paths(side) for n in namespaces for side in (tree, change.onto)]
    return set().union(*settled, *(namespace.contested_paths(change) for namespace in namespaces))


def _without_settled(whole: GitMerge, change: Change, namespaces: Sequence[PathOwner]) -> GitMerge:
    """What git would have made of a branch that held the target's copy of the settled files."""
    settled = _settled_paths(change.head, change, namespaces)
    tree = whole.tree.edit({path: change.onto.files.get(path) for path in settled})
    stages = {path: blobs for path, blobs in whole.stages.items() if path not in settled}
    is_clean = whole.is_clean or (bool(whole.stages) and not stages)
    return GitMerge(tree, stages, whole.structural, is_clean)
