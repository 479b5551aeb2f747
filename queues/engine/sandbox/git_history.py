"""Give a workspace a .git of its own, for commands that look at the change's commits.

It is put together from the outside, with git run only in the mirror, and holds the commits from
the merge base on and nothing else: no remote, no other branch and no credential.
"""

import os

from queues.engine.change import Change
from queues.engine.sandbox.workspace import Workspace, remove_folder
from registry.remotes.tree import Tree


def add_git_history(workspace: Workspace, change: Change, candidate: Tree) -> None:
    git, made = change.git, workspace.root / "history"
    tips = {tree.revision for tree in (candidate, change.head, change.onto, change.base)}
    lines = git.text(
        "rev-list", "--parents", *tips, "--not", f"{change.base.revision}^@"
    ).splitlines()
    parents = {commit: rest for commit, *rest in map(str.split, lines)}
    shallow = [commit for commit, rest in parents.items() if not set(rest) <= parents.keys()]

    object_format = git.text("rev-parse", "--show-object-format")
    git.run(
        "init", "--quiet", "--bare", "--template=", f"--object-format={object_format}", str(made)
    )
    git.run("config", "--file", str(made / "config"), "core.bare", "false")
    listing = git.run("rev-list", "--objects", "--no-walk", "--stdin", stdin=_lines(list(parents)))
    git.run("pack-objects", "--quiet", str(made / "objects/pack/pack"), stdin=listing.stdout)
    git.run(
        "read-tree",
        "--no-sparse-checkout",
        candidate.revision,
        env={"GIT_INDEX_FILE": str(made / "index")},
    )
    (made / "HEAD").write_bytes(_lines([candidate.revision]))
    if shallow:
        (made / "shallow").write_bytes(_lines(shallow))

    # `setup` has run, and may have left anything under that name.
    destination = workspace.tree / ".git"
    if destination.is_symlink() or destination.is_file():
        destination.unlink()
    remove_folder(destination)
    os.rename(made, destination)


def _lines(items: list[str]) -> bytes:
    return "".join(f"{item}\n" for item in items).encode()
