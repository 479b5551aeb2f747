"""The three steps. Each does its slow work unlocked, and writes its result under its claim."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from accounts import clock
from queues.engine.change import Change
from queues.engine.config import QueueConfig
from queues.engine.contract.judging import judge
from queues.engine.contract.running import run_commands
from queues.engine.contract.verdicts import Verdict, enforce
from queues.engine.findings import Finding, printable
from queues.engine.pipeline import carry, staging, verifying
from queues.engine.pipeline.commits import commit_candidate
from queues.engine.pipeline.layout import Layout
from queues.engine.workbench import Workbench, blame_by
from queues.landing import (
    clearance,
    forge_checks,
    ledger,
    scheduling,
    stacking,
    staging_branches,
    task_queues,
    tracking,
    transitions,
)
from queues.landing.approvals.facts import ReviewFacts, gather
from queues.landing.approvals.judging import Judge
from queues.landing.approvals.requirements import protected_among
from queues.landing.claims import ClaimLost
from queues.landing.job import Job
from queues.landing.layouts import TargetLayout
from queues.landing.work_items import own_commits, require_own_work
from queues.models import Candidate
from queues.states import State
from registry.remotes.mirror import RemoteUnavailable
from registry.remotes.tree import Tree


def stage(job: Job) -> None:
    # On a stack the tip last seen will do: the look before each landing drops what is outdated.
    if not job.entry.beneath_id:
        tracking.refresh(job.queue, job.mirror)
    # Read together, so that whatever has left the stack is on that tip.
    with job.claim.holding() as entry:
        tip, layers = entry.queue.tip, stacking.layers_of(entry.queue) if entry.beneath_id else {}
        stack = list(stacking.beneath(entry, layers))
    job.base = tip
    alone = change = job.change()
    if alone.has_landed:
        with job.claim.writing() as entry:
            entry.landed_sha = tip
            transitions.end(entry, State.LANDED, commit=tip, allocations=[])
        return None
    on_target = TargetLayout.at(alone.git, tip).layout
    _reclassify(job, alone, on_target)
    commits = own_commits(alone.git, head=entry.head_sha, tip=tip)
    with job.claim.holding() as entry:
        require_own_work(entry, commits)
    if stack:
        job.base = stacking.base_on(stack, job.mirror, tip)
        change = job.change()
        # Its lanes and approvals come from `alone`, in which undoing an entry ahead does not show.
        if change.has_landed or not set(change.paths) <= set(alone.paths):
            with job.claim.writing() as entry:
                why = Finding("stacked", "One of them holds its commit, or it undoes one's work.")
                return transitions.try_alone_later(entry, why)

    def work(layout: Layout, bench: Workbench) -> tuple[staging.Staged, Layout]:
        if job.contract:
            _hold_to_contract(job, list(judge(job.contract, change, layout)), earlier=[])
        return staging.stage(change, layout, bench, entry.waived), layout

    staged, layout = job.with_config(change, work)
    # A merge follows renames, so it can change files that the branch's own diff does not name.
    settled = {path for one in on_target.namespaces for path in one.settled_paths(staged.tree)}
    changed = set(change.onto.changed_paths(staged.tree))
    if further := changed - set(change.paths) - settled:
        _reclassify(job, alone, on_target, further)
    # What goes to a pull request's branch must descend from its commit.
    method = "merge" if layout.config.queue.merges_on_forge else layout.config.queue.method
    title = entry.pull.heading if entry.pull else ""
    sha = commit_candidate(
        change, staged, method=method, branch=entry.branch, entry=entry.pk, title=title
    )
    ref = job.queue.candidate_ref(entry.pk, job.claim.fence)
    pack = job.mirror.pack(sha, beyond=[job.base, entry.head_sha]) if entry.is_shadow else None
    allocations = [item.as_dict() for item in staged.allocations]
    with _kept_on_remote(job, ref, sha), job.claim.writing() as entry:
        if ledger.takes_reserved(entry, allocations):
            return transitions.requeue(entry, "One of its numbers was reserved meanwhile.")
        entry.candidate = entry.candidates.create(
            base_sha=job.base, sha=sha, ref=ref, allocations=allocations, fits_tip=tip, pack=pack
        )
        entry.fault = None
        entry.findings = [finding.as_dict() for finding in staged.findings]
        transitions.release(entry)
        transitions.move(entry, State.VERIFYING, base=job.base, commit=sha, allocations=allocations)
        if not (job.contract or verifying.has_work(change, layout)):
            entry.verifications += 1
            transitions.pass_verification(entry)
        elif entry.queue.tip != tip:
            task_queues.enqueue_check(entry.queue_id)
        return None


def verify(job: Job) -> None:
    candidate = job.candidate()
    change, tree = job.change(), Tree(job.mirror.git, candidate.sha)

    def work(layout: Layout, bench: Workbench) -> tuple[Sequence[Finding], QueueConfig]:
        if not job.entry.is_shadow:
            forge_checks.require_forge(job, layout.config.queue, change)
        proofs = list(verifying.prove(change, tree, layout, bench, job.entry.waived))
        with job.claim.holding():
            candidate.proofs = [proof.as_dict() for proof in proofs]
            candidate.save(update_fields=["proofs"])
        findings = [finding for proof in proofs for finding in proof.findings]
        verifying.enforce(findings)
        findings += verifying.run_verify_commands(change, tree, layout, bench)
        if job.contract:
            with blame_by(lambda: bench.try_setup(change.onto)):
                verdicts = list(run_commands(job.contract, change, tree, layout, bench))
            _hold_to_contract(job, verdicts, earlier=job.entry.verdicts)
        return findings, layout.config.queue

    findings, config = job.with_config(change, work)
    if config.checks and job.entry.is_shadow:
        findings = [*findings, forge_checks.NOT_IN_SHADOW]
    elif config.checks:
        staging_branches.push(job.queue, job.mirror, candidate)
    with job.claim.writing() as entry:
        transitions.add_findings(entry, findings)
        if config.needs_forge and not entry.is_shadow:
            forge_checks.leave_to_forge(entry, config)
        else:
            transitions.pass_verification(entry)


def land(job: Job) -> None:
    if job.entry.candidate and job.entry.candidate.offered_sha:
        return job.gate.merge(job)
    if job.entry.state == State.LANDING:
        return _settle_unknown_push(job, "The push that was begun did not arrive.")
    candidate = job.candidate()
    tip = tracking.refresh(job.queue, job.mirror)
    job.obtain_head()
    if tip != candidate.base_sha:
        _carry(job, candidate, job.change(), tip)
    clearance.begin_landing(job, candidate)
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
    return tracking.observe(job.queue, job.mirror, candidate.sha, clock.now())


@contextmanager
def _kept_on_remote(job: Job, ref: str, sha: str) -> Iterator[None]:
    if job.entry.is_shadow:
        yield
        return
    job.mirror.push({ref: ("", sha)})
    try:
        yield
    except ClaimLost:
        # No look would tidy it away if the repository has been removed meanwhile.
        with suppress(RemoteUnavailable):
            job.mirror.push({ref: (sha, "")})
        raise


def _carry(job: Job, candidate: Candidate, change: Change, tip: str) -> None:
    """Put the candidate on the tip, unsaved."""
    git = job.mirror.git
    own = {*change.paths, *change.onto.changed_paths(Tree(git, candidate.sha))}
    obstacle = job.obstacle(own, tip)
    # The same files may hide another history, as after a rewind.
    if not obstacle and job.change(onto=tip).base.revision != change.base.revision:
        obstacle = "The branch now leaves it at another commit."
    if obstacle:
        with job.claim.writing() as entry:
            transitions.overtake(entry, obstacle)
        raise ClaimLost
    carried = carry.carried_commit(Tree(git, candidate.sha), own, Tree(git, tip))
    candidate.tested_sha, candidate.base_sha, candidate.sha = candidate.sha, tip, carried


def _hold_to_contract(job: Job, verdicts: list[Verdict], *, earlier: list[dict[str, str]]) -> None:
    told = [*earlier, *(verdict.as_dict() for verdict in verdicts)]
    with job.claim.holding() as entry:
        entry.verdicts = list({one["field"]: one for one in told}.values())
        entry.save(update_fields=["verdicts"])
    enforce(verdicts)


def _settle_unknown_push(job: Job, why: str, refusal: RemoteUnavailable | None = None) -> None:
    """Once its ref is gone no push of the candidate can succeed, so what a look sees is final."""
    candidate = job.entry.candidate
    assert candidate is not None
    was_there = _delete_ref(job, candidate)
    tip = tracking.refresh(job.queue, job.mirror, is_thorough=True)
    with job.claim.writing() as entry:
        if tip != candidate.base_sha:
            return transitions.overtake(entry, "That was as it was being pushed.")
        transitions.requeue(entry, printable(why))
        if refusal and was_there:
            hint = f"Allow FactoryOps to push to {job.queue.target.branch}. The entry tries again."
            transitions.back_off(entry, Finding("unavailable", why, hint))
        return None


def _delete_ref(job: Job, candidate: Candidate) -> bool:
    try:
        job.mirror.push({candidate.ref: (candidate.staged_sha, "")})
    except RemoteUnavailable:
        # Moved to another commit is as good as gone, since the landing push expects this one.
        if job.mirror.list_refs(candidate.ref).get(candidate.ref) == candidate.staged_sha:
            raise
        return False
    return True


def _reclassify(job: Job, change: Change, layout: Layout, further: Collection[str] = ()) -> None:
    """What an entry changes depends on where the target is, so it may differ from at submission."""
    lanes, paths = layout.lanes(change.paths), [*change.paths, *further]
    facts = gather(job.queue, change, layout, [*further, *ReviewFacts.of(job.entry).further_paths])
    with job.claim.holding() as entry:
        entry.namespaces = layout.concerned(change.paths)
        protected = {*entry.protected_paths, *protected_among(entry.queue, paths, layout, facts)}
        is_moved = lanes != entry.lanes
        entry.paths, entry.lanes, entry.protected_paths = change.paths, lanes, sorted(protected)
        entry.review_facts = facts.as_dict()
        entry.save()
        Judge(entry.queue).refresh(entry)
        if is_moved:
            entry.placed_at = None
            transitions.requeue(entry, f"Its lanes are now {', '.join(lanes)}.")
        if is_moved or entry.needs_approval or entry.namespaces != job.entry.namespaces:
            scheduling.advance(entry.queue)
    if is_moved or entry.needs_approval:
        raise ClaimLost
