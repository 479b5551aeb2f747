"""Merge lock files entry by entry. The result is only a seed: the tool has the last word."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

_WORD = re.compile(r"[\w@./-]+")
_VERSION = re.compile(r"v?([0-9.]*)(.*)", re.DOTALL)


@dataclass(frozen=True)
class Entry:
    body: Any
    # Of the package that it pins, if it pins one.
    name: str = ""
    version: str = ""
    # What else in it follows from the manifests. Versions of a tool disagree about the rest.
    asks: object = None


# The key says which entries of two files stand for each other.
Entries = dict[tuple[str, ...], Entry]


@dataclass(frozen=True)
class Format:
    read: Callable[[str], Entries]
    # Is also given the target's text, for its layout.
    write: Callable[[Entries, str], str]
    # Whether what `write` gives is a sound file even if the tool never runs.
    is_complete: bool = False


def merge_entries(base: Entries, target: Entries, branch: Entries) -> Entries:
    """Each side's changes. Where both changed an entry the higher version wins, or the target's."""
    merged: Entries = {}
    removed: Entries = {}
    for key in {**target, **branch}:
        old, ours, theirs = base.get(key), target.get(key), branch.get(key)
        if ours and theirs and old not in (ours, theirs):
            merged[key] = max(ours, theirs, key=lambda entry: rank(entry.version))
        elif changed := (theirs if ours == old else ours if theirs == old else ours or theirs):
            merged[key] = changed
        elif old:
            removed[key] = old
    # One side's new package may need what the other side has removed.
    new = [e for key, e in merged.items() if key not in base or e.version != base[key].version]
    while new:
        words = {word for entry in new if entry.name for word in _WORD.findall(str(entry.body))}
        needed = {key: removed.pop(key) for key in list(removed) if removed[key].name in words}
        merged |= needed
        new = list(needed.values())
    return merged


def lost_pins(base: Entries, side: Entries, other: Entries, result: Entries) -> Iterator[str]:
    """What `side` pinned and the result has at another version, which is not `other`'s higher."""
    old, now = _pins(base), _pins(result)
    names = {name for name, _version in now}
    rivals = (_pins(other) - old) & now
    for name, version in sorted(_pins(side) - old - now):
        if name in names and not any(n == name and rank(v) > rank(version) for n, v in rivals):
            yield f"{name} {version}"


def significant(entries: Entries) -> object:
    return {key: (e.version, e.asks) for key, e in entries.items() if e.version or e.asks}


def rank(version: str) -> tuple[list[int], bool, list[int], str]:
    """A release is higher than its pre-releases."""
    parts = _VERSION.fullmatch(version)
    assert parts is not None
    return _numbers(parts[1]), not parts[2], _numbers(parts[2]), parts[2]


def _numbers(text: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"[0-9]{1,30}", text)]


def _pins(entries: Entries) -> set[tuple[str, str]]:
    return {(entry.name, entry.version) for entry in entries.values() if entry.name}
