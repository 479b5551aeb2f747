"""git's own merge of two trees, with no attributes, so that no branch can name a driver for it."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from queues.engine.change import Change
from queues.engine.merge.sides import Sides
from registry.remotes.git import Git
from registry.remotes.tree import Blob, Tree

_OF_CONTENTS = ("CONFLICT (contents)", "CONFLICT (binary)")
_NO_OWN_ATTRIBUTES = ("-c", f"core.attributesFile={os.devnull}")


@dataclass(frozen=True)
class GitMerge:
    tree: Tree
    # The versions of each file that git has left. A side may have none.
    stages: dict[str, Sides[Blob | None]]
    # What git says of each conflict that is not one of contents, such as two renames.
    structural: dict[str, str]
    is_clean: bool


def merge_trees(change: Change, head: Tree) -> GitMerge:
    git = change.git
    # Stand-ins whose only history is the merge bases: `--merge-base` needs git 2.40.
    sides = [
        git.commit(tree.name, parents=change.merge_bases, message=name)
        for name, tree in (("target", change.onto), ("branch", head))
    ]
    with _without_files(git) as (bare, env):
        arguments = (*_NO_OWN_ATTRIBUTES, "merge-tree", "--write-tree", "-z", *sides)
        done = bare.run(*arguments, env=env, allow=(0, 1))
    listed, _, messages = os.fsdecode(done.stdout).partition("\0\0")
    tree_id, *records = listed.rstrip("\0").split("\0")
    versions: dict[str, list[Blob | None]] = defaultdict(lambda: [None, None, None])
    for record in records:
        details, path = record.split("\t", 1)
        mode, blob_id, stage = details.split()
        versions[path][int(stage) - 1] = Blob(mode, blob_id)
    stages = {path: Sides(*blobs) for path, blobs in versions.items()}
    return GitMerge(Tree.with_id(git, tree_id), stages, _structural(messages), not done.returncode)


def changed_by_both(change: Change, head: Tree) -> dict[str, Sides[Blob]]:
    """The files of which there are three versions, each under the name that a side has given it."""
    base, sides = change.base, (change.onto, head)
    paths = set(base.changed_paths(change.onto)).intersection(change.paths)
    paths = set(filter(base.has_file, paths))
    moves = [_renames(base, side) if paths - side.files.keys() else {} for side in sides]
    found = {}
    for path in sorted(paths):
        names = [moved.get(path, path) for moved in moves]
        if all(side.has_file(name) for side, name in zip(sides, names, strict=True)):
            blobs = Sides(base.files[path], change.onto.files[names[0]], head.files[names[1]])
            if len({blob.id for blob in blobs}) == len(blobs):
                found[names[0] if names[0] != path else names[1]] = blobs
    return found


def merge_attributes(tree: Tree, paths: list[str]) -> dict[str, str]:
    """What that tree's .gitattributes say of `merge`: "unset", "unspecified" or a driver's name."""
    if not (paths and tree.paths_with(".gitattributes")):
        return {}
    with _without_files(tree.git) as (bare, env):
        bare.run("read-tree", "--no-sparse-checkout", tree.revision, env=env)
        names = os.fsencode("".join(f"{path}\0" for path in paths))
        arguments = (*_NO_OWN_ATTRIBUTES, "check-attr", "--cached", "-z", "--stdin", "merge")
        fields = os.fsdecode(bare.run(*arguments, stdin=names, env=env).stdout).split("\0")
    return dict(zip(fields[::3], fields[2::3], strict=False))


@contextmanager
def _without_files(git: Git) -> Iterator[tuple[Git, dict[str, str]]]:
    """The same repository, seen from an empty work tree with an empty index."""
    with tempfile.TemporaryDirectory(prefix="factoryops-merge-") as folder:
        env = {
            "GIT_DIR": git.text("rev-parse", "--absolute-git-dir"),
            "GIT_WORK_TREE": folder,
            "GIT_INDEX_FILE": f"{folder}/index",
        }
        yield replace(git, directory=Path(folder)), env


def _structural(messages: str) -> dict[str, str]:
    """Each message is a count, that many paths, a type and a sentence."""
    fields, found = iter(messages.split("\0")), dict[str, str]()
    for count in fields:
        if count.isdigit():
            *paths, kind, sentence = islice(fields, int(count) + 2)
            if kind.startswith("CONFLICT") and kind not in _OF_CONTENTS:
                found |= dict.fromkeys(paths, sentence.strip())
    return found


def _renames(old: Tree, new: Tree) -> dict[str, str]:
    options = ("-r", "-z", "--name-status", "--find-renames", "--diff-filter=R")
    fields = old.git.paths("diff-tree", *options, old.revision, new.revision)
    return dict(zip(fields[1::3], fields[2::3], strict=True))
