"""The three steps. Each does its slow work unlocked, and writes its result under its claim."""

from collections.abc import Collection, Sequence

from accounts import clock
from queues.approvals.facts import Facts, gather
from queues.approvals.judging import Judge
from queues.engine import gates, staging, verifying
from queues.engine.change import Change
from queues.engine.commits import commit_candidate
from queues.engine.contract.judging import judge
from queues.engine.contract.running import run_commands
from queues.engine.contract.verdicts import Verdict, enforce
from queues.engine.findings import Finding, printable, reject_errors
from queues.engine.layout import Layout
from queues.engine.workbench import Workbench, blame_by
from queues.landing import transitions, watching
from queues.landing.claims import ClaimLost
from queues.landing.job import Job
from queues.landing.states import State
from queues.landing.work import own_commits, require_own_work
from queues.models import Candidate, Entry
from queues.reservations import ledger
from registry.remotes.mirror import RemoteUnavailable
from registry.remotes.tree import Tree


def stage(job: Job) -> None:
    entry = job.entry
    job.base = watching.look(job.queue, job.mirror)
    change = job.change()
    if change.has_landed:
        with job.claim.writing() as entry:
            entry.landed_sha = job.base
            transitions.end(entry, State.LANDED, commit=job.base, allocations=[])
        return None
    on_target = watching.TargetLayout.at(change.git, job.base).layout
    _reclassify(job, change, on_target)
    commits = own_commits(change.git, head=entry.head_sha, tip=job.base)
    with job.claim.writing() as entry:
        require_own_work(entry, commits)

    def work(layout: Layout, bench: Workbench) -> tuple[staging.Staged, str]:
        if job.contract:
            _hold_to_contract(job, list(judge(job.contract, change, layout)), earlier=[])
        return staging.stage(change, layout, bench, entry.waived), layout.config.queue.method

    staged, method = job.with_config(change, work)
    # A merge follows renames, so it can change files that the branch's own diff does not name.
    settled = {path for one in on_target.namespaces for path in one.settled_paths(staged.tree)}
    changed = set(change.onto.changed_paths(staged.tree))
    _reclassify(job, change, on_target, further=changed - set(change.paths) - settled)
    sha = commit_candidate(change, staged, method=method, branch=entry.branch, entry=entry.pk)
    ref = watching.candidate_ref(job.queue, entry.pk, job.claim.fence)
    job.mirror.push({ref: ("", sha)})
    allocations = [item.as_dict() for item in staged.allocations]
    with job.claim.writing() as entry:
        if ledger.takes_reserved(entry, allocations):
            return transitions.requeue(entry, "One of its numbers was reserved meanwhile.")
        entry.candidate = entry.candidates.create(
            base_sha=job.base, sha=sha, ref=ref, allocations=allocations
        )
        entry.findings = [finding.as_dict() for finding in staged.findings]
        transitions.release(entry)
        transitions.move(entry, State.VERIFYING, base=job.base, commit=sha, allocations=allocations)
        return None


def verify(job: Job) -> None:
    candidate = job.candidate()
    change, tree = job.change(), Tree(job.mirror.git, candidate.sha)

    def work(layout: Layout, bench: Workbench) -> Sequence[Finding]:
        proofs = list(verifying.prove(change, tree, layout, bench, job.entry.waived))
        with job.claim.writing():
            candidate.proofs = [proof.as_dict() for proof in proofs]
            candidate.save(update_fields=["proofs"])
        findings = [finding for proof in proofs for finding in proof.findings]
        reject_errors(findings)
        verifying.run_verify_commands(change, tree, layout, bench)
        if job.contract:
            with blame_by(lambda: bench.try_setup(change.onto)):
                verdicts = list(run_commands(job.contract, change, tree, layout, bench))
            _hold_to_contract(job, verdicts, earlier=job.entry.verdicts)
        return findings

    findings = job.with_config(change, work)
    with job.claim.writing() as entry:
        candidate.verified_at = clock.now()
        candidate.save(update_fields=["verified_at"])
        add_findings(entry, findings)
        transitions.release(entry)
        entry.reason = None
        entry.save()
        transitions.note(entry, "verified", commit=candidate.sha)


