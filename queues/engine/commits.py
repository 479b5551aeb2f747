"""The commit that lands, and its message."""

import re

from queues.engine.change import SQUASHED_TRAILER, Change
from queues.engine.staging import Staged
from registry.remotes.git import SERVICE, Person

_MESSAGE_LIMIT = 60_000
_OWN_TRAILER = re.compile(r"^(?=FactoryOps-)", re.MULTILINE | re.IGNORECASE)


def commit_candidate(
    change: Change, staged: Staged, *, method: str, branch: str, entry: int
) -> str:
    head, onto = change.head.revision, change.onto.revision
    trailers = [f"FactoryOps-Entry: {entry}", *(item.trailer for item in staged.allocations)]
    if method == "merge":
        author, parents, text = SERVICE, [onto, head], f"Merge branch '{branch}'"
    else:
        author, text, co_authors = _squashed(change)
        parents = [onto]
        trailers = [*co_authors, *trailers, f"{SQUASHED_TRAILER}: {head}"]
    message = "\n".join([text, "", *trailers, ""])
    return change.git.commit(staged.tree.id, parents=parents, message=message, author=author)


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
