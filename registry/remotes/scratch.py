"""A throwaway repository that borrows another's objects, for trying merges by the thousand.

Nothing is written to the other repository, and none of its config, hooks or drivers apply. Starting
git costs more than most of its work here, so reads share one process and edits stay in memory.
"""

import contextlib
import hashlib
import os
import secrets
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO

from cachetools import LRUCache

from registry.remotes.git import Git, GitError
from registry.remotes.tree import Blob, Edits, Tree

_REMEMBERED_DIFFS = 4096
# `diff-tree --stdin` repeats a line that names no object, which marks the end of its answer.
_END = f"end-{secrets.token_hex(8)}\n".encode()
_FLUSHING = {"GIT_FLUSH": "1"}


@dataclass(frozen=True)
class Scratch(Git):
    isolated: bool = True
    object_format: str = "sha1"
    # By their arguments.
    _running: dict[tuple[str, ...], subprocess.Popen[bytes]] = field(
        default_factory=dict, compare=False, repr=False
    )
    _diffs: LRUCache[tuple[str, ...], list[str]] = field(
        default_factory=lambda: LRUCache(_REMEMBERED_DIFFS), compare=False, repr=False
    )

    def diff_trees(self, old: str, new: str, *options: str) -> list[str]:
        # There are no refs here, so the same names always mean the same trees.
        if (key := (old, new, *options)) not in self._diffs:
            trees = " ".join(self._ask("info", f"{name}^{{tree}}")[0] for name in (old, new))
            command = ("diff-tree", "--stdin", "-r", "-z", *options)
            answer = self._send(command, f"{trees}\n".encode() + _END)
            lines = [answer.readline()]
            while lines[-1] and not lines[-1].endswith(_END):
                lines.append(answer.readline())
            if not lines[-1]:
                said = self._running.pop(command).communicate()[1].decode(errors="replace")
                raise GitError(f"git diff-tree failed: {said.strip()}")
            # The first line repeats the question.
            self._diffs[key] = os.fsdecode(b"".join(lines[1:])).split("\0")[:-1]
        return list(self._diffs[key])

    def sizes(self, ids: Iterable[str]) -> list[int]:
        return [self._ask("info", blob_id)[1] for blob_id in ids]

    def read_blobs(self, ids: Sequence[str]) -> list[bytes]:
        answers = (self._ask("contents", blob_id) for blob_id in ids)
        return [rest.read(size + 1)[:-1] for _id, size, rest in answers]

    def write_blob(self, content: bytes) -> str:
        stored = b"blob %d\0%b" % (len(content), content)
        blob_id = hashlib.new(self.object_format, stored, usedforsecurity=False).hexdigest()
        file = self.directory / "objects" / blob_id[:2] / blob_id[2:]
        if not file.exists():
            file.parent.mkdir(exist_ok=True)
            file.write_bytes(zlib.compress(stored, 0))
        return blob_id

    def close(self) -> None:
        for process in self._running.values():
            with contextlib.suppress(BrokenPipeError):
                process.communicate()

    def _ask(self, what: str, name: str) -> tuple[str, int, IO[bytes]]:
        """The object's id and size, and the stream in which its "contents" follow."""
        answer = self._send(("cat-file", "--batch-command"), f"{what} {name}\n".encode())
        words = answer.readline().decode().split()
        if len(words) != 3:
            raise GitError(f"object {name} is missing")
        return words[0], int(words[2]), answer

    def _send(self, arguments: tuple[str, ...], request: bytes) -> IO[bytes]:
        if arguments not in self._running:
            self._running[arguments] = self._start(["git", *arguments], subprocess.PIPE, _FLUSHING)
        process = self._running[arguments]
        assert process.stdin
        assert process.stdout
        process.stdin.write(request)
        process.stdin.flush()
        return process.stdout


@contextmanager
def scratch_beside(git: Git) -> Iterator[Scratch]:
    asked = ("--show-object-format", "--git-path", "objects", "--git-path", "shallow")
    object_format, objects, shallow = git.text("rev-parse", "--path-format=absolute", *asked).split(
        "\n"
    )
    with tempfile.TemporaryDirectory(prefix="factoryops-scratch-") as folder:
        scratch = Scratch(Path(folder), object_format=object_format)
        scratch.run("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}")
        scratch.run("config", "core.looseCompression", "0")
        Path(folder, "objects/info/alternates").write_bytes(os.fsencode(objects) + b"\n")
        if os.path.exists(shallow):
            shutil.copy(shallow, folder)
        with contextlib.closing(scratch):
            yield scratch


class Sketch(Tree):
    """A tree whose edits are given to git only if something asks for its revision."""

    def __init__(self, origin: Tree, edits: Edits | None = None) -> None:
        self.git, self._origin, self._edits = origin.git, origin, edits or {}

    @cached_property
    def revision(self) -> str:  # type: ignore[override]
        return self._origin.edit(self._edits).revision

    @cached_property
    def files(self) -> dict[str, Blob]:
        if not self._edits:
            return self._origin.files
        edited = {**self._origin.files, **self._edits}
        return {path: blob for path in sorted(edited) if (blob := edited[path])}

    def edit(self, edits: Mapping[str, Blob | None]) -> "Sketch":
        new = {path: blob for path, blob in edits.items() if self.files.get(path) != blob}
        return Sketch(self._origin, self._edits | new) if new else self

    def changed_paths(self, other: Tree) -> list[str]:
        theirs = other if isinstance(other, Sketch) else Sketch(other)
        apart = self._origin.changed_paths(theirs._origin)
        if not (edited := {*self._edits, *theirs._edits}):
            return apart
        return sorted(p for p in edited.union(apart) if self.files.get(p) != other.files.get(p))
