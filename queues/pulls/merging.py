"""Land through the forge's API: offer the settled tree, have it merged, and check the result."""

from contextlib import suppress
from typing import Any

from accounts.actors import SERVICE
from queues.engine.findings import Finding
from queues.engine.kinds.base import Allocation
from queues.engine.pipeline import commits
from queues.landing import clearance, pausing, scheduling, tracking, transitions
from queues.landing.claims import ClaimLost
from queues.landing.job import Job
from queues.landing.outcomes import Cause, Done, Outcome, TryAgain
from queues.landing.planner import WHOLE_QUEUE
from queues.landing.stacking import Layer
from queues.models import Candidate, Entry, PullRequest, own_heads
from queues.pulls.branch_rules import Mergeability
from queues.states import State
from registry.connections import forge_of, link_of
from registry.remotes.forges.types import ForgeError, Pull, Refused
from registry.remotes.mirror import Mirror, RemoteUnavailable
from registry.remotes.tree import Tree

# A forge refuses for a while after any push, as it works out whether it can merge.
_MOST_ATTEMPTS = 7
_OVERTAKEN = TryAgain(Cause.OVERTAKEN, "The forge would merge it onto another commit.")


def offer(entry: Entry, mirror: Mirror, mergeability: Mergeability) -> None:
    """Have the pull request's branch hold what is to land."""
    candidate, pull = entry.candidate, mergeability.pull
    assert candidate is not None
    assert pull is not None
    wanted = candidate.offered_sha or _what_to_offer(entry, candidate, mirror, mergeability)
    with scheduling.changing(entry.queue_id) as queue:
        own = queue.entries.filter(pk=entry.pk, state=State.VERIFYING, candidate=candidate).first()
        if own is None:
            return None
        if pull.is_fork and wanted != pull.head:
            return transitions.reject(own, [_needs_restack(own)])
        # Recorded first, so that the push is never taken for the author's.
        Candidate.objects.filter(pk=candidate.pk).update(offered_sha=wanted)
        if not candidate.offered_sha:
            transitions.note(own, "offered", commit=wanted)
    if wanted != pull.head and mirror.obtain(wanted, ref=candidate.ref):
        mirror.push({f"refs/heads/{pull.branch}": (pull.head, wanted)})
    return None


def land(job: Job) -> Outcome:
    entry, link = job.entry, link_of(job.queue.target.repository)
    candidate = entry.candidate
    assert candidate is not None
    assert entry.pull is not None
    if link is None:
        raise ForgeError("The repository is no longer connected to its forge.")
    forge, number = forge_of(link), entry.pull.number
    if conclude(entry, forge.pull(number), job.mirror):
        return Done()
    if _has_moved(job, candidate):
        return _OVERTAKEN
    method = candidate.forge_policy["method"]
    trailers = [Allocation(**allocation).trailer for allocation in candidate.allocations]
    _author, body = commits.describe(job.change(), trailers, method, entry.pk)
    # The rules may require this status, so that nobody else can merge.
    PullRequest.objects.filter(pk=entry.pull.pk).update(status="")
    forge.set_status(candidate.offered_sha, "success", "Landing")
    if not clearance.begin_landing(job, [Layer(entry, candidate)]):
        return Done()
    # The API takes no expected base, so the gap after this refresh is kept as short as can be.
    if _has_moved(job, candidate):
        return _OVERTAKEN
    said = "It answered as if it had."
    try:
        title = commits.one_line(entry.pull.heading)
        forge.merge(number, head=candidate.offered_sha, method=method, title=title, body=body)
    except Refused as refusal:
        said = str(refusal)
    if conclude(entry, forge.pull(number), job.mirror):
        return Done()
    return _try_later(job, candidate, said)


