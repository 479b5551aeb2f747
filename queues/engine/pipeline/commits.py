"""The commit that lands, and its message."""

import re
from collections.abc import Sequence

from queues.engine.change import ENTRY_TRAILER, SQUASHED_TRAILER, Change
from queues.engine.pipeline.staging import Staged
from registry.remotes.git import SERVICE, Person

_MESSAGE_LIMIT = 60_000
_OWN_TRAILER = re.compile(r"^(?=FactoryOps-)", re.MULTILINE | re.IGNORECASE)
_SKIP_MARKER = re.compile(
    r"\[((?:skip|no)[ _-](?:ci|actions)|(?:ci|actions)[ _-]skip)\]", re.IGNORECASE
)
_SKIP_TRAILER = re.compile(r"^(?=skip-checks\s*:)", re.MULTILINE | re.IGNORECASE)


def commit_candidate(
    change: Change,
    staged: Staged,
    *,
    method: str,
    branch: str,
    entry: int | None,
    title: str = "",
    by: Person | None = SERVICE,
) -> str:
    """`title` is that of a pull request. `by` commits it: with None, the user that git knows."""
    author, body = describe(change, [item.trailer for item in staged.allocations], method, entry)
    heading = one_line(title) or (f"Merge branch '{branch}'" if method == "merge" else "")
    parents = [change.onto.revision, *[change.head.revision] * (method == "merge")]
    message = "\n\n".join(filter(None, (heading, body)))
    return change.git.commit(
        staged.tree.id,
        parents=parents,
        message=message,
        author=by if method == "merge" else author,
        committer=by,
    )


def describe(
    change: Change, allocations: Sequence[str], method: str, entry: int | None
) -> tuple[Person, str]:
    """The author of the commit that lands, and its message below any heading."""
    trailers = [*[f"{ENTRY_TRAILER}: {entry}"] * (entry is not None), *allocations]
    if method == "merge":
        return SERVICE, _starting_ci("\n".join([*trailers, ""]))
    author, text, co_authors = _squashed(change)
    trailers = [*co_authors, *trailers, f"{SQUASHED_TRAILER}: {change.head.revision}"]
    return author, _starting_ci("\n".join([text, "", *trailers, ""]))


def one_line(title: str) -> str:
    return _OWN_TRAILER.sub("> ", _starting_ci(" ".join(title.split())))


def _starting_ci(message: str) -> str:
    """A marker that an author meant for their own commit must not switch off the target's CI."""
    return _SKIP_TRAILER.sub("> ", _SKIP_MARKER.sub(r"(\1)", message))


def _squashed(change: Change) -> tuple[Person, str, list[str]]:
    """The first commit's author, every commit's message, and trailers for the other authors."""
    span = [change.head.revision, "--not", *change.merge_bases]
    log = ["log", "-z", "--reverse", "--format=%an%x00%ae%x00%B"]
    fields = change.git.paths(*log, "--no-merges", *span) or change.git.paths(*log, *span)
    people = zip(fields[0::3], fields[1::3], strict=True)
    first, *others = dict.fromkeys(Person(name or "Unknown", email) for name, email in people)
    text = "\n\n".join(message.strip() for message in fields[2::3])[:_MESSAGE_LIMIT]
    # Quoted, so that an author's text cannot pass for the queue's own record.
    text = _OWN_TRAILER.sub("> ", text) or "Squash a branch"
    return first, text, [f"Co-authored-by: {other.name} <{other.email}>" for other in others]
