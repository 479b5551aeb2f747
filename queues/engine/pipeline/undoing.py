"""Make the tree that undoes a landing, as of that landing. Staging merges it with what came later.

A database may have run a migration the moment it landed, so migrations stay. So do the schema
sources that they were made from, or the next migration would drop what they added.
"""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from queues.engine.change import Change
from queues.engine.config import ConfigError
from queues.engine.findings import reject_errors
from queues.engine.kinds.base import Namespace
from queues.engine.pipeline.layout import Layout, detect
from queues.engine.workbench import Workbench
from registry.remotes.tree import Tree


@dataclass(frozen=True)
class Undoing:
    tree: Tree
    # Of the paths that the landing changed, those that stay as it left them.
    kept: list[str]


def undo(landed: Tree, layout: Layout, bench: Callable[[], Workbench]) -> Undoing:
    """`landed` is the commit that the target moved to, and `layout` the target's of today."""
    before = _parent(landed)
    changed = before.changed_paths(landed)
    kept = _kept(before, landed, changed, layout)
    undone = [path for path in changed if path not in kept]
    tree = landed.edit({path: before.files.get(path) for path in undone})
    landing = Change(landed, before, before, (before.revision,), "the target")
    for namespace in layout.touched(changed):
        tree = tree.edit(namespace.after_revert(landing, tree))
    # Where only some of a generated file's sources go back, neither of its versions is right.
    for namespace in (n for n in _made_from(kept, layout) if n.sources.select(undone)):
        against_landed = replace(landing, head=tree, onto=landed)
        settlement = namespace.settle(against_landed, tree, bench())
        reject_errors(settlement.findings)
        tree = tree.edit(settlement.edits)
    return Undoing(tree, sorted(kept - set(landed.changed_paths(tree))))


def keeps_all(landed: Tree) -> bool:
    """Whether a revert would leave every file of the landing, by the layout that it landed with."""
    before = _parent(landed)
    changed = before.changed_paths(landed)
    return _kept(before, landed, changed, Layout.read(landed)).issuperset(changed)


def _parent(landed: Tree) -> Tree:
    return Tree(landed.git, landed.git.text("rev-parse", f"{landed.revision}^"))


def _kept(before: Tree, landed: Tree, changed: Sequence[str], layout: Layout) -> set[str]:
    kept = {
        path
        for namespace in _namespaces(landed, layout)
        if _holds_migration(namespace, changed, (before, landed))
        for path in changed
        if namespace.is_touched_by([path])
    }
    kept |= _package_markers(kept, changed) - before.files.keys()
    generated = {path for one in _made_from(kept, layout) for path in one.settled_paths(landed)}
    return kept | generated.intersection(changed)


def _made_from(paths: set[str], layout: Layout) -> list[Namespace]:
    return [one for one in layout.namespaces if one.settles_last and one.sources.select(paths)]


def _namespaces(landed: Tree, layout: Layout) -> Iterator[Namespace]:
    """A migration is one whether or not the config named its folder, then or now."""
    yield from layout.namespaces
    yield from detect(landed)
    with suppress(ConfigError):
        yield from Layout.read(landed).namespaces


def _holds_migration(namespace: Namespace, paths: Sequence[str], trees: Sequence[Tree]) -> bool:
    """Numbers are final where order does not matter, as among documents, which can go."""
    if namespace.are_numbers_final or not namespace.is_touched_by(paths):
        return False
    return any(not namespace.bodies(tree).isdisjoint(paths) for tree in trees)


def _package_markers(kept: set[str], changed: Sequence[str]) -> set[str]:
    """Django finds no migration in a folder that has lost its __init__.py."""
    markers = (path for path in changed if posixpath.basename(path) == "__init__.py")
    return {
        marker
        for marker in markers
        if any(path.startswith(marker.removesuffix("__init__.py")) for path in kept)
    }
