"""The last check of everything that could still keep a verified batch from landing."""

from collections.abc import Callable, Collection, Sequence

from queues.engine.findings import Finding, Rejected, Unavailable
from queues.landing import backoff, transitions
from queues.landing.approvals.judging import Judge
from queues.landing.job import Job
from queues.landing.stacking import Layer
from queues.landing.work_items import commits_and_originals, require_own_work
from queues.models import Entry
from queues.states import State, Step

ForgeAllows = Callable[[Entry], bool]


def begin_landing(job: Job, layers: Sequence[Layer], warnings: Sequence[Finding] = ()) -> bool:
    """Record the intent to land them on their bases. If False, each has been told what is next."""
    questions = [
        (
            commits_and_originals(
                job.queue, job.mirror, head=layer.entry.head_sha, tip=layer.candidate.base_sha
            ),
            job.gate.prepare_clearance(layer.entry),
        )
        for layer in layers
    ]
    # A pause, a hold, a cancellation or an outdated candidate would by now have raised the fence.
    with job.claim.writing() as top:
        rows = top.queue.entries.with_candidate()
        others = [rows.get(pk=layer.entry.pk) for layer in layers[:-1]]
        for other, question in zip(others, questions, strict=False):
            if not _is_member_clear(other, *question):
                transitions.release(top)
                return False
        if not _is_clear(top, *questions[-1]):
            if top.state == State.LANDING:
                transitions.requeue(top, "It lacks an approval now.")
            return False
        if top.state != State.LANDING:
            for entry, layer in zip([*others, top], layers, strict=True):
                _record_intent(entry, layer, top, warnings)
    return True


def _is_clear(entry: Entry, commits: Collection[str], forge_allows: ForgeAllows) -> bool:
    require_own_work(entry, commits)
    if not forge_allows(entry):
        return False
    Judge(entry.queue).refresh(entry)
    return not entry.needs_approval


def _is_member_clear(entry: Entry, commits: Collection[str], forge_allows: ForgeAllows) -> bool:
    """What stops it must not be laid on the entry whose step this is."""
    try:
        return _is_clear(entry, commits, forge_allows)
    except Rejected as rejection:
        transitions.reject(entry, rejection.findings)
    except Unavailable as lack:
        backoff.after_outage(entry, Step.LAND, lack.finding)
    return False


def _record_intent(entry: Entry, layer: Layer, top: Entry, warnings: Sequence[Finding]) -> None:
    candidate = layer.candidate
    candidate.verification = entry.last_verification = top.verification
    candidate.save(update_fields=["original_sha", "base_sha", "sha", "verification"])
    entry.candidate, entry.lands_with = candidate, None if entry is top else top
    transitions.add_findings(entry, warnings)
    transitions.move(entry, State.LANDING, old=candidate.base_sha, new=candidate.sha)
