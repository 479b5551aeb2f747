"""git's own merge of two trees, with no attributes, so that no branch can name a driver for it."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from pathlib import Path

from queues.engine.change import Change
from queues.engine.merge.sides import Sides
from queues.engine.parse_cache import parse_once
from registry.remotes.git import Git, GitError
from registry.remotes.scratch import Scratch
from registry.remotes.tree import Blob, Tree

_OF_CONTENTS = ("CONFLICT (contents)", "CONFLICT (binary)")
# So that a checkout merges as a worker does, whatever its user has configured.
_DEFAULTS = (
    *("-c", f"core.attributesFile={os.devnull}", "-c", "merge.default=text"),
    *("-c", "merge.renames=true", "-c", "merge.directoryRenames=conflict"),
)
# git keeps all that it has read until the run ends.
_MERGES_A_RUN = 200
_USAGE_STATUS = 129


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
    if change.merge_bases == (change.onto.revision,):
        return GitMerge(Tree.with_id(git, head.id), {}, {}, is_clean=True)
    sides = [change.onto.revision, head.revision]
    if tuple(sides) != change.as_git_sees_it:
        # Stand-ins whose only history is the merge bases: `--merge-base` needs git 2.40.
        sides = [
            git.commit(tree.name, parents=change.merge_bases, message=name)
            for name, tree in (("target", change.onto), ("branch", head))
        ]
    with _without_files(git) as (bare, env):
        arguments = (*_DEFAULTS, "merge-tree", "--write-tree", "-z", *sides)
        done = bare.run(*arguments, env=env, allow=(0, 1))
    return _read(git, iter(os.fsdecode(done.stdout).split("\0")), is_clean=not done.returncode)


def merge_many(git: Scratch, pairs: Sequence[tuple[str, str]]) -> Iterator[GitMerge | None]:
    """The merge of each target and branch. None where git gives up, as for a missing object."""
    at, arguments = 0, (*_DEFAULTS, "merge-tree", "--stdin", "--allow-unrelated-histories")
    while batch := pairs[at : at + _MERGES_A_RUN]:
        lines = "".join(f"{target} {branch}\n" for target, branch in batch).encode()
        done = git.run(*arguments, stdin=lines, allow=(0, 128, _USAGE_STATUS))
        if done.returncode == _USAGE_STATUS:
            raise GitError("This command needs git 2.39 or later.")
        fields = iter(os.fsdecode(done.stdout).split("\0"))
        merges: list[GitMerge | None] = [
            _read(git, fields, is_clean=status == "1") for status in fields if status
        ]
        if len(merges) < len(batch):
            merges.append(None)
        yield from merges
        at += len(merges)


def changed_by_both(change: Change, head: Tree) -> dict[str, Sides[Blob]]:
    """The files of which there are three versions, each under the name that a side has given it."""
    base, sides = change.base, (change.onto, head)
    paths = set(base.changed_paths(change.onto)).intersection(change.paths)
    paths = set(filter(base.has_file, paths))
    moves = [_renames(base, side) if paths and paths - side.files.keys() else {} for side in sides]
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
    files = {path: tree.files[path] for path in tree.paths_with(".gitattributes")} if paths else {}
    if not any(parse_once(tree.git, files, _may_set_merge).values()):
        return {}
    with _without_files(tree.git) as (bare, env):
        bare.run("read-tree", "--no-sparse-checkout", tree.revision, env=env)
        names = os.fsencode("".join(f"{path}\0" for path in paths))
        arguments = (*_DEFAULTS, "check-attr", "--cached", "-z", "--stdin", "merge")
        fields = os.fsdecode(bare.run(*arguments, stdin=names, env=env).stdout).split("\0")
    return dict(zip(fields[::3], fields[2::3], strict=False))


def _may_set_merge(attributes: bytes) -> bool:
    return b"merge" in attributes or b"binary" in attributes


@contextmanager
def _without_files(git: Git) -> Iterator[tuple[Git, dict[str, str]]]:
    """The same repository, seen from an empty work tree with an empty index."""
    with tempfile.TemporaryDirectory(prefix="factoryops-merge-") as folder:
        env = {
            "GIT_DIR": os.fsdecode(git.recall("rev-parse", "--absolute-git-dir", about=[])).strip(),
            "GIT_WORK_TREE": folder,
            "GIT_INDEX_FILE": f"{folder}/index",
        }
        yield replace(git, directory=Path(folder)), env


def _read(git: Git, fields: Iterator[str], *, is_clean: bool) -> GitMerge:
    """A tree, then the versions that are left, then the messages. An empty field ends each list."""
    tree = Tree.with_id(git, next(fields))
    versions: dict[str, list[Blob | None]] = defaultdict(lambda: [None, None, None])
    for record in takewhile(bool, fields):
        details, path = record.split("\t", 1)
        mode, blob_id, stage = details.split()
        versions[path][int(stage) - 1] = Blob(mode, blob_id)
    stages = {path: Sides(*blobs) for path, blobs in versions.items()}
    return GitMerge(tree, stages, {} if is_clean else _structural(fields), is_clean)


def _structural(fields: Iterator[str]) -> dict[str, str]:
    """Each message is a count, that many paths, a type and a sentence."""
    found = dict[str, str]()
    for count in takewhile(str.isdigit, fields):
        *paths, kind, sentence = islice(fields, int(count) + 2)
        if kind.startswith("CONFLICT") and kind not in _OF_CONTENTS:
            found |= dict.fromkeys(paths, sentence.strip())
    return found


def _renames(old: Tree, new: Tree) -> dict[str, str]:
    options = ("--name-status", "--find-renames", "--diff-filter=R")
    fields = old.git.diff_trees(old.revision, new.revision, *options)
    return dict(zip(fields[1::3], fields[2::3], strict=True))
