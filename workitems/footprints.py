"""Whether two pieces of work may touch the same file, going by paths and patterns alone."""

import fnmatch
import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import bracex

from registry import globs
from workitems.scope import rooted

# Every pair is compared, so longer lists give way to the folders that hold them.
MOST_PATHS = 100

_ANY_FOLDERS = "**"
_WILDCARD = re.compile(r"[*?]")
_FILE_NAME = re.compile(r".\.\w+$")


@dataclass(frozen=True)
class Footprint:
    """Where a piece of work is, or may be. A pattern covers all that is beneath it."""

    patterns: Sequence[str]
    forbidden: Sequence[str] = ()

    @classmethod
    def of_paths(cls, paths: Iterable[str]) -> "Footprint":
        return cls(_shortened(paths))

    @classmethod
    def of_scope(cls, allowed: Iterable[str], forbidden: Iterable[str] = ()) -> "Footprint":
        """From patterns as a contract has them."""
        return cls(_shortened(_spelt_out(allowed)), list(forbidden))

    def shared_with(self, other: "Footprint") -> list[str]:
        """Of each two that meet, the one that says more."""
        met = {
            max(theirs, own, key=_precision)
            for own, start in self._starts
            for theirs, their_start in other._starts
            if (start.startswith(their_start) or their_start.startswith(start))
            and _meet(own, theirs)
        }
        return sorted(path for path in met if not (self._forbids(path) or other._forbids(path)))

    @cached_property
    def _starts(self) -> list[tuple[str, str]]:
        return [(pattern, _WILDCARD.split(pattern)[0].rstrip("/")) for pattern in self.patterns]

    @cached_property
    def _forbidden(self) -> globs.Patterns:
        patterns = [rooted(pattern) for pattern in self.forbidden]
        return globs.Patterns(patterns, literal=patterns)

    def _forbids(self, pattern: str) -> bool:
        return bool(self.forbidden) and pattern in self._forbidden


def _spelt_out(patterns: Iterable[str]) -> Iterable[str]:
    for pattern in patterns:
        # Not by `rooted`: they were checked at import, and that costs more than comparing them.
        for one in bracex.expand(posixpath.normpath(pattern.strip().lstrip("/"))):
            yield _ANY_FOLDERS if one == "." else one


def _shortened(paths: Iterable[str]) -> list[str]:
    rows = {tuple(path.split("/")) for path in paths}
    while len(rows) > MOST_PATHS:
        depth = max(map(len, rows)) - 1
        rows = {row[:depth] for row in rows}
    return sorted("/".join(row) or _ANY_FOLDERS for row in rows)


def _precision(pattern: str) -> tuple[int, int]:
    return len(_WILDCARD.split(pattern)[0]), len(pattern.replace("*", ""))


def _meet(first: str, second: str) -> bool:
    a, b = first.split("/"), second.split("/")

    @cache
    def rest_meets(i: int, j: int) -> bool:
        while i < len(a) and j < len(b):
            if _ANY_FOLDERS in (a[i], b[j]):
                skips = [(i + 1, k) for k in _reach(b, j)] if a[i] == _ANY_FOLDERS else []
                skips += [(k, j + 1) for k in _reach(a, i)] if b[j] == _ANY_FOLDERS else []
                return any(rest_meets(*skip) for skip in skips)
            if not _names_meet(a[i], b[j]):
                return False
            i, j = i + 1, j + 1
        return True

    return rest_meets(0, 0)


def _reach(names: list[str], start: int) -> range:
    """Where a `**` may end. Not beneath a file's name, or `**/*.md` would meet every file."""
    return range(start, len(names) + (not _FILE_NAME.search(names[-1])))


def _names_meet(first: str, second: str) -> bool:
    a, b = _WILDCARD.split(first), _WILDCARD.split(second)
    if len(a) > 1 and len(b) > 1:
        starts_alike = a[0].startswith(b[0]) or b[0].startswith(a[0])
        return starts_alike and (a[-1].endswith(b[-1]) or b[-1].endswith(a[-1]))
    if len(a) == len(b):
        return first == second
    name, pattern = (first, second) if len(a) == 1 else (second, first)
    # As in app/[id]/, a bracket is taken for part of a name.
    return fnmatch.fnmatchcase(name, pattern.replace("[", "[[]"))
