"""What a CODEOWNERS file says, and what is wrong with it, as values."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

MAX_PATTERN_LENGTH = 1024
MAX_OWNER_LENGTH = 255
MAX_SECTION_LENGTH = 200
MAX_APPROVALS = 999
MAX_SUBJECT_LENGTH = 255

LINT_SEVERITIES = {
    "dead_pattern": "warning",
    "shadowed_rule": "warning",
    "unowned_paths": "info",
    "invalid_rule": "error",
}


class Dialect(StrEnum):
    GITHUB = "github"
    GITLAB = "gitlab"


@dataclass(frozen=True)
class Rule:
    # As written, escapes included, but without an exclusion's `!`.
    pattern: str
    owners: tuple[str, ...] = ()
    # 0 for a rule that no file holds.
    line: int = 0
    section: str = ""
    approvals: int = 1
    is_optional: bool = False
    is_exclusion: bool = False

    @property
    def written(self) -> str:
        return "!" * self.is_exclusion + self.pattern


@dataclass(frozen=True)
class Problem:
    code: str
    severity: str
    message: str
    hint: str
    # With the code, tells this problem from the others, wherever its line moves.
    subject: str
    line: int = 0
    # The rule that does nothing, if that is the problem.
    rule: Rule | None = None

    @classmethod
    def of(cls, code: str, message: str, hint: str, subject: str, line: int = 0) -> "Problem":
        """A problem of the code's own severity, whose message starts with its line."""
        message = f"Line {line}: {message}" if line else message
        subject = shown(subject, MAX_SUBJECT_LENGTH)
        return cls(code, LINT_SEVERITIES[code], message, hint, subject, line)


@dataclass(frozen=True)
class OwnersFile:
    path: str
    dialect: Dialect
    content: bytes
    rules: tuple[Rule, ...]
    problems: tuple[Problem, ...]


def distinct(owners: Iterable[str]) -> tuple[str, ...]:
    """Each owner once, in its first spelling."""
    spellings: dict[str, str] = {}
    for owner in owners:
        spellings.setdefault(owner.casefold(), owner)
    return tuple(spellings.values())


def shown(text: str, most: int = 160) -> str:
    """Text that is safe to store and to print. Texts that are cut short stay distinct."""
    safe = text[: most + 1]
    if not safe.isprintable():
        safe = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in safe)
    if len(safe) <= most:
        return safe
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:12]
    return f"{safe[: most - 15]}...{digest}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
