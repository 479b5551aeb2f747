"""Merge a source file whose conflicts are nothing but insertions at the same place.

It reads diff3 hunks. `--union` and `--zdiff3` would not do: they hoist lines that both sides share,
such as closing brackets, out of the conflict and leave the first insertion unclosed.
"""

import re
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from queues.engine.merge.imports import join_imports
from registry.remotes.git import Git

_MARKER_SIZE = 41
_OPEN, _BASE, _THEIRS, _CLOSE = (sign * _MARKER_SIZE for sign in "<|=>")
_DECLARATION = re.compile(
    r"(?:export\s+)?(?:default\s+|async\s+)*"
    r"(?:const|let|var|function|class|type|interface|enum|def|model|message|service)\s+([\w$]+)"
)
_INNER_LINE = re.compile(r"[ \t]+\S|[)}\]]")
# Lines that belong to the item beneath them.
_DECORATOR = re.compile(r"\s*(@\w|#\[)")
_PREFIX = re.compile(rf"{_DECORATOR.pattern}|\s*(#|//|/?\*[*/]|--)")
# Of Markdown or TOML: what follows belongs to it without being indented.
_HEADING = re.compile(r"#{2,6} |\[.*\]$")
_END_OF_MARK = "\x1f"


@dataclass(frozen=True)
class Hunk:
    ours: list[str]
    base: list[str]
    theirs: list[str]


def merge_insertions(git: Git, base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """The merged file, or None if some conflict is more than an insertion."""
    if b"\0" in base + ours + theirs:
        return None
    versions = [_ended(text.decode(errors="surrogateescape")) for text in (base, ours, theirs)]
    joined = join_imports(*versions)
    # Without the names too, since they make a renamed declaration differ on every line.
    for texts in ([_marked(text, by_name) for text in joined] for by_name in (True, False)):
        parts = [[p] if isinstance(p, str) else _resolve(p) for p in _diff3(git, *texts)]
        if None not in parts:
            lines = (line.partition(_END_OF_MARK)[2] for part in parts for line in part or ())
            return "".join(lines).encode(errors="surrogateescape")
    return None


def kept_once(base: bytes, ours: bytes, theirs: bytes, merged: bytes) -> list[str]:
    """The lines that both sides added, and that the merge holds less often than they did."""
    old, our, their, kept = (
        Counter(line.strip().rstrip(",") for line in text.decode(errors="replace").splitlines())
        for text in (base, ours, theirs, merged)
    )
    added_by_both = (our - old) & (their - old)
    return [
        line
        for line in added_by_both
        if re.search(r"\w", line) and kept[line] < our[line] + their[line] - old[line]
    ]


def conflicting_lines(git: Git, base: bytes, ours: bytes, theirs: bytes) -> list[str]:
    """Where the conflicts are, as line ranges of the branch's version."""
    if b"\0" in base + ours + theirs:
        return []
    texts = [text.decode(errors="surrogateescape") for text in (base, ours, theirs)]
    their_lines = _split(_ended(texts[2]))
    ranges, position = [], 0
    for part in _diff3(git, *map(_ended, texts)):
        # Lines that only the target added are not in the branch's version, so search for each.
        wanted = [part] if isinstance(part, str) else part.theirs
        if isinstance(part, Hunk):
            start = _find(wanted, their_lines, position)
            first = (position if start is None else start) + 1
            last = first + len(wanted) - 1
            ranges.append(f"{first}-{last}" if last > first else str(first))
            position = last
        elif their_lines[position : position + 1] == wanted:
            position += 1
    return ranges


def _marked(text: str, by_name: bool) -> str:
    """Put before each inner line the name of the declaration that holds it.

    Tables end alike. Unmarked, a diff may pair one's last lines with another's, and a new
    column then merges into the wrong table.
    """
    lines, owner = [], ""
    for line in _split(text):
        if declared := _DECLARATION.match(line):
            owner = declared[1]
        own = owner if by_name and _INNER_LINE.match(line) else ""
        lines.append(f"{own}{_END_OF_MARK}{line}")
    return "".join(lines)


def _resolve(hunk: Hunk) -> list[str] | None:
    ours, theirs, shared = hunk.ours, hunk.theirs, len(hunk.base)
    if shared:
        # Appending to a list that has no trailing comma also puts a comma on its last line.
        continued = _with_comma(hunk.base)
        if not ours[:shared] == theirs[:shared] == continued:
            return None
        return _with_comma(ours) + theirs[shared:] if theirs[shared:] else ours
    shorter, longer = sorted((ours, theirs), key=len)
    if (start := _find(shorter, longer, 0)) is None or not any(map(_text, shorter)):
        return ours + theirs
    # One side holds all of the other. That is a cherry-pick only if the lines stand there alone.
    return longer if _stands_alone(longer, start, start + len(shorter)) else None


def _stands_alone(lines: list[str], start: int, end: int) -> bool:
    """Whether that run is whole items, and no part of an item that begins or ends outside it."""
    before, run, after = (
        list(filter(None, map(_text, part)))
        for part in (lines[:start], lines[start:end], lines[end:])
    )
    depth = _indent(run[0])
    is_nested = any(_indent(line) < depth or _HEADING.match(line) for line in before)
    is_continued = bool(after) and (_indent(after[0]) > depth or _PREFIX.match(run[-1]))
    return not (is_nested or is_continued or (before and _DECORATOR.match(before[-1])))


def _text(marked_line: str) -> str:
    return marked_line.partition(_END_OF_MARK)[2].rstrip()


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _with_comma(lines: list[str]) -> list[str]:
    text = lines[-1].rstrip()
    return [*lines[:-1], text.removesuffix(",") + "," + lines[-1][len(text) :]]


def _find(wanted: list[str], lines: list[str], start: int) -> int | None:
    places = range(start, len(lines) - len(wanted) + 1)
    return next((at for at in places if lines[at : at + len(wanted)] == wanted), None)


def _ended(text: str) -> str:
    ending = "\r\n" if "\r\n" in text else "\n"
    return text if not text or text.endswith("\n") else text + ending


def _split(text: str) -> list[str]:
    return [f"{line}\n" for line in text.split("\n")[:-1]]


def _diff3(git: Git, base: str, ours: str, theirs: str) -> list[str | Hunk]:
    with tempfile.TemporaryDirectory(prefix="factoryops-merge-") as folder:
        files = [Path(folder, name) for name in ("ours", "base", "theirs")]
        for file, text in zip(files, (ours, base, theirs), strict=True):
            file.write_bytes(text.encode(errors="surrogateescape"))
        options = ["--stdout", "--diff3", f"--marker-size={_MARKER_SIZE}"]
        output = git.run("merge-file", *options, *map(str, files), allow=range(128)).stdout
    parts: list[str | Hunk] = []
    hunk, section = Hunk([], [], []), None
    for line in _split(output.decode(errors="surrogateescape")):
        if section is None and line.startswith(_OPEN):
            hunk = Hunk([], [], [])
            parts.append(hunk)
            section = hunk.ours
        elif section is None:
            parts.append(line)
        elif line.startswith(_BASE):
            section = hunk.base
        elif line.startswith(_THEIRS):
            section = hunk.theirs
        elif line.startswith(_CLOSE):
            section = None
        else:
            section.append(line)
    return parts
