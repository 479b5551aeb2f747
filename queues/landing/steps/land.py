"""Move the target to a verified batch, with one atomic push."""

from collections.abc import Sequence

from accounts import clock
from queues.landing import assembly, batches, clearance, tracking, untested
from queues.landing.job import Job
from queues.landing.layouts import TargetLayout
from queues.landing.outcomes import Cause, Done, Outcome, TryAgain
from queues.landing.stacking import Layer
from queues.models import Candidate, Verification
from queues.states import State
from registry.remotes.mirror import RemoteUnavailable
from registry.remotes.tree import Tree


def land(job: Job) -> Outcome:
    if job.entry.candidate and job.entry.candidate.offered_sha:
        return job.gate.merge(job)
    if job.entry.state == State.LANDING:
        return _settle_unknown_push(job, "The push that was begun did not arrive.")
    run = batches.verification_of(job.entry)
    tracking.refresh(job.queue, job.mirror)
    job.obtain_head()
    tip, layers = assembly.layers_up_to(job)
    commits, warnings = _commits(job, run, layers, tip), []
    if _is_untested(job, run, commits):
        if not TargetLayout.at(job.mirror.git, tip).layout.config.queue.carries_untested:
            return TryAgain(Cause.OVERTAKEN, "What would land is not what has passed.")
        warnings = [untested.warning(job.queue, job.mirror.git, run, tip)]
    for layer, base, commit in zip(layers, commits, commits[1:], strict=False):
        if commit != (candidate := layer.candidate).sha:
            candidate.original_sha, candidate.base_sha, candidate.sha = candidate.sha, base, commit
    if not clearance.begin_landing(job, layers, warnings):
        return Done()
    refs = {layer.candidate.ref: (layer.candidate.staged_sha, "") for layer in layers}
    try:
        job.mirror.push({job.queue.target.ref: (tip, commits[-1]), **refs})
    except RemoteUnavailable as refusal:
        return _settle_unknown_push(job, f"The remote did not take the push: {refusal}", refusal)
    tracking.observe(job.queue, job.mirror, commits[-1], clock.now())
    return Done()


def _commits(job: Job, run: Verification, layers: Sequence[Layer], tip: str) -> list[str]:
    """The very commits that have passed, or else ones that name the commit that has."""
    if job.entry.is_in_train and (commits := assembly.assemble(job, layers, tip))[-1] == run.sha:
        return commits
    return assembly.assemble(job, layers, tip, tested=run.sha)


def _is_untested(job: Job, run: Verification, commits: Sequence[str]) -> bool:
    """Whatever was planned, this is what keeps the target green."""
    if commits[-1] == run.sha:
        return False
    tip, top = (Tree(job.mirror.git, commits[at]) for at in (0, -1))
    layout = TargetLayout.at(tip.git, tip.revision).layout
    if layout.config.queue.needs_forge:
        return True
    paths = tip.changed_paths(top) if layout.config.verify_commands else []
    if not layout.scopes.commands_for(paths):
        return False
    needed = layout.scopes.fingerprints(top, layout.scopes.touched(paths))
    return not needed.items() <= run.fingerprints.items()


def _settle_unknown_push(job: Job, why: str, refusal: RemoteUnavailable | None = None) -> Outcome:
    """Once its ref is gone no push of the candidate can succeed, so the next read is final."""
    candidate = job.entry.candidate
    assert candidate is not None
    was_there = _delete_ref(job, candidate)
    tip = tracking.refresh(job.queue, job.mirror, is_thorough=True)
    if job.mirror.git.is_ancestor(candidate.sha, of=tip):
        return Done()
    batch = job.queue.entries.filter(lands_with=job.entry)
    if tip not in (candidate.base_sha, *batch.values_list("candidate__base_sha", flat=True)):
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
