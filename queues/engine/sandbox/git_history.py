"""Give a workspace a .git of its own, for commands that ask what has changed.

It is put together from the outside, with git run only in the mirror. It is a shallow clone of what
is being tested and of the target beneath it: no remote, no other branch and no credential.
"""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from queues.engine.sandbox.confinement import TOOLS
from queues.engine.sandbox.workspace import Workspace, remove_folder
from registry.remotes.git import Git
from registry.remotes.mirror import is_branch_name
from registry.remotes.tree import Tree

# Commits of the target: always so many, and up to so many in order to reach a tag.
LEAST_DEPTH, MOST_DEPTH = 50, 5000
# A series of tags that has had none for so many commits is taken to have ended.
SERIES_DEPTH = 500
# What an install leaves is no change, whether or not the project ignores it.
_INSTALLED = (f"/{TOOLS}", "node_modules", ".venv")
# Named outright, since a git hook's variables would point at the author's own repository.
_OWN_GIT = ("env", "GIT_DIR=.git", "GIT_WORK_TREE=.", "GIT_INDEX_FILE=.git/index", "git")

# Each commit's parents, newest commit first.
History = dict[str, list[str]]


@dataclass(frozen=True)
class _Tag:
    ref: str
    id: str
    commit: str

    @property
    def is_annotated(self) -> bool:
        return self.id != self.commit

    @property
    def series(self) -> str:
        """What `git describe --match` picks out, such as web-v for web-v1.2."""
        return re.split("[0-9]", self.ref)[0]


def add_git_history(
    workspace: Workspace, head: Tree, base: Tree, branch: str, *, submitted: Tree | None = None
) -> None:
    """HEAD is `head`, detached. `branch` and `origin/<branch>` are `base`. Both are commits.

    `submitted` is a further commit to know, back to where it left the base.
    """
    git, made = head.git, workspace.root / "history"
    object_format, is_shallow, head_id, base_id = git.text(
        "rev-parse", "--show-object-format", "--is-shallow-repository", head.revision, base.revision
    ).split()
    tags = _tags(git)
    limit = 1 if _is_partial_clone(git) else MOST_DEPTH if tags else LEAST_DEPTH
    past = _parents(git, f"--max-count={limit}", base_id)
    parents = dict(islice(past.items(), max(LEAST_DEPTH, _depth_for(tags, past))))
    parents |= _parents(git, head_id, f"^{base_id}")
    if submitted:
        parents |= _parents(git, f"{base_id}...{submitted.revision}")
    # History is cut beneath a merge and never at one, which would hide both of its sides.
    cut = {parent for each in parents.values() for parent in each} - parents.keys()
    if is_shallow == "true":
        cut |= {commit for commit, each in parents.items() if not each}
    commits = parents.keys() | cut

    refs = {tag.ref: tag.id for tag in tags if tag.commit in commits}
    if is_branch_name(branch):
        refs |= {f"refs/heads/{branch}": base_id, f"refs/remotes/origin/{branch}": base_id}

    Git(workspace.root, isolated=True).run(
        "init", "--quiet", "--template=", f"--object-format={object_format}", str(made)
    )
    made /= ".git"
    listing = git.run(
        "rev-list", "--objects", "--no-walk", "--stdin", stdin=_lines([*commits, *refs.values()])
    )
    # Objects are copied as they are stored: no new deltas are looked for.
    options = ("--quiet", "--window=0", "--compression=1", "--delta-base-offset")
    git.run("pack-objects", *options, str(made / "objects/pack/pack"), stdin=listing.stdout)
    git.run(
        *("-c", "core.splitIndex=false", "read-tree", "--no-sparse-checkout", head_id),
        env={"GIT_INDEX_FILE": str(made / "index")},
    )
    if workspace.large_files:
        # Or git would take them for changed, since it has their pointers.
        git.run(
            *("-c", "core.splitIndex=false", "update-index", "-z", "--assume-unchanged", "--stdin"),
            stdin=os.fsencode("".join(f"{p}\0" for p in workspace.large_files if p in head.files)),
            # It wants a work tree, and gets none in which a branch's code has run.
            env={"GIT_INDEX_FILE": str(made / "index"), "GIT_WORK_TREE": str(made.parent)},
        )
    (made / "HEAD").write_bytes(_lines([head_id]))
    (made / "packed-refs").write_bytes(_lines(f"{id_} {ref}" for ref, id_ in refs.items()))
    (made / "info").mkdir(exist_ok=True)
    (made / "info/exclude").write_bytes(_lines(_INSTALLED))
    if cut:
        (made / "shallow").write_bytes(_lines(cut))

    # `setup` has run, and may have left anything under that name.
    destination = workspace.tree / ".git"
    if destination.is_symlink() or destination.is_file():
        destination.unlink()
    remove_folder(destination)
    os.rename(made, destination)
    made.parent.rmdir()
    _note_file_times(workspace)


def _parents(git: Git, *selection: str) -> History:
    lines = git.text("rev-list", "--parents", *selection, "--").splitlines()
    return {commit: rest for commit, *rest in map(str.split, lines)}


def _is_partial_clone(git: Git) -> bool:
    """An author's checkout may be one, and would download the past one file at a time."""
    asked = ("config", "--get-regexp", r"^remote\..*\.promisor$")
    return not git.isolated and bool(git.run(*asked, allow=(0, 1)).stdout)


def _tags(git: Git) -> list[_Tag]:
    listing = os.fsdecode(git.run("show-ref", "--tags", "--dereference", allow=(0, 1)).stdout)
    ids = {ref: id_ for id_, _, ref in (line.partition(" ") for line in listing.split("\n")[:-1])}
    return [
        _Tag(ref, id_, ids.get(f"{ref}^{{}}", id_))
        for ref, id_ in ids.items()
        if not ref.endswith("^{}")
    ]


def _depth_for(tags: Sequence[_Tag], past: History) -> int:
    """Enough to reach the newest tags, of all and of each series, and to count commits since."""
    place = {commit: index for index, commit in enumerate(past)}
    newest: dict[tuple[str, bool], int] = {}
    for tag in (tag for tag in tags if tag.commit in place):
        depth = place[tag.commit]
        for series in ("", tag.series) if depth < SERIES_DEPTH else ("",):
            key = (series, tag.is_annotated)
            newest[key] = min(depth, newest.get(key, depth))
    if not newest:
        return 0
    furthest = list(past)[max(newest.values())]
    released, ahead = set[str](), [furthest]
    while ahead:
        if (commit := ahead.pop()) not in released:
            released.add(commit)
            ahead += past.get(commit, ())
    # A branch that was merged after the tag may have begun long before it.
    since = (one for commit in past.keys() - released for one in (commit, *past[commit]))
    return 1 + max(place.get(commit, 0) for commit in (furthest, *since))


def _note_file_times(workspace: Workspace) -> None:
    """Until the index has them, `git diff-index` takes every file for changed."""
    unlogged = replace(workspace, runner=replace(workspace.runner, log=lambda title, result: None))
    unlogged.run([*_OWN_GIT, "update-index", "-q", "--refresh"], title="git")


def _lines(items: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{item}\n" for item in items))
