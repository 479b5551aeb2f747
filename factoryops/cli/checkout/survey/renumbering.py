"""Find the migrations that people gave another number, and those that only join two others."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from queues.engine.change import ALLOCATION_TRAILER
from queues.engine.kinds import numbers
from queues.engine.pipeline.layout import Layout
from registry.remotes.git import Git

# A file, or a folder with one file in it. Drizzle's snapshots have numbers, but are no migrations.
_NUMBERED = re.compile(
    r"(?P<folder>.*?)(?<![^/])(?P<tag>[VU]?(?P<number>\d+(?:[._]\d+)*)(?P<name>[-_][^/]*?))"
    r"(?P<rest>(?:/[^/]+)?\.(?:sql|py|rb|[cm]?[jt]s|go|php|exs|java|kt|cs|rs))"
)
_USUAL_FOLDER = re.compile(r"migrat|(^|/)(drizzle|versions)/", re.IGNORECASE)
_JOINS = re.compile(r"(^|/)[^/_]+_merge(_[^/]*)?\.py$")
# More in one commit are a change of the naming scheme.
_MOST_AT_ONCE = 20
_OWN_WORK = (f"--grep=^{ALLOCATION_TRAILER}: ", "--grep=^Restack onto ", "--invert-grep")


@dataclass(frozen=True)
class Renumbering:
    commit: str
    folder: str
    old: str
    new: str


@dataclass
class Repairs:
    renumberings: list[Renumbering] = field(default_factory=list)
    # Django's and Alembic's way to mend a fork without renumbering.
    merge_migrations: set[str] = field(default_factory=set)


class _File(NamedTuple):
    folder: str
    tag: str
    rank: tuple[int, ...]
    name: str
    blob: str


class _Commit(NamedTuple):
    sha: str
    # By path, the blob. A merge adds only what none of its parents has.
    added: dict[str, str]
    removed: dict[str, str]


def find(git: Git, selection: Sequence[str], layout: Layout) -> Repairs:
    """A migration was renumbered if its name or content comes back under another number."""
    repairs, empty = Repairs(), git.write_blob(b"")
    # By folder and content, since a migration may be removed now and made again in a later commit.
    gone: dict[tuple[str, str], _File] = {}
    seen = set[tuple[str, str, str]]()
    for commit in _commits(git, selection):
        repairs.merge_migrations.update(
            path for path in commit.added if _JOINS.search(path) and _USUAL_FOLDER.search(path)
        )
        removed = list(_migrations(commit.removed, layout))
        gone |= {(file.folder, file.blob): file for file in removed if file.blob != empty}
        by_name = {(file.folder, file.name): file for file in removed}
        moves = {
            (new.folder, old.tag, new.tag)
            for new in _migrations(commit.added, layout)
            if (old := by_name.get((new.folder, new.name)) or gone.get((new.folder, new.blob)))
            and old.rank != new.rank
        }
        if len(moves) <= _MOST_AT_ONCE:
            repairs.renumberings += (Renumbering(commit.sha, *m) for m in sorted(moves - seen))
        seen |= moves
    repairs.renumberings.reverse()
    return repairs


def _migrations(blobs: dict[str, str], layout: Layout) -> Iterator[_File]:
    for path, blob in blobs.items():
        if not (parts := _NUMBERED.fullmatch(path)):
            continue
        folder, number = parts["folder"], parts["number"]
        ordered = (one for one in layout.touched([path]) if not one.are_numbers_final)
        if _USUAL_FOLDER.search(folder) or any(path not in one.sources for one in ordered):
            tag = re.sub(r"\.(up|down)$", "", parts["tag"])
            name = parts["name"] + parts["rest"]
            yield _File(folder.rstrip("/") or ".", tag, numbers.rank(number), name, blob)


def _commits(git: Git, selection: Sequence[str]) -> Iterator[_Commit]:
    """The oldest first."""
    options = ("--raw", "--no-abbrev", "--no-renames", "--diff-filter=AD", "--diff-merges=separate")
    order = ("--reverse", "--date-order")
    fields = git.paths(
        "log", "-z", "--format=%H %P", *options, *order, *_OWN_WORK, *selection, "--"
    )
    for heading, diffs in groupby(_diffs(iter(fields)), key=lambda diff: diff.sha):
        (sha, *parents), against = heading.split(), list(diffs)
        first, *others = (diff.added for diff in against)
        is_whole = len(against) >= len(parents)
        added = {p: b for p, b in first.items() if is_whole and all(p in one for one in others)}
        yield _Commit(sha, added, {p: b for diff in against for p, b in diff.removed.items()})


def _diffs(fields: Iterator[str]) -> list[_Commit]:
    """One for each commit and parent between which a file comes or goes."""
    diffs: list[_Commit] = []
    for line in (text.lstrip("\n") for text in fields):
        if not line.startswith(":"):
            diffs.append(_Commit(line, {}, {}))
            continue
        _old_mode, _mode, old, new, status = line.split()
        if status == "A":
            diffs[-1].added[next(fields)] = new
        else:
            diffs[-1].removed[next(fields)] = old
    return diffs
