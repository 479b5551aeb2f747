"""When a step that met an outage or an error of ours is tried again, and when no longer.

Each try adds events, and perhaps a candidate and logs, so tries grow rare as an outage goes on.
The queue's row must be locked.
"""

from datetime import timedelta

from accounts import clock
from accounts.actors import SERVICE
from queues.engine.findings import Finding
from queues.landing import transitions
from queues.models import Entry, EntryClaim, Queue
from queues.states import State, Step

MOST_INTERNAL_ERRORS = 3
_REMOTE_FAILED = "The remote failed:"
# An outage is tried again in place this often, before the entry steps aside for others.
_QUICK_RETRIES = 2
_USUAL_SECONDS = 120
# That is half an hour's worth. After those, each delay is a quarter longer than the last.
_USUAL_RETRIES = 22
_LONGEST_SECONDS = 6 * 3600


def after_outage(entry: Entry, step: Step, reason: Finding) -> None:
    claim = entry.claim
    claim.failed_step, claim.outages = step, claim.outages + 1
    is_brief = claim.outages <= _QUICK_RETRIES and reason.code == "unavailable"
    _defer(entry, reason, _delay(claim.outages), keeps_place=is_brief)


def step_aside(entry: Entry, step: Step, reason: Finding) -> None:
    """For an outage that trying again at once would not mend."""
    claim = entry.claim
    claim.failed_step, claim.outages = step, claim.outages + 1
    _defer(entry, reason, max(_delay(claim.outages), _USUAL_SECONDS), keeps_place=False)


def after_internal_error(entry: Entry, step: Step, error: Exception) -> None:
    claim = entry.claim
    claim.failed_step = step
    claim.internal_errors = min(claim.internal_errors + 1, MOST_INTERNAL_ERRORS)
    reason = internal_error(entry, f" ({type(error).__name__}: {str(error)[:500]})")
    seconds = _USUAL_SECONDS if is_given_up(claim) else _delay(claim.internal_errors)
    _defer(entry, reason, seconds, keeps_place=not is_given_up(claim))


def after_success(entry: Entry, step: Step) -> None:
    """Only the step that failed counts: the ones before it succeed with every try."""
    claim = entry.claim
    if claim.failed_step != step:
        return
    if claim.outages > _QUICK_RETRIES:
        # Their outage is likely to be the same one.
        others = entry.queue.entries.live().filter(reason__code="unavailable")
        EntryClaim.objects.filter(entry__in=others).update(not_before=None)
    claim.failed_step, claim.outages, claim.internal_errors = "", 0, 0
    claim.save(update_fields=["failed_step", "outages", "internal_errors"])


def after_remote_returned(queue: Queue) -> None:
    delayed = queue.entries.live().filter(reason__message__startswith=_REMOTE_FAILED)
    EntryClaim.objects.filter(entry__in=delayed).update(not_before=None)


def is_given_up(claim: EntryClaim) -> bool:
    return claim.internal_errors >= MOST_INTERNAL_ERRORS


def is_delayed(entry: Entry) -> bool:
    """Whether asking for a retry would bring its next try forward."""
    claim = entry.claim
    if entry.state == State.LANDING:
        return claim.not_before is not None
    is_held_back = claim.broken_tip or claim.not_before or is_given_up(claim)
    return entry.state == State.WAITING and bool(is_held_back)


def clear(claim: EntryClaim) -> None:
    """Let its next step be tried at once. The caller saves it."""
    claim.not_before, claim.broken_tip, claim.internal_errors = None, "", 0


def internal_error(entry: Entry, detail: str = "") -> Finding:
    return Finding(
        "internal_error",
        f"FactoryOps failed in the step `{entry.claim.failed_step}`{detail}. "
        "The branch is not at fault.",
        f"The worker's log has the traceback. `factoryops retry {entry.pk}` tries again, and so "
        "does a restart.",
    )


def remote_outage(problem: str) -> Finding:
    hint = (
        "Check the remote, and its URL in `factoryops repo list`. The entry tries again by itself."
    )
    return Finding("unavailable", f"{_REMOTE_FAILED} {problem}", hint)


def _delay(tries: int) -> float:
    ceiling = _USUAL_SECONDS * 1.25 ** min(max(tries - _USUAL_RETRIES, 0), 100)
    return float(min(2 ** min(tries - 1, 100), ceiling, _LONGEST_SECONDS))


def _defer(entry: Entry, reason: Finding, seconds: float, *, keeps_place: bool) -> None:
    # Its push may have arrived, so it stays until the remote can say. All others wait for that.
    is_landing = entry.state == State.LANDING
    seconds = min(seconds, _USUAL_SECONDS) if is_landing else seconds
    entry.claim.not_before = clock.now() + timedelta(seconds=seconds)
    if not (keeps_place or is_landing):
        return transitions.wait(entry, reason)
    is_news = keeps_place or (entry.reason or {}).get("code") != reason.code
    transitions.release(entry)
    entry.reason = transitions.as_reason(reason)
    entry.save(update_fields=["reason"])
    if is_news:
        transitions.note(
            entry, "deferred", SERVICE, seconds=round(seconds), **transitions.as_reason(reason)
        )
    return None
