"""Put a batch together on all that is ahead of it, and run the repository's commands on that."""

from collections.abc import Sequence

from queues.engine.config import CONFIG_FILE, QueueConfig
from queues.engine.findings import CommandFailed, Finding
from queues.engine.pipeline.layout import Layout
from queues.engine.workbench import Workbench, excuse_if_certain
from queues.landing import assembly, batches, forge_checks, staging_branches, transitions
from queues.landing.job import Job
from queues.landing.outcomes import Done, Outcome
from queues.models import Verification
from registry.remotes.tree import Tree


def verify(job: Job) -> Outcome:
    run = batches.verification_of(job.entry)
    tip, layers = assembly.layers_up_to(job)
    change, commits = job.change(), assembly.assemble(job, layers, tip)
    first = next(at for at, layer in enumerate(layers) if layer.entry.pk in run.batch)
    base, commit = (Tree(job.mirror.git, commits[at]) for at in (first, -1))
    paths = base.changed_paths(commit)
    job.fetch_tags()

    def work(layout: Layout, bench: Workbench) -> tuple[Sequence[Finding], QueueConfig]:
        if not job.entry.is_shadow:
            forge_checks.require_forge(job, layout.config.queue, change)
        run.sha = commit.revision
        run.fingerprints = layout.scopes.fingerprints(commit, layout.scopes.touched(paths))
        _record_start(job, run, tip)
        suite = job.suite(layout, bench, layout.scopes.commands_for(paths))
        if not suite.commands:
            return [], layout.config.queue
        # Only a verdict at once lets a mend of the config be judged by its own.
        if CONFIG_FILE in change.paths:
            return suite.judge(change, commit, base), layout.config.queue
        title = f"verify, in a batch of {len(run.batch)}" if len(run.batch) > 1 else "verify"
        try:
            return suite.run_for(change, commit, base, title), layout.config.queue
        except CommandFailed as failed:
            excuse_if_certain(failed)
            raise

    try:
        findings, config = job.with_config(change, work)
    except CommandFailed as failed:
        with job.claim.writing() as entry:
            batches.fail(entry, failed)
        return Done()
    if config.checks and job.entry.is_shadow:
        findings = [*findings, forge_checks.NOT_IN_SHADOW]
    elif config.checks:
        staging_branches.push(job.queue, job.mirror, job.entry)
    with job.claim.writing() as entry:
        for member in batches.members(entry) if findings else ():
            transitions.add_findings(member, findings)
            member.save(update_fields=["findings"])
        if config.needs_forge and not entry.is_shadow:
            forge_checks.leave_to_forge(entry, config)
        else:
            batches.succeed(entry)
    return Done()


def _record_start(job: Job, run: Verification, tip: str) -> None:
    with job.claim.writing() as entry:
        assert entry.candidate is not None
        run.save(update_fields=["sha", "fingerprints"])
        entry.candidate.verification = run
        if entry.queue.tip == tip:
            entry.candidate.fits_tip = tip
            entry.candidate.save(update_fields=["fits_tip"])
        entry.verifications += 1
        entry.save(update_fields=["verifications"])
        batches.note_all(entry, "bisecting" if run.bisects_id else "batched")
