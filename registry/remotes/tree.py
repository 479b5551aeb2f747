"""A git tree as a value: read it, compare it, derive another, or copy it out."""

import os
import posixpath
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from registry.remotes.git import Git, is_object_id
from registry.remotes.listing import Blob, changes, files_of

__all__ = ["Blob", "Edits", "Tree"]

# What to put at each path; None removes it.
Edits = dict[str, Blob | None]

_LINK_MODE = "120000"
# As in Linux. It ends a circle of links.
_MOST_LINKS = 40


class Tree:
    def __init__(self, git: Git, revision: str) -> None:
        self.git = git
        self.revision = revision
        # Settling makes the same edits to look at the result, and then to keep it.
        self._last_edit: tuple[Edits, Tree] | None = None

    @classmethod
    def with_id(cls, git: Git, tree_id: str) -> "Tree":
        tree = cls(git, tree_id)
        tree.id = tree_id
        return tree

    @property
    def name(self) -> str:
        """What git takes for the tree itself. Unlike `id`, it costs no run of git."""
        return f"{self.revision}^{{tree}}"

    @cached_property
    def id(self) -> str:
        return self.git.recall("rev-parse", self.name, about=[self.revision]).decode().strip()

    @cached_property
    def files(self) -> dict[str, Blob]:
        return files_of(self.git, self.revision)

    def paths_with(self, part: str) -> list[str]:
        """A quick first sieve for a search through all files."""
        return [path for path in self.files if part in path]

    @cached_property
    def folders(self) -> dict[str, list[str]]:
        """The paths directly in each folder that has any. The root is "."."""
        folders: dict[str, list[str]] = {}
        for path in self.files:
            folders.setdefault(path.rpartition("/")[0] or ".", []).append(path)
        return folders

    def has_file(self, path: str) -> bool:
        """True for a regular file: it follows no link or submodule."""
        return path in self.files and self.files[path].is_regular

    def is_link(self, path: str) -> bool:
        return path in self.files and self.files[path].mode == _LINK_MODE

    def route(self, path: str) -> list[str]:
        """The links that opening the path goes through, and last the path at which it ends."""
        if self.has_file(path):
            return [path]
        links: list[str] = []
        reached, ahead = ".", path.split("/")
        while ahead and len(links) < _MOST_LINKS:
            reached = posixpath.normpath(posixpath.join(reached, ahead.pop(0)))
            if self.is_link(reached):
                links.append(reached)
                target = os.fsdecode(self.read(reached))
                reached = "/" if target.startswith("/") else posixpath.dirname(reached)
                ahead = [*target.split("/"), *ahead]
        return [*links, posixpath.join(reached, *ahead)]

    def followed(self, path: str) -> Blob | None:
        """The regular file at that path, or the one in this tree that its links lead to."""
        end = self.route(path)[-1]
        return self.files[end] if self.has_file(end) else None

    def read_followed(self, paths: Iterable[str]) -> dict[str, bytes]:
        """Like `read_many`, but through links. A path that leads to no file is left out."""
        ids = {path: blob.id for path in paths if (blob := self.followed(path))}
        return dict(zip(ids, self.git.read_blobs(list(ids.values())), strict=True))

    def size(self, path: str) -> int:
        return self.git.sizes([self.files[path].id])[0]

    def smaller_than(self, limit: int, paths: Sequence[str]) -> list[str]:
        sizes = self.git.sizes(self.files[path].id for path in paths)
        return [path for path, size in zip(paths, sizes, strict=True) if size < limit]

    def read(self, path: str) -> bytes:
        return self.read_many([path])[path]

    def read_many(self, paths: Sequence[str]) -> dict[str, bytes]:
        contents = self.git.read_blobs([self.files[path].id for path in paths])
        return dict(zip(paths, contents, strict=True))

    def read_text(self, path: str) -> str:
        return self.read(path).decode("utf-8-sig", errors="replace")

    def read_settings(self, path: str) -> dict[str, str]:
        """Of a file in the format of git's config, if it is there. The last value of a key wins."""
        if not self.has_file(path):
            return {}
        blob = f"--blob={self.files[path].id}"
        pairs = (row.partition("\n") for row in self.git.paths("config", blob, "--list", "-z"))
        return {key: value for key, _, value in pairs}

    def changed_paths(self, other: "Tree") -> list[str]:
        """Every path that differs. A rename counts as both of its sides."""
        if other.revision == self.revision:
            return []
        return changes(self.git, self.revision, other.revision)[1::2]

    def store(self, content: bytes, mode: str = "100644") -> Blob:
        return Blob(mode, self.git.write_blob(content))

    def edit(self, edits: Mapping[str, Blob | None]) -> "Tree":
        edits = {path: blob for path, blob in edits.items() if self.files.get(path) != blob}
        if not edits:
            return self
        if (last := self._last_edit) and last[0] == edits:
            return last[1]
        removal = Blob("0", "0" * len(self.revision if is_object_id(self.revision) else self.id))
        records = "".join(
            f"{' '.join(blob or removal)}\t{path}\0"
            for path, blob in sorted(edits.items(), key=lambda edit: edit[1] is not None)
        )
        with self.index() as env:
            self.git.run("update-index", "-z", "--index-info", stdin=os.fsencode(records), env=env)
            edited = Tree.with_id(self.git, self.git.text("write-tree", env=env))
        self._last_edit = edits, edited
        return edited

    def export(
        self, destination: Path, only: Iterable[str] | None = None, *, as_pointers: bool = False
    ) -> None:
        """Write the files into an empty folder, with no .git beside them.

        `as_pointers` keeps a checkout's own Git LFS filter from fetching anything.
        """
        selection = ["--all"] if only is None else ["-z", "--stdin"]
        names = os.fsencode("".join(f"{path}\0" for path in only or ()))
        with self.index() as env:
            # An absolute prefix needs a work tree, even though nothing is written there.
            work_tree = {"GIT_WORK_TREE": str(destination)} if self.git.isolated else {}
            self.git.run(
                *("checkout-index", f"--prefix={destination}/", *selection),
                stdin=names,
                env=env | work_tree | ({"GIT_LFS_SKIP_SMUDGE": "1"} if as_pointers else {}),
            )

    @contextmanager
    def index(self) -> Iterator[dict[str, str]]:
        """The variables with which git has this tree as its index."""
        with tempfile.TemporaryDirectory(prefix="factoryops-index-") as folder:
            env = {"GIT_INDEX_FILE": f"{folder}/index"}
            self.git.run("read-tree", "--no-sparse-checkout", self.revision, env=env)
            yield env
