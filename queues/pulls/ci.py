"""The part of a verification that is the forge's. It is followed by polls, and holds no worker."""

from collections.abc import Sequence
from datetime import timedelta

from accounts import clock
from accounts.actors import SERVICE
from queues.engine.change import Change
from queues.engine.config import CONFIG_FILE, QueueConfig, read_config
from queues.engine.findings import Finding, Severity, Unavailable, listing
from queues.landing import nudges, transitions
from queues.landing.job import Job
from queues.models import Entry
from queues.pulls import checks, staging_branches
from queues.pulls.following import Sighting, wait_for_target
from registry.connections import link_of
from registry.remotes.forges.types import Outcome, Result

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
        missed = job.entry.candidates.filter(checks_never_came=True)
        is_mended = read_config(change.head).queue.checks != config.checks
        if is_mended and missed.filter(forge_policy__checks=config.checks).exists():
            raise Unavailable("The checks that the target's config names never appear.", "")


def leave_to_forge(entry: Entry, config: QueueConfig) -> None:
    candidate = entry.candidate
    assert candidate is not None
    candidate.sent_at, candidate.forge_policy = clock.now(), config.forge_policy()
    candidate.checks = checks.as_rows(Result(name, Outcome.MISSING) for name in config.checks)
    candidate.save(update_fields=["sent_at", "forge_policy", "checks"])
    transitions.release(entry)
    entry.reason = None
    entry.save()
    where = {"branch": staging_branches.name(entry.queue, candidate)} if config.checks else {}
    transitions.note(entry, "sent_to_forge", SERVICE, commit=candidate.sha, **where)
    nudges.forge(entry.queue.target.repository_id)


def take_results(entry: Entry, sighting: Sighting, on_base: Sequence[Result]) -> bool:
    """Whether its checks have passed. `on_base` is needed after a failure on the target itself."""
    candidate, results = entry.candidate, sighting.results
    assert candidate is not None
    candidate.checks = checks.as_rows(results)
    candidate.save(update_fields=["checks"])
    if failed := checks.having(Outcome.FAILED, results):
        own = [base for one, base in zip(results, on_base, strict=False) if one in failed]
        _blame(entry, failed, own)
    elif unmet := checks.unmet(results):
        _bear(entry, unmet, is_busy=sighting.is_busy)
    return not checks.unmet(results)


def is_overdue(entry: Entry, key: str = "checks_timeout") -> bool:
    candidate = entry.candidate
    if candidate is None or candidate.sent_at is None:
        return False
    return clock.now() - candidate.sent_at > timedelta(seconds=candidate.forge_policy[key])


def _blame(entry: Entry, failed: Sequence[Result], on_base: Sequence[Result]) -> None:
    assert entry.candidate is not None
    where = f"its merge with {entry.queue.target.branch}"
    # What is beneath it lands only if it passes, and only then is this one rejected.
    if entry.beneath_id:
        return transitions.fail(entry, [checks.failure(failed[0], where)])
    for result, base in zip(failed, on_base, strict=False):
        if base.outcome is Outcome.PASSED:
            return transitions.fail(entry, [checks.failure(result, where)])
    if on_base and len(broken := checks.having(Outcome.FAILED, on_base)) == len(failed):
        return wait_for_target(entry, broken[0])
    if is_overdue(entry):
        message = f"{failed[0].name} failed, and CI never said whether the target passes it."
        return transitions.step_aside(entry, Finding("unavailable", message, _hint(entry)))
    return None


def _bear(entry: Entry, unmet: Sequence[Result], *, is_busy: bool) -> None:
    assert entry.candidate is not None
    missing = checks.having(Outcome.MISSING, unmet)
    # A job that waits for others may appear only when they have ended.
    is_stalled = bool(missing) and not is_busy
    if is_stalled and is_overdue(entry, "checks_appear_within"):
        entry.candidate.checks_never_came = True
        entry.candidate.save(update_fields=["checks_never_came"])
        message = f"No check named {listing(one.name for one in missing)} has appeared."
        transitions.step_aside(entry, Finding("unavailable", message, _hint(entry)))
    elif is_overdue(entry):
        message = f"Time ran out while it waited for {checks.described(unmet)}."
        hint = "Raise `checks_timeout`, or list what is skipped by design in `skippable_checks`."
        transitions.step_aside(entry, Finding("unavailable", message, hint))


def _hint(entry: Entry) -> str:
    return (
        "Have the workflow run on pushes to `factoryops/staging/**`, with no path filter. Check "
        f"the names in `checks`. `factoryops doctor --repo {entry.queue.repository_name}` looks."
    )
