"""Which paths a contract lets a change touch. No Django here."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from registry import globs

# Matching takes time that grows as a power of this.
_MOST_WILDCARDS = 8


class Numbered(Protocol):
    """A namespace, as far as scope is concerned."""

    def with_any_number(self, pattern: str) -> str | None:
        """The pattern with its number left open, if it names a numbered file of this namespace."""

    def written_beside(self, permitted: Sequence[str], changed: Sequence[str]) -> Iterable[str]:
        """Those of the changed paths that the tool writes along with the permitted ones."""


@dataclass(frozen=True)
class Breaches:
    forbidden: list[str]
    not_allowed: list[str]


@dataclass(frozen=True)
class Scope:
    # None allows every path.
    allowed: Sequence[str] | None
    forbidden: Sequence[str]

    def judge(self, changed: Sequence[str], namespaces: Sequence[Numbered] = ()) -> Breaches:
        # `001_*` forbids one migration. With its number left open it would forbid them all.
        named = [pattern for pattern in self.forbidden if "*" not in pattern]
        forbidden = _matcher(self.forbidden, named, namespaces).select(changed)
        permitted = list(changed)
        if self.allowed is not None:
            permitted = _matcher(self.allowed, self.allowed, namespaces).select(changed)
        beside = [
            path
            for namespace in namespaces
            for path in namespace.written_beside(permitted, changed)
        ]
        return Breaches(sorted(forbidden), sorted(set(changed) - {*permitted, *beside, *forbidden}))


def rooted(pattern: str) -> str:
    """The pattern from the repository's root, however it was written."""
    pattern = pattern.strip()
    if not pattern or len(pattern) > 1024 or not pattern.isprintable():
        raise ValueError("a path has 1 to 1,024 printable characters")
    if "\\" in pattern:
        raise ValueError("write / between the parts of a path")
    if pattern.startswith("!") or re.search(r"[*+?@!]\(", pattern):
        raise ValueError("a pattern cannot be negated or repeated. Use *, **, ? and {a,b}")
    if len(re.findall(r"\*+|\{", pattern)) > _MOST_WILDCARDS:
        raise ValueError(f"a pattern has at most {_MOST_WILDCARDS} wildcards")
    if not globs.stays_inside(pattern := posixpath.normpath(pattern.lstrip("/") or ".")):
        raise ValueError("it leads out of the repository")
    return globs.checked(pattern, most_expansions=32)


def _matcher(
    patterns: Sequence[str], renumbered: Sequence[str], namespaces: Sequence[Numbered]
) -> globs.Patterns:
    widened = (
        namespace.with_any_number(pattern) for pattern in renumbered for namespace in namespaces
    )
    # app/[id]/ is far more often a folder than a choice of letters, so it is read both ways.
    bracketed = (re.sub(r"[\[\]]", r"\\\g<0>", pattern) for pattern in patterns)
    return globs.Patterns([*patterns, *bracketed, *filter(None, widened)], literal=patterns)
