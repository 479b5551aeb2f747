"""Move a candidate onto a target that has moved, where what came between does not concern it."""

from collections.abc import Collection, Sequence

from queues.engine.change import SQUASHED_TRAILER
from queues.engine.config import CONFIG_FILE
from queues.engine.pipeline.layout import Layout
from registry import globs
from registry.remotes.git import Person
from registry.remotes.identity import Identity
from registry.remotes.tree import Tree

TESTED_TRAILER = "FactoryOps-Tested"


def obstacle(layout: Layout, own: Collection[str], drift: Sequence[str]) -> str | None:
    """Why a candidate that changes `own` cannot be carried over a change of the paths `drift`."""
    if CONFIG_FILE in drift:
        return "The config has changed."
    touched = layout.touched(list(own))
    # Where the entry's copy wins, it does not matter what the target has.
    overwritten = [namespace for namespace in touched if not namespace.has_lane]
    drift = [
        path
        for path in drift
        if not any(namespace.is_touched_by([path]) for namespace in overwritten)
    ]
    files = set(own)
    # One side's file may be the other's folder.
    folders = {folder for path in own for folder in globs.ancestors(path)}
    for path in drift:
        if path in folders or not files.isdisjoint(globs.ancestors(path)):
            return f"Both change {path}."
    shared = layout.touched(drift)
    return next(
        (f"Both change {namespace.name}." for namespace in touched if namespace in shared), None
    )


def carried_commit(
    candidate: Tree, own: Collection[str], tip: Tree, by: Identity, tested: str = ""
) -> str:
    """The same arguments give the same commit, so any worker can make again what has passed."""
    git, form = candidate.git, "--format=%an%x00%ae%x00%cI%x00%P%x00%B"
    shown = git.run("show", "--no-patch", form, candidate.revision).stdout.decode(errors="replace")
    name, email, date, parents, message = shown.split("\0", 4)
    return by.commit(
        git,
        _with_files_of(candidate, own, tip).name,
        parents=[tip.revision, *parents.split()[1:]],
        message=f"{message.rstrip()}\n" + (f"{TESTED_TRAILER}: {tested}\n" if tested else ""),
        author=Person(name, email),
        date=date,
    )


def expected_target(top: Tree, own: Collection[str], heads: Sequence[str], tip: Tree) -> str:
    """A commit with what the target will hold once a stack has landed, and with all its history."""
    git = top.git
    if set(tip.changed_paths(top)) <= set(own) and git.is_ancestor(tip.revision, of=top.revision):
        return top.revision
    tree = _with_files_of(top, own, tip)
    # The trailers tell a branch that builds on one of these heads where its own work begins.
    lines = ["Expect a stack to land", "", *(f"{SQUASHED_TRAILER}: {head}" for head in heads), ""]
    return git.commit(tree.name, parents=[tip.revision, top.revision], message="\n".join(lines))


def _with_files_of(source: Tree, paths: Collection[str], tree: Tree) -> Tree:
    return tree.edit({path: source.files.get(path) for path in paths})
