"""git's merge of three texts by their lines, and where its conflicts lie."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from queues.engine.merge.results import Hunk
from registry.remotes.git import Git
from registry.text import decode_text

_Version = TypeVar("_Version")
_CONFLICT = re.compile(rb"^<{7,} [^\n]*\n.*?^>{7,} [^\n]*\n?", re.MULTILINE | re.DOTALL)
# Longer than any marker that a file about merging would quote.
_MARKER_SIZE = 41
_HUNK = re.compile(
    rb"^<{41} target\r?\n(.*?)^\|{41} base\r?\n(.*?)^={41}\r?\n(.*?)^>{41} branch\r?\n",
    re.MULTILINE | re.DOTALL,
)
_NEW_RANGE = re.compile(rb"^@@ \S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


class Sides(NamedTuple, Generic[_Version]):
    base: _Version
    target: _Version
    branch: _Version


def merge_lines(git: Git, sides: Sides[bytes], *options: str) -> bytes:
    labels = ("-L", "target", "-L", "base", "-L", "branch")
    with _as_files([sides.target, sides.base, sides.branch]) as files:
        return git.run("merge-file", "--stdout", *labels, *options, *files, allow=range(128)).stdout


def hunks_of(git: Git, sides: Sides[bytes]) -> list[Hunk]:
    merged = merge_lines(git, sides, "--diff3", f"--marker-size={_MARKER_SIZE}")
    found = list(_HUNK.finditer(merged))
    # With its own side of each conflict, the merge differs from the branch only by clean changes.
    as_branch = _HUNK.sub(lambda hunk: hunk[3], merged)
    shifts = list(_shifts(git, as_branch, sides.branch))
    hunks, line, position = [], 1, 0
    for hunk in found:
        line += merged.count(b"\n", position, hunk.start())
        target, base, branch = (decode_text(part, "replace").text for part in hunk.groups())
        shift = sum(by for after, by in shifts if after < line)
        hunks.append(Hunk(line + shift, base, target, branch))
        line, position = line + hunk[3].count(b"\n"), hunk.end()
    return hunks


def lines_beyond(git: Git, by_git: bytes, result: bytes) -> list[str]:
    """The ranges of `result` that differ from what git merged by itself."""
    ranges = []
    for start, count in _NEW_RANGE.findall(_diff(git, _CONFLICT.sub(b"<\0>\n", by_git), result)):
        first, size = max(int(start), 1), int(count or 1)
        ranges.append(f"{first}-{first + size - 1}" if size > 1 else str(first))
    return ranges


def _shifts(git: Git, old: bytes, new: bytes) -> Iterator[tuple[int, int]]:
    """For each difference, the last old line that it concerns and how far it moves the rest."""
    header = rb"(?m)^@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@"
    for start, removed, added in re.findall(header, _diff(git, old, new)):
        yield int(start) + max(int(removed or 1) - 1, 0), int(added or 1) - int(removed or 1)


def _diff(git: Git, old: bytes, new: bytes) -> bytes:
    options = ("--no-index", "--no-ext-diff", "--no-textconv", "--no-color", "--text", "-U0")
    with _as_files([old, new]) as files:
        return git.run("diff", *options, "--inter-hunk-context=0", *files, allow=(0, 1)).stdout


@contextmanager
def _as_files(contents: Sequence[bytes]) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory(prefix="factoryops-merge-") as folder:
        files = [Path(folder, str(number)) for number in range(len(contents))]
        for file, content in zip(files, contents, strict=True):
            file.write_bytes(content)
        yield list(map(str, files))
