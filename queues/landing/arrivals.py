"""Find the live entries that are on the target, whoever pushed them."""

from typing import Any

from django.db.models import Q

from accounts.actors import SERVICE
from queues.landing import transitions
from queues.models import Entry, Queue
from queues.states import State
from registry.remotes.git import Git
from registry.remotes.mirror import Mirror


def mark_landed(entry: Entry, commit: str) -> None:
    entry.landed_sha = commit
    entry.candidate = entry.candidates.filter(sha=commit).last()
    allocations = entry.candidate.allocations if entry.candidate else []
    how: dict[str, Any] = (
        {} if entry.candidate else {"message": "Its commit reached the target by another way."}
    )
    if entry.candidate and entry.candidate.tested_sha:
        how["tested"] = entry.candidate.tested_sha
    transitions.end(
        entry, State.LANDED, None, SERVICE, commit=commit, allocations=allocations, **how
    )


def find(queue: Queue, mirror: Mirror, tip: str, *, since: str) -> dict[int, str]:
    """By live entry that is on the target, the commit with which it came."""
    # Where the forge makes the commit, the step that asked for it must hold it against the tested.
    is_merging = Q(state=State.LANDING, candidate__offered_sha__gt="")
    git, live = mirror.git, queue.entries.live().exclude(is_merging)
    rows = live.values_list("pk", "head_sha", "candidate__sha")
    if since and mirror.holds(since):
        present = set(git.text("rev-list", f"{since}..{tip}").split())
        commits = list(rows.filter(Q(head_sha__in=present) | Q(candidate__sha__in=present)))
    else:
        commits = list(rows)
        present = git.reachable({sha for _pk, *pair in commits for sha in pair if sha}, tip=tip)
    return {
        pk: candidate if candidate in present else _arrival(git, head, tip)
        for pk, head, candidate in commits
        if present & {head, candidate}
    }


def _arrival(git: Git, head: str, tip: str) -> str:
    """The first commit of the target's own line that contains `head`."""
    span = f"{head}..{tip}"
    descendants = set(git.text("rev-list", "--ancestry-path", span).split())
    mainline = git.text("rev-list", "--first-parent", "--parents", span).splitlines()
    for commit, first_parent, *_others in (f"{line} -".split() for line in reversed(mainline)):
        if commit in descendants:
            return head if first_parent == head else commit
    return head
