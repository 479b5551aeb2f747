"""The submodules that a tree declares, and where they are fetched from."""

import re
from typing import NamedTuple

from registry.remotes.tree import Tree

FILE = ".gitmodules"
_MODE = "160000"


class Submodule(NamedTuple):
    name: str
    path: str
    url: str
    # "" where the tree declares it, but has no commit at its path.
    commit: str


def declared_in(tree: Tree) -> list[Submodule]:
    """Without those that `git clone --recurse-submodules` would leave out too."""
    settings, found = tree.read_settings(FILE), []
    for key, path in settings.items():
        if not (named := re.fullmatch(r"submodule\.(.+)\.path", key)):
            continue
        url, update = (settings.get(f"submodule.{named[1]}.{one}") for one in ("url", "update"))
        if url and update != "none":
            blob = tree.files.get(path := path.rstrip("/"))
            commit = blob.id if blob and blob.mode == _MODE else ""
            found.append(Submodule(named[1], path, url, commit))
    return found


def paths_in(tree: Tree) -> list[str]:
    files = tree.files if FILE in tree.files else {}
    return [path for path, blob in files.items() if blob.mode == _MODE]


def absolute_url(url: str, parents: str) -> str:
    """One that begins with ./ or ../ is relative to the URL of the repository around it."""
    if not url.startswith(("./", "../")):
        return url
    base = parents.rstrip("/") + "/"
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":
            # In user@host:path, the path ends at the colon.
            base = re.sub(r"[^/:]*/$", "", base)
    return base + url
