"""Run what is the candidate's own, in its lanes: the proofs, and its contract's tests."""

from collections.abc import Sequence

from queues.engine.contract.running import run_commands
from queues.engine.findings import CommandFailed, Finding, Rejected
from queues.engine.pipeline import verifying
from queues.engine.pipeline.layout import Layout
from queues.engine.workbench import Workbench, blame_by
from queues.landing import backoff, transitions
from queues.landing.job import Job
from queues.landing.outcomes import Done, Outcome
from queues.landing.steps.blame import require_sound_target
from queues.models import Entry
from queues.states import Step
from registry.remotes.tree import Tree


def prove(job: Job) -> Outcome:
    candidate = job.candidate()
    change, tree = job.change(), Tree(job.mirror.git, candidate.sha)
    paths = change.onto.changed_paths(tree)
    if job.contract:
        job.fetch_tags()

    def work(layout: Layout, bench: Workbench) -> tuple[Sequence[Finding], bool]:
        proofs = list(verifying.prove(change, tree, layout, bench, job.entry.waived))
        with job.claim.holding() as entry:
            candidate.proofs = [proof.as_dict() for proof in proofs]
            candidate.save(update_fields=["proofs"])
            if not layout.needs_train(paths):
                entry.verifications += 1
                entry.save(update_fields=["verifications"])
        findings = [finding for proof in proofs for finding in proof.findings]
        verifying.enforce(findings)
        if job.contract:
            with blame_by(lambda: bench.try_setup(change.onto)):
                verdicts = list(run_commands(job.contract, change, tree, layout, bench))
            try:
                job.enforce_contract(verdicts, earlier=job.entry.verdicts)
            except Rejected as rejection:
                # On a target that fails `verify`, the contract's tests say nothing of the author.
                if commands := layout.scopes.commands_for(paths):
                    suite = job.suite(layout, bench, commands)
                    require_sound_target(job, suite, change.onto, CommandFailed(rejection.finding))
                raise
        return findings, layout.needs_train(paths)

    findings, needs_train = job.with_config(change, work)
    with job.claim.writing() as entry:
        transitions.add_findings(entry, findings)
        finish(entry, needs_train=needs_train)
    return Done()


def finish(entry: Entry, *, needs_train: bool) -> None:
    assert entry.candidate is not None
    if not needs_train:
        backoff.after_success(entry, Step.VERIFY)
        return transitions.pass_verification(entry)
    entry.candidate.is_proven, entry.reason = True, None
    entry.candidate.save(update_fields=["is_proven"])
    entry.save()
    return transitions.release(entry)
