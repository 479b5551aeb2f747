"""What git knows of who did what, and when."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from registry.remotes.git import Git, Person

MOST_COMMITS = 50_000
_CLOCK_TOLERANCE_SECONDS = 86_400
_CONTACT = re.compile(r"([^<>\n]*)<([^<>\n]+)>")
_CO_AUTHORS = "%(trailers:key=Co-authored-by,valueonly,unfold)"
# No path begins with a slash, so none is taken for the start of a commit.
_FORMAT = f"/%ct%n%aN <%aE>%n{_CO_AUTHORS}"


@dataclass(frozen=True)
class Commit:
    at: datetime
    authors: list[Person]
    paths: list[str]


def commits(git: Git, tip: str, *selection: str) -> list[Commit]:
    """Newest first, with the names that the .mailmap at `tip` gives."""
    mailmap = _mailmap(tip)
    output = git.run(
        *(*mailmap, "log", "-z", f"--max-count={MOST_COMMITS}", f"--format={_FORMAT}"),
        *("--name-only", "--no-renames", *selection),
    ).stdout.decode(errors="replace")
    records: list[tuple[int, list[Person], list[str]]] = []
    for field in filter(None, output.split("\0")):
        if field.startswith("/"):
            stamp, _, contacts = field[1:].partition("\n")
            records.append((int(stamp or 0), _people(contacts), []))
        else:
            records[-1][2].append(field if records[-1][2] else field.removeprefix("\n"))
    proper = _mapped(
        git, mailmap, {coauthor for _, people, _ in records for coauthor in people[1:]}
    )
    return [
        Commit(_moment(stamp), [*people[:1], *(proper[coauthor] for coauthor in people[1:])], paths)
        for stamp, people, paths in records
        # Taken for today's, it would show its author at work every day until then.
        if stamp < datetime.now(UTC).timestamp() + _CLOCK_TOLERANCE_SECONDS
    ]


def is_truncated(git: Git, *selection: str) -> bool:
    """Whether there are more than `commits` reads."""
    count = git.text("rev-list", "--count", f"--max-count={MOST_COMMITS + 1}", *selection)
    return int(count) > MOST_COMMITS


def addresses(git: Git, tip: str, *selection: str) -> set[str]:
    """Of authors and co-authors: as they wrote them, and as the .mailmap at `tip` has them."""
    contacts = git.run("log", f"--format=%an <%ae>%n{_CO_AUTHORS}", *selection).stdout
    written = set(_people(contacts.decode(errors="replace")))
    mapped = _mapped(git, _mailmap(tip), written).values()
    return {person.email for person in (*written, *mapped)}


def line_dates(git: Git, tip: str, path: str) -> dict[int, datetime]:
    """When each line of a file was last changed in more than its white space."""
    blame = git.run("blame", "-w", "--line-porcelain", tip, "--", path).stdout
    stamps = re.findall(rb"^committer-time (\d+)$", blame, re.MULTILINE)
    return {number: _moment(int(stamp)) for number, stamp in enumerate(stamps, 1)}


def _mailmap(tip: str) -> tuple[str, str]:
    return "-c", f"mailmap.blob={tip}:.mailmap"


def _people(contacts: str) -> list[Person]:
    return [Person(name.strip(), email) for name, email in _CONTACT.findall(contacts)]


def _mapped(git: Git, mailmap: tuple[str, str], people: set[Person]) -> dict[Person, Person]:
    """git applies the mailmap to authors, but not to trailers."""
    asked = list(people)
    lines = "".join(f"{person.name} <{person.email}>\n" for person in asked).encode()
    output = git.run(*mailmap, "check-mailmap", "--stdin", stdin=lines).stdout if asked else b""
    answers = _people(output.decode(errors="replace"))
    return dict(zip(asked, answers if len(answers) == len(asked) else asked, strict=True))


def _moment(stamp: int) -> datetime:
    """A commit's date is its author's word, and may lie far ahead."""
    return datetime.fromtimestamp(min(stamp, datetime.now(UTC).timestamp()), UTC)
