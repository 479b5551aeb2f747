"""Find the live entries that are on the target, whoever pushed them."""

from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass

from django.db.models import Q, QuerySet

from accounts.actors import SERVICE
from accounts.queries import compiled_once
from queues.engine.change import ALLOCATION_TRAILER, ENTRY_TRAILER, SQUASHED_TRAILER
from queues.engine.findings import printable
from queues.landing import transitions
from queues.models import Entry, Queue
from queues.states import State
from registry.remotes.git import Git, is_object_id


@dataclass(frozen=True)
class Arrival:
    """The commit of the target's own line that brought an entry's commit."""

    commit: str
    # Whether a queue made it for that very commit. Only then do its trailers speak of the entry.
    is_own: bool = False
    allocations: Sequence[dict[str, str]] = ()


@dataclass(frozen=True)
class _MainlineCommit:
    sha: str
    parents: list[str]
    # The values of its trailers.
    entry: str
    squashed: str
    allocations: list[str]


def find(queue: Queue, git: Git, tip: str, among: Set[str] | None) -> dict[int, Arrival]:
    """By live entry. It searches only the commits `among`, or with None the whole history."""
    commits = _awaited(queue.pk)
    if among is None:
        among = git.reachable({sha for _pk, *pair in commits for sha in pair if sha}, tip=tip)
    return {
        pk: Arrival(candidate, is_own=True)
        if candidate in among
        else locate(queue, git, head, tip, entry_id=pk)
        for pk, head, candidate in commits
        if head in among or candidate in among
    }


@compiled_once
def _awaited(queue_id: int) -> QuerySet[Entry, tuple[int, str, str]]:
    # Where the forge makes the commit, the step that asked for it must hold it against the tested.
    is_merging = Q(state=State.LANDING, candidate__offered_sha__gt="")
    live = Entry.objects.live().filter(queue=queue_id, is_fetched=True).exclude(is_merging)
    return live.values_list("pk", "head_sha", "candidate__sha")


def locate(queue: Queue, git: Git, head: str, tip: str, *, entry_id: int | None = None) -> Arrival:
    """`head` must be in the history of `tip`, or have been squashed into it."""
    mainline = _mainline(git, f"{head}..{tip}")
    descendants = set(git.text("rev-list", "--ancestry-path", f"{head}..{tip}").split())
    direct = (commit for commit in mainline if commit.sha in descendants or commit.squashed == head)
    squashed_with_more = (
        commit
        for commit in mainline
        if commit.squashed and git.is_ancestor(head, of=commit.squashed)
    )
    commit = next(direct, None) or next(squashed_with_more, None)
    if commit is None or commit.parents[:1] == [head]:
        return Arrival(head)
    # A forge merges a commit that we put on top of the entry's, so only the number tells.
    is_for_head = head in (commit.squashed, *commit.parents) or commit.entry == str(entry_id)
    if not (commit.entry and is_for_head):
        return Arrival(commit.sha)
    lines = (line for line in commit.allocations if " -> " in line)
    return Arrival(commit.sha, True, [_allocation(line, queue.namespaces) for line in lines])


def mark_landed(entry: Entry, arrival: Arrival) -> None:
    if not (entry.candidate and entry.candidate.sha == arrival.commit):
        entry.candidate = entry.candidates.filter(sha=arrival.commit).last()
    candidate = entry.candidate
    how = {}
    if (run := entry.verification) and run.passed_at and run.sha != arrival.commit:
        how = {"tested": run.sha}
    elif not candidate and arrival.is_own:
        how = {"message": "The target's history shows that it has landed already."}
    elif not candidate:
        how = {"message": "Its commit reached the target by another way."}
    allocations = candidate.allocations if candidate else list(arrival.allocations)
    transitions.end(
        entry,
        State.LANDED,
        None,
        SERVICE,
        tells_item=True,
        commit=arrival.commit,
        allocations=allocations,
        **how,
    )


def names_of(queue: Queue, commits: Sequence[str]) -> list[str]:
    """For a message: the entry that each commit of the target landed, if any."""
    landed = queue.entries.filter(outcome__landed_sha__in=commits).order_by("-pk")
    rows = landed.values_list("outcome__landed_sha", "pk", "branch")
    names = {commit: f"entry {entry_id} ({branch})" for commit, entry_id, branch in rows}
    return [names.get(commit, f"the commit {commit[:10]}") for commit in commits]


def _mainline(git: Git, span: str) -> list[_MainlineCommit]:
    """The oldest first."""
    keys = (ENTRY_TRAILER, SQUASHED_TRAILER, ALLOCATION_TRAILER)
    form = "%x00".join(["%H", "%P", *(f"%(trailers:key={key},valueonly,unfold)" for key in keys)])
    fields = git.paths("log", "-z", "--first-parent", "--reverse", f"--format={form}", span)
    return [
        _MainlineCommit(
            sha,
            parents.split(),
            entry.strip(),
            squashed.strip() if is_object_id(squashed.strip()) else "",
            allocations.split("\n"),
        )
        for sha, parents, entry, squashed, allocations in zip(*[iter(fields)] * 5, strict=True)
    ]


def _allocation(trailer: str, namespaces: Collection[str]) -> dict[str, str]:
    before, _arrow, new = printable(trailer).rpartition(" -> ")
    # A namespace's name may hold spaces, as may a file's.
    fitting = (name for name in namespaces if before.startswith(f"{name} "))
    namespace = max(fitting, key=len, default=before.partition(" ")[0])
    return {"namespace": namespace, "old": before[len(namespace) + 1 :], "new": new}
