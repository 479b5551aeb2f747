"""The part of a verification that is the forge's. It is followed by polls, and holds no worker."""

from collections.abc import Sequence
from datetime import timedelta

from accounts import clock
from queues.engine.findings import Finding, listing
from queues.landing import backoff, batches, transitions
from queues.models import Entry, Verification
from queues.pulls import checks
from queues.pulls.syncing import ForgeSnapshot, wait_for_target
from queues.states import Step
from registry.remotes.forges.types import Outcome, Result


def take_results(entry: Entry, snapshot: ForgeSnapshot, on_base: Sequence[Result]) -> bool:
    """Whether its checks have passed. `on_base` is needed after a failure on the target itself."""
    verification, results = batches.verification_of(entry), snapshot.results
    verification.checks = checks.as_rows(results)
    verification.save(update_fields=["checks"])
    if failed := checks.having(Outcome.FAILED, results):
        own = [base for result, base in zip(results, on_base, strict=False) if result in failed]
        _blame(entry, failed, own)
    elif unmet := checks.unmet(results):
        _wait_for(entry, unmet, is_busy=snapshot.is_busy)
    return not checks.unmet(results)


def is_overdue(entry: Entry, key: str = "checks_timeout") -> bool:
    verification = entry.verification
    if verification is None or verification.sent_at is None:
        return False
    return clock.now() - verification.sent_at > timedelta(seconds=verification.forge_policy[key])


def stands_on_others(entry: Entry) -> bool:
    return bool(entry.stacked_on_id or batches.verification_of(entry).stands_on)


def _fail(entry: Entry, finding: Finding) -> None:
    # One that an earlier version sent to the forge is in no train.
    if entry.is_in_train:
        return batches.fail(entry, finding)
    return transitions.fail(entry, [finding])


def _blame(entry: Entry, failed: Sequence[Result], on_base: Sequence[Result]) -> None:
    where = f"its merge with {entry.queue.target.branch}"
    # What is beneath it lands only if it passes, and only then is this one rejected.
    if stands_on_others(entry):
        return _fail(entry, checks.failure(failed[0], where))
    for result, base in zip(failed, on_base, strict=False):
        if base.outcome is Outcome.PASSED:
            return _fail(entry, checks.failure(result, where))
    if on_base and len(broken := checks.having(Outcome.FAILED, on_base)) == len(failed):
        return wait_for_target(entry, broken[0])
    if is_overdue(entry):
        message = f"{failed[0].name} failed, and CI never said whether the target passes it."
        return backoff.step_aside(entry, Step.VERIFY, Finding("unavailable", message, _hint(entry)))
    return None


def _wait_for(entry: Entry, unmet: Sequence[Result], *, is_busy: bool) -> None:
    missing = checks.having(Outcome.MISSING, unmet)
    # A job that waits for others may appear only when they have ended.
    is_stalled = bool(missing) and not is_busy
    own = Verification.objects.filter(pk=batches.verification_of(entry).pk)
    if skipped := checks.having(Outcome.SKIPPED, unmet):
        own.update(checks_never_came=True)
        message = f"CI skipped {listing(result.name for result in skipped)} on its merge."
        # One of the batch may have broken a job that it needs.
        batches.shrink(entry.queue)
        backoff.step_aside(entry, Step.VERIFY, Finding("unavailable", message, checks.SKIPPED_HINT))
    elif is_stalled and is_overdue(entry, "checks_appear_within"):
        own.update(checks_never_came=True)
        message = f"No check named {listing(result.name for result in missing)} has appeared."
        for member in batches.members(entry):
            backoff.step_aside(member, Step.VERIFY, Finding("unavailable", message, _hint(entry)))
    elif is_overdue(entry):
        message = f"Time ran out while it waited for {checks.described(unmet)}."
        hint = "See why in your CI, or raise `checks_timeout`."
        # One of the batch may be what hangs.
        batches.shrink(entry.queue)
        backoff.step_aside(entry, Step.VERIFY, Finding("unavailable", message, hint))


def _hint(entry: Entry) -> str:
    return (
        "Have the workflow run on pushes to `factoryops/staging/**`, with no path filter. Check "
        f"the names in `checks`. `factoryops doctor --repo {entry.queue.repository_name}` looks."
    )
