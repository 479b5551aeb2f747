"""Git LFS: the pointers in a tree, and the folder in which git-lfs keeps what they stand for."""

import os
import re
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from registry.remotes.git import Git
from registry.remotes.tree import Tree

CONFIG_FILE = ".lfsconfig"
# An operator's own filters would leave objects out.
FETCH = ("fetch", "--include=", "--exclude=")
_LARGEST_POINTER_BYTES = 1024
_POINTER = re.compile(
    rb"version https://(?:git-lfs|hawser)\.github\.com/spec/v1\s+"
    rb"oid sha256:([0-9a-f]{64})\s+size ([0-9]{1,18})\s*"
)
# As an HTTP server, a folder and an SSH server say it of one object.
_NO_SUCH_OBJECT = re.compile(r"\[[0-9a-f]{64}\].*\[4(04|10|22)\]|missing object|got status 404")
_KEPT_SECONDS = 7 * 86_400


class Pointer(NamedTuple):
    oid: str
    size: int

    def file_in(self, store: Path) -> Path:
        return store / "objects" / self.oid[:2] / self.oid[2:4] / self.oid


def pointers_in(tree: Tree, only: Collection[str] | None = None) -> dict[str, Pointer]:
    """By path. As for git, a file counts only if its attributes name the filter."""
    lists = [path for path in tree.paths_with(".gitattributes") if tree.has_file(path)]
    if not any(b"filter=lfs" in content for content in tree.read_many(lists).values()):
        return {}
    regular = filter(tree.has_file, tree.files if only is None else only)
    with tree.index() as env:
        asked = os.fsencode("".join(f"{path}\0" for path in regular))
        done = tree.git.run(
            "check-attr", "--cached", "--stdin", "-z", "filter", stdin=asked, env=env
        )
    fields = os.fsdecode(done.stdout).split("\0")
    marked = [
        path for path, value in zip(fields[::3], fields[2::3], strict=False) if value == "lfs"
    ]
    contents = tree.read_many(tree.smaller_than(_LARGEST_POINTER_BYTES, marked))
    return {
        path: Pointer(found[1].decode(), int(found[2]))
        for path, content in contents.items()
        if (found := _POINTER.fullmatch(content))
    }


def server_named_by(tree: Tree) -> str:
    """The URL in its .lfsconfig. With "", git-lfs works it out from the remote's."""
    settings = tree.read_settings(CONFIG_FILE)
    return settings.get("lfs.url") or settings.get("remote.origin.lfsurl", "")


def commit_of(git: Git, blob_ids: Iterable[str]) -> str:
    """A commit with only those pointers, so that git-lfs fetches no more and reads no settings."""
    listing = "".join(f"100644 blob {one}\t{one}\n" for one in sorted(set(blob_ids)))
    return git.commit(git.text("mktree", stdin=listing.encode()), parents=[], message="Fetch")


def only_lacks_objects(error: Exception) -> bool:
    """Whether the server answered a fetch that failed."""
    return bool(_NO_SUCH_OBJECT.search(str(error)))


def prune(store: Path) -> None:
    for file in store.glob("objects/*/*/*"):
        with suppress(FileNotFoundError):
            if time.time() - file.stat().st_mtime > _KEPT_SECONDS:
                file.unlink()