def land(job: Job) -> None:
    if job.entry.state == State.LANDING:
        return _settle_unknown_push(job, "The push that was begun did not arrive.")
    candidate = job.candidate()
    watching.look(job.queue, job.mirror)
    commits = own_commits(job.change().git, head=job.entry.head_sha, tip=job.base)
    # A pause, a hold, a cancellation or a target that has moved would by now have raised the fence.
    with job.claim.writing() as entry:
        require_own_work(entry, commits)
        Judge(entry.queue).refresh(entry)
        if not entry.needs_approval:
            transitions.move(entry, State.LANDING, old=candidate.base_sha, new=candidate.sha)
    if entry.needs_approval:
        raise ClaimLost
    target = job.queue.target
    try:
        job.mirror.push(
            {target.ref: (candidate.base_sha, candidate.sha), candidate.ref: (candidate.sha, "")}
        )
    except RemoteUnavailable as refusal:
        return _settle_unknown_push(job, f"The remote did not take the push: {refusal}", refusal)
    return watching.observe(job.queue, job.mirror.git, candidate.sha, clock.now())


def add_findings(entry: Entry, findings: Sequence[Finding]) -> None:
    told = [finding.as_dict() for finding in findings]
    entry.findings = [*(old for old in entry.findings if old not in told), *told]


def _hold_to_contract(job: Job, verdicts: list[Verdict], *, earlier: list[dict[str, str]]) -> None:
    told = [*earlier, *(verdict.as_dict() for verdict in verdicts)]
    with job.claim.writing() as entry:
        entry.verdicts = list({one["field"]: one for one in told}.values())
        entry.save(update_fields=["verdicts"])
    enforce(verdicts)


def _settle_unknown_push(job: Job, why: str, refusal: RemoteUnavailable | None = None) -> None:
    """Once its ref is gone no push of the candidate can succeed, so what a look sees is final."""
    candidate = job.entry.candidate
    assert candidate is not None
    was_there = _delete_ref(job, candidate)
    tip = watching.look(job.queue, job.mirror)
    with job.claim.writing() as entry:
        if tip != candidate.base_sha:
            return transitions.overtake(entry)
        transitions.requeue(entry, printable(why))
        if refusal and was_there:
            hint = f"Allow FactoryOps to push to {job.queue.target.branch}. The entry tries again."
            transitions.back_off(entry, Finding("unavailable", why, hint))
        return None


def _delete_ref(job: Job, candidate: Candidate) -> bool:
    try:
        job.mirror.push({candidate.ref: (candidate.sha, "")})
    except RemoteUnavailable:
        # Moved to another commit is as good as gone, since the landing push expects this one.
        if job.mirror.list_refs(candidate.ref).get(candidate.ref) == candidate.sha:
            raise
        return False
    return True


def _reclassify(job: Job, change: Change, layout: Layout, further: Collection[str] = ()) -> None:
    """What an entry changes depends on where the target is, so it may differ from at submission."""
    lanes, paths = layout.lanes(change.paths), [*change.paths, *further]
    facts = gather(job.queue, change, layout, [*further, *Facts.of(job.entry).further_paths])
    with job.claim.writing() as entry:
        entry.namespaces = layout.concerned(change.paths)
        protected = {*entry.protected_paths, *map(printable, gates.protected_paths(paths))}
        is_moved = lanes != entry.lanes
        entry.paths, entry.lanes, entry.protected_paths = change.paths, lanes, sorted(protected)
        entry.review_facts = facts.as_dict()
        entry.save()
        Judge(entry.queue).refresh(entry)
        if is_moved:
            entry.placed_at = None
            transitions.requeue(entry, f"Its lanes are now {', '.join(lanes)}.")
    if is_moved or entry.needs_approval:
        raise ClaimLost
