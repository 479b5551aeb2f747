"""Judge the change as authored, merge it, settle its namespaces, and store the candidate."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from queues.engine.change import Change
from queues.engine.contract.judging import judge
from queues.engine.pipeline import staging
from queues.engine.pipeline.commits import commit_candidate
from queues.engine.pipeline.layout import Layout
from queues.engine.workbench import Workbench
from queues.landing import (
    arrivals,
    backoff,
    ledger,
    reverts,
    scheduling,
    stacking,
    task_queues,
    tracking,
    transitions,
)
from queues.landing.claims import ClaimLost
from queues.landing.classification import Classification
from queues.landing.job import Job
from queues.landing.layouts import TargetLayout
from queues.landing.outcomes import Cause, Done, Outcome, TryAgain
from queues.landing.resolving import resolver_for
from queues.landing.steps import prove
from queues.landing.work_items import commits_and_originals, require_own_work
from queues.states import State, Step
from registry.remotes.mirror import RemoteUnavailable


def stage(job: Job) -> Outcome:
    # On a stack the tip last seen will do: the refresh before each landing drops what is outdated.
    if not job.entry.stacked_on_id:
        tracking.refresh(job.queue, job.mirror)
    # Read together, so that whatever has left the stack is on that tip.
    with job.claim.holding() as entry:
        tip, layers = (
            entry.queue.tip,
            stacking.layers_of(entry.queue) if entry.stacked_on_id else {},
        )
        stack = list(stacking.beneath(entry, layers))
    job.base = tip
    alone = change = job.change()
    if alone.has_landed:
        arrival = arrivals.locate(job.queue, alone.git, entry.head_sha, tip, entry_id=entry.pk)
        with job.claim.writing() as entry:
            arrivals.mark_landed(entry, arrival)
        return Done()
    on_target = TargetLayout.at(alone.git, tip).layout
    if _reclassify(job, alone, on_target):
        return Done()
    commits = commits_and_originals(job.queue, job.mirror, head=entry.head_sha, tip=tip)
    with job.claim.holding() as entry:
        require_own_work(entry, commits)
        reverts.require_landing(entry, commits)
    if stack:
        job.base = stacking.base_on(stack, job.mirror, tip)
        change = job.change()
        # Its lanes and approvals come from `alone`, in which undoing an entry ahead does not show.
        if change.has_landed or not set(change.paths) <= set(alone.paths):
            return TryAgain(Cause.STACKED, "One of them holds its commit, or it undoes one's work.")

    def work(layout: Layout, bench: Workbench) -> tuple[staging.Staged, Layout]:
        if job.contract:
            job.enforce_contract(list(judge(job.contract, change, layout)), earlier=[])
        resolver = resolver_for(job, layout, bench)
        return staging.stage(change, layout, bench, entry.waived, resolver), layout

    staged, layout = job.with_config(change, work)
    # A merge follows renames, so it can change files that the branch's own diff does not name.
    settled = {
        path for namespace in on_target.namespaces for path in namespace.settled_paths(staged.tree)
    }
    changed = set(change.onto.changed_paths(staged.tree))
    further = changed - set(change.paths) - settled
    if further and _reclassify(job, alone, on_target, further):
        return Done()
    # What goes to a pull request's branch must descend from its commit.
    method = "merge" if layout.config.queue.merges_on_forge else layout.config.queue.method
    title = entry.pull.heading if entry.pull else ""
    identity = job.mirror.identity
    sha = commit_candidate(
        change,
        staged,
        method=method,
        branch=entry.branch,
        entry=entry.pk,
        title=title,
        by=identity.person,
    )
    sha = identity.sign(change.git, sha)
    ref = job.queue.candidate_ref(entry.pk, job.claim.fence)
    pack = job.mirror.pack(sha, beyond=[job.base, entry.head_sha]) if entry.is_shadow else None
    allocations = [item.as_dict() for item in staged.allocations]
    with _kept_on_remote(job, ref, sha), job.claim.writing() as entry:
        if ledger.takes_reserved(entry, allocations):
            transitions.requeue(entry, "One of its numbers was reserved meanwhile.")
            return Done()
        entry.candidate = entry.candidates.create(
            base_sha=job.base, sha=sha, ref=ref, allocations=allocations, fits_tip=tip, pack=pack
        )
        entry.pending_failure = None
        entry.findings = [finding.as_dict() for finding in staged.findings]
        backoff.after_success(entry, Step.STAGE)
        transitions.release(entry)
        transitions.move(entry, State.VERIFYING, base=job.base, commit=sha, allocations=allocations)
        needs_train = layout.needs_train(sorted(changed))
        if not (job.contract or layout.touched(change.paths)):
            entry.verifications += not needs_train
            prove.finish(entry, needs_train=needs_train)
        if entry.queue.tip != tip and not entry.candidate.verified_at:
            task_queues.enqueue_check(entry.queue_id)
    return Done()


@contextmanager
def _kept_on_remote(job: Job, ref: str, sha: str) -> Iterator[None]:
    if job.entry.is_shadow:
        yield
        return
    job.mirror.push({ref: ("", sha)})
    try:
        yield
    except ClaimLost:
        # No check would tidy it away if the repository has been removed meanwhile.
        with suppress(RemoteUnavailable):
            job.mirror.push({ref: (sha, "")})
        raise


def _reclassify(job: Job, change: Change, layout: Layout, further: Collection[str] = ()) -> bool:
    """What an entry changes depends on where the target is, so it may differ from at submission.

    Returns whether that has sent it back, to other lanes or for an approval.
    """
    found = Classification.of(job.entry, change, layout, further)
    if found.is_as_recorded(job.entry):
        return False
    with job.claim.holding() as entry:
        if is_moved := found.record(entry):
            entry.placed_at = None
            lanes = ", ".join([*entry.lanes, *entry.scopes])
            transitions.requeue(entry, f"Its lanes are now {lanes}.")
        if is_moved or entry.needs_approval or entry.namespaces != job.entry.namespaces:
            scheduling.advance(entry.queue)
    return is_moved or entry.needs_approval
