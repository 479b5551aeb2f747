"""What a pattern means in each dialect, reduced to one form that the matcher can index."""

import re
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, lru_cache
from typing import NamedTuple

from registry.codeowners.rules import MAX_PATTERN_LENGTH, Dialect

MAX_WILDCARDS = 32

# Where a pattern ends on its line. To GitLab even a doubled backslash escapes a space.
EXTENT = {
    Dialect.GITHUB: re.compile(r"(?>\\.|[^ \t])++"),
    Dialect.GITLAB: re.compile(r"(?>\\[ \t]|[^ \t])++"),
}

_SPECIAL = re.compile(r"[\\*?\[\]]")
_TOKEN = re.compile(r"\\.|\*+|\[(?>\\.|[^\\\]])++\]|.")
_SET_MEMBER = re.compile(r"(\\.|.)(?:-(\\.|.))?")


class _Unusable(Exception):
    pass


class Depth(Enum):
    # `**`: any number of directories, or none.
    ANY = "**"


@dataclass(frozen=True)
class Glob:
    """A file or directory name with wildcards."""

    # What lies between the stars, each a regular expression of fixed width.
    pieces: tuple[str, ...]
    # The plain text before, between and after the wildcards.
    literals: tuple[str, ...]

    @cached_property
    def expression(self) -> re.Pattern[str]:
        first, *rest = self.pieces
        # A piece's first occurrence is as good as any, so each is found once and never retried.
        middle = "".join(f"(?>.*?{piece})" for piece in rest[:-1])
        return re.compile(first + middle + (f".*{rest[-1]}" if rest else ""), re.DOTALL)


Segment = str | Glob | Depth

_ANY_NAME = Glob(("", ""), ("", ""))


class Pattern(NamedTuple):
    """A way down from the root, and what is covered at its end."""

    segments: tuple[Segment, ...]
    covers_file: bool
    covers_contents: bool

    @property
    def is_catch_all(self) -> bool:
        if self.covers_file:
            return self.segments == (Depth.ANY, _ANY_NAME)
        return self.covers_contents and not self.segments


_NOTHING = Pattern((), covers_file=False, covers_contents=False)


def fault_in(pattern: str, dialect: Dialect) -> str:
    """Why a pattern cannot be used or written on a line, or "" if it can."""
    try:
        _interpret(pattern, dialect)
    except _Unusable as fault:
        return str(fault)
    return ""


@lru_cache(maxsize=16_384)
def meaning_of(pattern: str, dialect: Dialect) -> Pattern:
    """A pattern with a fault matches nothing."""
    try:
        return _interpret(pattern, dialect)
    except _Unusable:
        return _NOTHING


def _interpret(pattern: str, dialect: Dialect) -> Pattern:
    _check_spelling(pattern, dialect)
    is_github = dialect == Dialect.GITHUB
    if is_github and pattern == "/":
        return _NOTHING
    if not is_github:
        pattern = pattern.replace("\\ ", " ")
    is_directory = pattern.endswith("/")
    inner = pattern.removeprefix("/").removesuffix("/")
    is_anchored = pattern.startswith("/") or (is_github and "/" in inner)
    names = inner.split("/") if pattern != "/" else []
    segments: list[Segment] = [] if is_anchored else [Depth.ANY]
    wildcards = 0
    for name in names:
        segment = _segment(name, dialect)
        if segment is Depth.ANY:
            wildcards += 1
        elif isinstance(segment, Glob):
            wildcards += len(segment.literals) - 1
        if segment is not Depth.ANY or segments[-1:] != [Depth.ANY]:
            segments.append(segment)
    if wildcards > MAX_WILDCARDS:
        raise _Unusable(f"The pattern has more than {MAX_WILDCARDS} wildcards.")

    if segments[-1:] == [Depth.ANY]:
        if is_github or is_directory:
            return Pattern(tuple(segments[:-1]), covers_file=False, covers_contents=True)
        # GitLab reads a last `**` as `*`, but a `**/` before it keeps its meaning.
        follows_depth = names[-2:-1] == ["**"] or (len(names) == 1 and not is_anchored)
        segments[-1:] = [Depth.ANY, _ANY_NAME] if follows_depth else [_ANY_NAME]
    covers_contents = is_directory or (is_github and names[-1] != "*")
    return Pattern(tuple(segments), not is_directory, covers_contents)


def _check_spelling(pattern: str, dialect: Dialect) -> None:
    if not pattern:
        raise _Unusable("The pattern is empty.")
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise _Unusable(f"The pattern is longer than {MAX_PATTERN_LENGTH} characters.")
    if not pattern.isprintable():
        unseen = ord(next(char for char in pattern if not char.isprintable()))
        if 0xD800 <= unseen <= 0xDFFF:
            raise _Unusable("The pattern is not UTF-8 text.")
        raise _Unusable(f"The pattern holds the invisible character U+{unseen:04X}.")
    if " " in pattern and not EXTENT[dialect].fullmatch(pattern):
        raise _Unusable("A space in a pattern needs a backslash before it.")
    if pattern.endswith("\\"):
        raise _Unusable("A pattern cannot end with a backslash.")
    if dialect == Dialect.GITHUB:
        if pattern.startswith("!"):
            raise _Unusable("GitHub has no `!`: a pattern without owners leaves paths unowned.")
        if pattern.startswith(("#", "\\#")):
            raise _Unusable("On GitHub a pattern cannot start with `#`, even an escaped one.")
    elif pattern.startswith(("#", "!", "[", "^[")):
        raise _Unusable(f"A pattern's leading `{pattern[0]}` needs `**/` or a backslash before it.")


def _segment(name: str, dialect: Dialect) -> Segment:
    if not _SPECIAL.search(name):
        return name
    if name == "**":
        return Depth.ANY
    pieces, literals = [""], [""]
    for token in _TOKEN.findall(name):
        if token == "\\":
            raise _Unusable("A backslash cannot escape a slash.")
        if token[0] in "[]" and dialect == Dialect.GITHUB:
            raise _Unusable("GitHub has no `[ ]` ranges or sections: a bracket needs a backslash.")
        if token[0] not in "*?[":
            pieces[-1] += re.escape(token[-1])
            literals[-1] += token[-1]
            continue
        literals.append("")
        if token[0] == "*":
            pieces.append("")
        else:
            pieces[-1] += "." if token == "?" else _character_set(token)
    return Glob(tuple(pieces), tuple(literals)) if len(literals) > 1 else literals[0]


def _character_set(token: str) -> str:
    is_negated = token[1:2] in ("!", "^")
    members = ""
    for first, last in _SET_MEMBER.findall(token[1 + is_negated : -1]):
        low, high = first[-1], (last or first)[-1]
        # In Ruby, a range that runs backwards holds only its two ends.
        members += re.escape(low) + "-" * (low < high) + re.escape(high)
    if not members:
        raise _Unusable("A `[` is not closed, or holds nothing. A plain one needs a backslash.")
    return f"[{'^' * is_negated}{members}]"
