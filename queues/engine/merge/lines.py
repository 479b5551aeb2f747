"""git's merge of three texts by their lines, and where its conflicts lie."""

import re
import tempfile
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from queues.engine.merge.results import Hunk
from queues.engine.merge.sides import Sides
from registry.remotes.git import Git
from registry.text import decode_text

_CONFLICT = re.compile(rb"^<{7,} .*\n(?>(?![<>]{7,} ).*\n)*+>{7,} .*\n?", re.MULTILINE)
# Longer than any marker that a file about merging would quote.
_MARKER_SIZE = 41
_INNER_MARKER = re.compile(r"^(?:\|{41} base|={41}|>{41} branch)\r?\n", re.MULTILINE)
_NEW_RANGE = re.compile(rb"^@@ \S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


def merge_lines(git: Git, sides: Sides[bytes], *options: str) -> bytes:
    labels = ("-L", "target", "-L", "base", "-L", "branch")
    with _as_files([sides.target, sides.base, sides.branch]) as files:
        return git.run("merge-file", "--stdout", *labels, *options, *files, allow=range(128)).stdout


@dataclass(frozen=True)
class Stretches:
    """git's merge of a text: the clean stretches, and between each two of them a conflict."""

    clean: list[str]
    conflicts: list[Sides[str]]

    @classmethod
    def of(cls, git: Git, sides: Sides[str]) -> "Stretches":
        contents = Sides(*(text.encode(errors="surrogateescape") for text in sides))
        merged = merge_lines(git, contents, "--diff3", f"--marker-size={_MARKER_SIZE}")
        first, *rest = merged.decode(errors="surrogateescape").split(f"{'<' * _MARKER_SIZE} target")
        clean, conflicts = [first], []
        for text in rest:
            parts = _INNER_MARKER.split(text.partition("\n")[2], maxsplit=3)
            if len(parts) < 4:
                return cls(["", ""], [sides])
            target, base, branch, after = parts
            conflicts.append(Sides(base, target, branch))
            clean.append(after)
        return cls(clean, conflicts)

    def narrowed(self, shorten: Callable[[str], str] = str) -> Sides[str]:
        """Three versions that differ only in the conflicts."""
        first, *rest = map(shorten, self.clean)
        pairs = list(zip(self.conflicts, rest, strict=True))
        return Sides(*(first + "".join(c[side] + text for c, text in pairs) for side in range(3)))

    def hunks(self, git: Git, branch: str) -> list[Hunk]:
        # With its own side of each conflict, the merge differs from the branch by clean changes.
        texts = (text.encode(errors="surrogateescape") for text in (self.narrowed().branch, branch))
        shifts = deque(_shifts(git, *texts))
        hunks, line, shift = [], 1, 0
        for before, conflict in zip(self.clean, self.conflicts, strict=False):
            line += before.count("\n")
            while shifts and shifts[0][0] < line:
                shift += shifts.popleft()[1]
            hunks.append(
                Hunk(line + shift, *(re.sub("[\ud800-\udfff]", "\ufffd", t) for t in conflict))
            )
            line += conflict.branch.count("\n")
        return hunks


def lines_beyond(git: Git, by_git: bytes, result: bytes) -> list[str]:
    """The ranges of `result` that differ from what git merged by itself."""
    ranges = []
    for start, count in _NEW_RANGE.findall(_diff(git, _CONFLICT.sub(b"<\0>\n", by_git), result)):
        first, size = max(int(start), 1), int(count or 1)
        ranges.append(f"{first}-{first + size - 1}" if size > 1 else str(first))
    return ranges


def kept_once(sides: Sides[bytes], result: bytes) -> list[str]:
    """The lines that both sides added, and that the result holds less often than they did."""
    base, target, branch, kept = (
        Counter(line.strip().rstrip(",") for line in decode_text(text, "replace").text.splitlines())
        for text in (*sides, result)
    )
    return [
        line
        for line in (target - base) & (branch - base)
        if re.search(r"\w", line) and kept[line] < target[line] + branch[line] - base[line]
    ]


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
