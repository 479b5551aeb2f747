"""An entry's commits, files and diff, as written. The reader's own files come first."""

import re
from dataclasses import dataclass, field

from accounts.actors import Actor
from accounts.errors import TryLater
from queues.engine.change import Change
from queues.engine.findings import Rejected, printable
from queues.landing import tracking
from queues.models import Entry
from registry.codeowners.text import as_utf8
from registry.ownership.directory import Directory

MOST_COMMITS = 50
MOST_FILES = 1000
MOST_DIFFS = 100
LONGEST_DIFF = 50_000
_LARGEST_FILE = 2_000_000
_FILE_HEADERS = ("diff --git ", "index ", "--- ", "+++ ")
_COMMIT_FORMAT = "%H%n%an <%ae>%n%B"


@dataclass(frozen=True)
class Commit:
    sha: str
    author: str
    message: str


@dataclass
class File:
    path: str
    owners: list[str]
    is_theirs: bool
    # Whether the entry waits for an approval of it.
    is_guarded: bool
    # Empty where it is not shown.
    diff: str = ""
    is_cut: bool = False


@dataclass
class Review:
    entry: Entry
    problem: str = ""
    commits: list[Commit] = field(default_factory=list)
    files: list[File] = field(default_factory=list)
    more_commits: int = 0
    more_files: int = 0


def review_of(entry: Entry, reader: Actor) -> Review:
    if not entry.is_fetched:
        return Review(entry, "Its commit has not been downloaded yet.")
    try:
        with tracking.remote_of(entry.queue) as mirror:
            onto = f"{entry.landed_sha}^" if entry.landed_sha else ""
            needed = {entry.head_sha: entry.source_ref}
            needed[entry.landed_sha or entry.queue.tip] = entry.queue.target.ref
            if not all(mirror.obtain(commit, ref=ref) for commit, ref in needed.items()):
                return Review(entry, "The remote no longer has its commits.")
            base = mirror.git.resolve(onto or entry.queue.tip) or entry.queue.tip
            change = Change.between(mirror.git, head=entry.head_sha, onto=base, target_name="it")
            return _read(entry, change, reader)
    except TryLater as outage:
        return Review(entry, str(outage))
    except Rejected:
        return Review(entry, "It shares no history with the target.")


def _read(entry: Entry, change: Change, reader: Actor) -> Review:
    span = [change.head.revision, "--not", *change.merge_bases]
    log = change.git.run("log", "-z", f"-{MOST_COMMITS}", f"--format={_COMMIT_FORMAT}", *span)
    records = log.stdout.decode(errors="replace").split("\0")[:-1]
    commits = [Commit(*map(printable, record.split("\n", 2))) for record in records]
    files = _files(entry, change.paths, reader)
    for path, file in files[:MOST_DIFFS]:
        diff = _diff(change, path)
        file.diff, file.is_cut = diff[:LONGEST_DIFF], len(diff) > LONGEST_DIFF
    return Review(
        entry,
        commits=commits,
        files=[file for _path, file in files[:MOST_FILES]],
        more_commits=int(change.git.text("rev-list", "--count", *span)) - len(commits),
        more_files=max(len(files) - MOST_FILES, 0),
    )


def _files(entry: Entry, paths: list[str], reader: Actor) -> list[tuple[str, File]]:
    directory = Directory(entry.queue.target.repository)
    guarded = {status["area"] for status in entry.approvals}
    namespaces = entry.review_facts.get("namespace_paths", {})

    def describe(path: str) -> File:
        shown = printable(path)
        touched = (directory.of_namespace(name) for name, own in namespaces.items() if shown in own)
        areas = [*directory.deciding(as_utf8(path)), *filter(None, touched)]
        living = (owner for area in areas for owner in directory.living_owners(area))
        named = (row.owner for area in areas for row in directory.named_approvers(area))
        is_guarded = shown in entry.protected_paths or any(area.pk in guarded for area in areas)
        is_theirs = any(owner.account_id == reader.account.pk for owner in living)
        return File(shown, list(dict.fromkeys(named)), is_theirs, is_guarded)

    described = [(path, describe(path)) for path in paths]
    return sorted(described, key=lambda pair: (not pair[1].is_theirs, not pair[1].is_guarded))


def _diff(change: Change, path: str) -> str:
    sides = (change.base, change.head)
    if any(tree.size(path) > _LARGEST_FILE for tree in sides if tree.has_file(path)):
        return ""
    patch = change.git.run(
        *("diff-tree", "-p", "--no-renames", "--no-ext-diff", "--no-textconv"),
        *(change.base.revision, change.head.revision, "--", f":(literal){path}"),
    ).stdout.decode(errors="replace")
    head, marker, hunks = patch.partition("\n@@")
    notes = [line for line in head.split("\n") if not line.startswith(_FILE_HEADERS)]
    return _visible("\n".join(notes) + marker + hunks).strip("\n")


def _visible(text: str) -> str:
    """What could hide code, reorder it or seem to begin a line is spelled out."""

    def spelled(found: re.Match[str]) -> str:
        return found[0] if found[0].isprintable() else ascii(found[0])[1:-1]

    return re.sub(r"[^\t\n -~]", spelled, text.replace("\r\n", "\n"))