def conclude(entry: Entry, pull: Pull, mirror: Mirror) -> bool:
    """If the forge has merged its commit, whoever asked for that, it has landed."""
    git, made, target = mirror.git, pull.merge_commit or pull.head, entry.queue.target
    if not (
        pull.is_merged_into(target.branch)
        and pull.head in own_heads(entry.queue_id, entry.head_sha)
    ):
        return False
    # If the target has been rewound since, it has landed all the same.
    has_made = mirror.obtain(made, ref=target.ref)
    candidate = entry.candidates.filter(offered_sha=pull.head).last()
    is_held = has_made and candidate is not None and mirror.obtain(candidate.sha, ref=candidate.ref)
    is_tested = bool(candidate and is_held and Tree(git, made).id == Tree(git, candidate.sha).id)
    with scheduling.changing(entry.queue_id) as queue:
        if own := queue.entries.live().filter(pk=entry.pk).first():
            _record_merge(own, candidate, made, is_tested=is_tested)
    with suppress(RemoteUnavailable):
        tracking.refresh(entry.queue, mirror)
    return True


def _record_merge(entry: Entry, candidate: Candidate | None, made: str, *, is_tested: bool) -> None:
    is_ours = entry.state == State.LANDING
    # Numbers are known to be the candidate's only where its files are what landed.
    has_its_files = candidate is not None and (is_tested or candidate.offered_sha == candidate.sha)
    entry.candidate = candidate if has_its_files else None
    how: dict[str, Any] = {} if is_ours else {"message": "Someone else had the forge merge it."}
    if is_ours and not is_tested:
        message = (
            f"The forge merged {entry} as {made[:10]}, whose tree is not the one that was tested. "
            "Someone else may have pushed at that moment."
        )
        hint = "Run `factoryops check` and the tests on the target, then `factoryops resume`."
        transitions.add_findings(entry, [Finding("untested_merge", message, hint).as_warning()])
        pausing.pause(entry.queue, WHOLE_QUEUE, f"{message} {hint}")
    allocations = entry.candidate.allocations if entry.candidate else []
    transitions.end(entry, State.LANDED, None, SERVICE, commit=made, allocations=allocations, **how)


def _what_to_offer(
    entry: Entry, candidate: Candidate, mirror: Mirror, mergeability: Mergeability
) -> str:
    """A push costs a run of CI and perhaps the approvals, so none is made without need."""
    assert mergeability.pull is not None
    head, base, git = entry.head_sha, candidate.base_sha, mirror.git
    if not mirror.obtain(candidate.sha, ref=candidate.ref):
        raise RemoteUnavailable("Its candidate is gone from the remote.")
    earlier = mergeability.pull.head
    is_merged = earlier != head and mirror.obtain(earlier, ref=entry.source_ref)
    if is_merged and git.is_ancestor(base, of=earlier):
        is_same = Tree(git, earlier).id == Tree(git, candidate.sha).id
        return earlier if is_same else candidate.sha
    by_git = git.run("merge-tree", "--write-tree", base, head, allow=(0, 1))
    is_same = (
        by_git.returncode == 0 and by_git.stdout.decode().strip() == Tree(git, candidate.sha).id
    )
    is_stale = mergeability.rules.needs_up_to_date and not git.is_ancestor(base, of=head)
    return head if is_same and not is_stale and mergeability.pull.head == head else candidate.sha


def _needs_restack(entry: Entry) -> Finding:
    target = entry.queue.target.branch
    message = f"It must be brought up to date with {target}, and FactoryOps cannot push to a fork."
    hint = f"Fetch, run `factoryops restack --onto upstream/{target}`, push, and ask again."
    return Finding("needs_restack", message, hint)


def _has_moved(job: Job, candidate: Candidate) -> bool:
    if tracking.refresh(job.queue, job.mirror) != candidate.base_sha:
        return True
    if not job.claim.renew():
        raise ClaimLost
    return False


def _try_later(job: Job, candidate: Candidate, said: str) -> Outcome:
    with job.claim.holding():
        candidate.merge_attempts += 1
        candidate.save(update_fields=["merge_attempts"])
    cause = Cause.OUTAGE if candidate.merge_attempts < _MOST_ATTEMPTS else Cause.REFUSED
    hint = f"See `factoryops doctor --repo {job.queue.repository_name}`. The entry tries again."
    return TryAgain(cause, f"The forge has not merged it. {said}", hint)
