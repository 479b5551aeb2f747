"""Hand the rest of a verification to the forge, whose results the polls then follow."""

from django.db.models import Q

from accounts import clock
from accounts.actors import SERVICE
from queues.engine.change import Change
from queues.engine.config import CONFIG_FILE, QueueConfig, read_config
from queues.engine.findings import Finding, Severity, Unavailable, listing, printable
from queues.landing import batches, staging_branches, task_queues, transitions
from queues.landing.job import Job
from queues.models import Entry, Verification
from registry.connections import link_of
from registry.remotes.forges.types import Outcome

NOT_IN_SHADOW = Finding(
    "not_run",
    "The forge's checks were not run, since that takes a push.",
    severity=Severity.WARNING,
)


def require_forge(job: Job, config: QueueConfig, change: Change) -> None:
    repository = job.queue.target.repository
    if config.needs_forge and link_of(repository) is None:
        need = f"the checks {listing(config.checks)}" if config.checks else "pull requests"
        raise Unavailable(
            f"The config asks for {need}, and {repository} is connected to no forge.",
            f"An administrator runs `factoryops forge connect {repository} KIND`.",
        )
    # This has an approved config judged by its own checks, or a misspelt name could not be mended.
    if CONFIG_FILE in change.paths and job.entry.approved_by:
        own = Q(batch__contains=[job.entry.pk]) | Q(candidates__entry=job.entry)
        missed = Verification.objects.filter(own, checks_never_came=True)
        new = read_config(change.head).queue
        is_mended = (new.checks, new.skippable_checks) != (config.checks, config.skippable_checks)
        if is_mended and missed.filter(forge_policy__checks=config.checks).exists():
            raise Unavailable("The checks that the target's config names never run.", "")


def leave_to_forge(entry: Entry, config: QueueConfig) -> None:
    run = batches.verification_of(entry)
    run.checks = [
        {"name": printable(name), "outcome": Outcome.MISSING.value, "url": ""}
        for name in config.checks
    ]
    run.sent_at, run.forge_policy = clock.now(), config.forge_policy()
    run.save(update_fields=["checks", "sent_at", "forge_policy"])
    transitions.release(entry)
    entry.reason = None
    entry.save()
    where = {"branch": staging_branches.name(entry.queue, entry)} if config.checks else {}
    transitions.note(entry, "sent_to_forge", SERVICE, commit=run.sha, **where)
    task_queues.poll_soon(entry.queue.target.repository_id)
