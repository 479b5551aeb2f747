"""What became of each file that git could not merge, or merged wrongly."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from queues.engine.findings import Finding, Severity, listing
from queues.engine.merge.sides import Sides
from registry.remotes.tree import Blob


class Rung(StrEnum):
    """In the order in which they are tried. A namespace settles its own files apart from these."""

    REPOSITORY = "repository"
    DATA = "data"
    INSERTIONS = "insertions"
    SYNTAX = "syntax"
    RESOLVER = "resolver"


@dataclass(frozen=True)
class MergedFile:
    path: str
    rung: Rung
    # In words that follow "merged", such as "by key".
    rule: str
    # git's own text: with conflict markers, unless git saw no conflict and was wrong.
    by_git: bytes
    result: bytes
    # The lines of `result` that git did not settle, such as "7" or "12-15".
    lines: Sequence[str]
    # For insertions in a namespace's source, the lines that both sides added. Otherwise None.
    kept_once: Sequence[str] | None = None

    @property
    def notes(self) -> Iterator[Finding]:
        if self.kept_once is not None:
            outcome = "both insertions are kept"
            if shared := listing((f"`{line[:80]}`" for line in self.kept_once), most=3):
                outcome = f"what both added is kept once ({shared}), and the rest is kept from each"
            message = f"Both sides inserted at the same place in {self.path}; {outcome}."
            yield Finding("insertions_merged", message, "", self.path, Severity.INFO)
        where = f", at lines {listing(self.lines, most=100)}" if self.lines else ""
        message = f"{self.path} was merged {self.rule} ({self.rung} rung){where}."
        yield Finding("conflict_merged", message, "", self.path, Severity.INFO)


@dataclass(frozen=True)
class Hunk:
    # Where it begins in the branch's version.
    line: int
    base: str
    target: str
    branch: str

    @property
    def lines(self) -> str:
        last = self.line + self.branch.count("\n") - 1
        return f"{self.line}-{last}" if last > self.line else str(self.line)


@dataclass(frozen=True)
class ConflictedFile:
    path: str
    # Such as "the key scripts.test". Empty where the hunks say all.
    reason: str = ""
    hunks: Sequence[Hunk] = ()
    # With diff3 markers. None where no edit of its text would settle it: it is binary, too large,
    # or removed by one side.
    marked: bytes | None = None
    # The target's .gitattributes or `merge.never` leaves it to people.
    is_withheld: bool = False
    blobs: Sides[Blob | None] | None = None

    @property
    def description(self) -> str:
        lines = f"lines {listing(hunk.lines for hunk in self.hunks)}" if self.hunks else ""
        where = f"{self.path} ({lines})" if lines else self.path
        return f"{where}: {self.reason}" if self.reason else where
