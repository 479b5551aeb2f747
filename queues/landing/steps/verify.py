"""Run the proofs and the repository's commands on the candidate."""

from collections.abc import Sequence

from queues.engine.config import QueueConfig
from queues.engine.contract.running import run_commands
from queues.engine.findings import Finding
from queues.engine.pipeline import verifying
from queues.engine.pipeline.layout import Layout
from queues.engine.workbench import Workbench, blame_by
from queues.landing import (
    backoff,
    forge_checks,
    staging_branches,
    transitions,
)
from queues.landing.job import Job
from queues.landing.outcomes import Done, Outcome
from queues.states import Step
from registry.remotes.tree import Tree


def verify(job: Job) -> Outcome:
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
            job.enforce_contract(verdicts, earlier=job.entry.verdicts)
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
            backoff.after_success(entry, Step.VERIFY)
            transitions.pass_verification(entry)
    return Done()
