"""Move the target to a verified candidate, with one atomic push."""

from accounts import clock
from queues.engine.change import Change
from queues.engine.pipeline import carry
from queues.landing import (
    clearance,
    tracking,
)
from queues.landing.job import Job
from queues.landing.outcomes import Cause, Done, Outcome, TryAgain
from queues.models import Candidate
from queues.states import State
from registry.remotes.mirror import RemoteUnavailable
from registry.remotes.tree import Tree


def land(job: Job) -> Outcome:
    if job.entry.candidate and job.entry.candidate.offered_sha:
        return job.gate.merge(job)
    if job.entry.state == State.LANDING:
        return _settle_unknown_push(job, "The push that was begun did not arrive.")
    candidate = job.candidate()
    tip = tracking.refresh(job.queue, job.mirror)
    job.obtain_head()
    if tip != candidate.base_sha and (obstacle := _carry(job, candidate, job.change(), tip)):
        return TryAgain(Cause.OVERTAKEN, obstacle)
    if not clearance.begin_landing(job, candidate):
        return Done()
    target = job.queue.target
    try:
        job.mirror.push(
            {
                target.ref: (candidate.base_sha, candidate.sha),
                candidate.ref: (candidate.staged_sha, ""),
            }
        )
    except RemoteUnavailable as refusal:
        return _settle_unknown_push(job, f"The remote did not take the push: {refusal}", refusal)
    tracking.observe(job.queue, job.mirror, candidate.sha, clock.now())
    return Done()


def _carry(job: Job, candidate: Candidate, change: Change, tip: str) -> str | None:
    """Put the candidate on the tip, unsaved, or else return why that cannot be done."""
    git = job.mirror.git
    own = {*change.paths, *change.onto.changed_paths(Tree(git, candidate.sha))}
    obstacle = job.obstacle(own, tip)
    # The same files may hide another history, as after a rewind.
    if not obstacle and job.change(onto=tip).base.revision != change.base.revision:
        obstacle = "The branch now leaves it at another commit."
    if obstacle:
        return obstacle
    carried = carry.carried_commit(Tree(git, candidate.sha), own, Tree(git, tip))
    candidate.original_sha, candidate.base_sha, candidate.sha = candidate.sha, tip, carried
    return None


def _settle_unknown_push(job: Job, why: str, refusal: RemoteUnavailable | None = None) -> Outcome:
    """Once its ref is gone no push of the candidate can succeed, so the next read is final."""
    candidate = job.entry.candidate
    assert candidate is not None
    was_there = _delete_ref(job, candidate)
    tip = tracking.refresh(job.queue, job.mirror, is_thorough=True)
    if job.mirror.git.is_ancestor(candidate.sha, of=tip):
        return Done()
    if tip != candidate.base_sha:
        return TryAgain(Cause.OVERTAKEN, "That was as it was being pushed.")
    if refusal and was_there:
        hint = f"Allow FactoryOps to push to {job.queue.target.branch}. The entry tries again."
        return TryAgain(Cause.REFUSED, why, hint)
    return TryAgain(Cause.CANDIDATE_LOST, why)


def _delete_ref(job: Job, candidate: Candidate) -> bool:
    try:
        job.mirror.push({candidate.ref: (candidate.staged_sha, "")})
    except RemoteUnavailable:
        # Moved to another commit is as good as gone, since the landing push expects this one.
        if job.mirror.list_refs(candidate.ref).get(candidate.ref) == candidate.staged_sha:
            raise
        return False
    return True
