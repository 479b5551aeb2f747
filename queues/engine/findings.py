"""What the engine has to say about a change, and the ways in which work on it can stop."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum, StrEnum
from typing import Any

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]")
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_DETAILS = ("rung", "diff", "hunks", "truncated")


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


@dataclass(frozen=True)
class Finding:
    code: str
    message: str
    hint: str = ""
    path: str = ""
    severity: Severity = Severity.ERROR
    # Tells the same fault on two commits from two faults of one code at one path.
    subject: str = field(default="", compare=False)
    line: int = field(default=0, compare=False)
    # The commit beneath the change has it too.
    is_old: bool = field(default=False, compare=False)
    # The branch's merge base, if it only lost a race to what has landed since.
    stale_base: str = field(default="", compare=False)
    # Further keys of its JSON, for a file that was merged or that conflicts.
    details: Mapping[str, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "Finding":
        severity = Severity(fields["severity"])
        finding = cls(fields["code"], fields["message"], fields["hint"], fields["path"], severity)
        details = {name: fields[name] for name in _DETAILS if name in fields}
        return replace(finding, stale_base=fields.get("stale_base", ""), details=details)

    @property
    def is_error(self) -> bool:
        return self.severity is Severity.ERROR

    def as_warning(self) -> "Finding":
        return replace(self, severity=Severity.WARNING) if self.is_error else self

    def as_old(self) -> "Finding":
        message = f"Already on the base: {self.message}"
        return replace(self, severity=Severity.INFO, message=message, is_old=True)

    def as_dict(self) -> dict[str, Any]:
        shown = ("code", "message", "hint", "path", "severity")
        race = {"stale_base": self.stale_base} if self.stale_base else {}
        return {name: printable(getattr(self, name)) for name in shown} | race | {**self.details}


class Fault(Exception):
    """Work on a change cannot go on. The subclass says whose fault that is."""

    def __init__(self, finding: Finding, *others: Finding) -> None:
        super().__init__(finding.message)
        self.finding = finding
        self.findings = [finding, *others]


class Rejected(Fault):
    """The change is at fault."""


class TargetBroken(Fault):
    """The commit beneath the change fails too."""

    def __init__(self, message: str, hint: str = "") -> None:
        hint = hint or "Submit a change that mends the target. This entry then tries again."
        super().__init__(Finding("target_broken", message, hint))


class Unavailable(Fault):
    """An outage, or something that the machine lacks. No commit is at fault."""

    def __init__(self, message: str, hint: str, *, code: str = "unavailable") -> None:
        super().__init__(Finding(code, message, hint))


class Certainty(IntEnum):
    # It excuses a target that fails.
    POSSIBLE = 1
    # The author of a change that fails alone is told of it too.
    LIKELY = 2
    # It excuses the change as well.
    CERTAIN = 3


@dataclass(frozen=True)
class Obstacle:
    """Why a command that failed here might pass in a plain shell."""

    cause: str
    cure: str
    certainty: Certainty = Certainty.LIKELY


class CommandFailed(Fault):
    """One of the repository's commands failed, and it is not yet known who is to blame."""

    def __init__(
        self, finding: Finding, *, program_missing: bool = False, obstacle: Obstacle | None = None
    ) -> None:
        super().__init__(finding)
        self.obstacle = obstacle
        self.program_missing = program_missing


def reject_errors(findings: Sequence[Finding]) -> None:
    ranked = sorted(findings, key=lambda finding: not finding.is_error)
    if ranked and ranked[0].is_error:
        raise Rejected(*ranked)


def reject_or_wait(findings: Sequence[Finding], *, waiting_code: str) -> None:
    """An error of `waiting_code` is no author's fault, and counts only where no other rejects."""
    reject_errors([finding for finding in findings if finding.code != waiting_code])
    for lack in (finding for finding in findings if finding.is_error):
        raise Unavailable(lack.message, lack.hint)


def split_by_age(findings: Iterable[Finding], old: Iterable[Finding]) -> list[Finding]:
    """Mark as old those findings that the base has too."""
    known = {(finding.code, finding.path, finding.subject) for finding in old}
    return [f.as_old() if (f.code, f.path, f.subject) in known else f for f in findings]


def printable(text: str) -> str:
    """Text that is safe to store and to show in a terminal."""
    text = _ESCAPE_SEQUENCE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNPRINTABLE.sub("\ufffd", text)


def with_markers(hunk: Mapping[str, Any]) -> str:
    """One of a conflict's `hunks`, as git would show it."""
    target, base, branch = (
        hunk[side] and hunk[side].removesuffix("\n") + "\n" for side in ("target", "base", "branch")
    )
    return f"<<<<<<< target\n{target}||||||| base\n{base}=======\n{branch}>>>>>>> branch"


def listing(items: Iterable[str], most: int = 6) -> str:
    names = list(items)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
