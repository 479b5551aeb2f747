"""Decide the next step of each maintainer's retirement. No I/O, and no clock of its own."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from registry.models import Maintainer
from registry.ownership.maintainer_selectors import Kind, State
from registry.ownership.maintainer_states import (
    is_leaving_by_sweep,
    is_retirement_confirmed,
    time_allowed,
)

# A run halts when more than this many, and more than this share, are on their way out.
MANY, LARGE_SHARE = 5, 0.25
_HOUR = timedelta(hours=1)


@dataclass(frozen=True)
class RetirementFacts:
    now: datetime
    # The last request by anyone. Silence after it may be our own deafness.
    heard_at: datetime
    awake_since: datetime
    # Whether the last rot sweep read every repository's history, and not long ago.
    is_activity_known: bool = False
    # People are swept only while something hangs on them.
    owners: Collection[int] = ()


@dataclass(frozen=True)
class Step:
    to: State
    why: str


def last_sign_of_life(maintainer: Maintainer) -> datetime:
    """Presence counts for an agent. For a person only activity does."""
    seen = maintainer.last_seen_at if maintainer.kind == Kind.AGENT else None
    return max(filter(None, [maintainer.active_since, maintainer.last_activity_at, seen]))


def is_silent(agent: Maintainer, known: RetirementFacts) -> bool:
    if agent.kind != Kind.AGENT or agent.is_exempt or agent.state in (State.AWAY, State.RETIRED):
        return False
    return known.heard_at - max(last_sign_of_life(agent), known.awake_since) >= time_allowed(
        agent, "QUIET"
    )


def next_step(maintainer: Maintainer, known: RetirementFacts, has_handed_over: bool) -> Step | None:
    is_past = maintainer.due_at is not None and maintainer.due_at <= known.now
    if maintainer.state == State.AWAY:
        return Step(State.ACTIVE, "The absence has ended.") if is_past else None
    if maintainer.state == State.ACTIVE:
        return _notice(maintainer, known)
    if is_leaving_by_sweep(maintainer):
        quiet_for = maintainer.state_since - last_sign_of_life(maintainer)
        if maintainer.is_exempt or quiet_for < time_allowed(maintainer, "QUIET"):
            why = "They are exempt." if maintainer.is_exempt else "There is a sign of life."
            return Step(State.ACTIVE, why)
        if not _is_still_quiet(maintainer, known):
            return None
        if maintainer.state == State.NOTIFIED:
            is_over = is_past and not maintainer.is_mail_due
            return Step(State.RETIRING, "The grace has ended.") if is_over else None
    if maintainer.state == State.RETIRING and is_retirement_confirmed(maintainer):
        # They could hand nothing in while the service was down.
        had_time = known.now - known.awake_since >= min(time_allowed(maintainer, "HANDOVER"), _HOUR)
        if is_past and had_time:
            return Step(State.RETIRED, "The time for the hand-over has ended.")
        if has_handed_over and maintainer.asked_by:
            return Step(State.RETIRED, "Everything is handed over.")
    return None


def is_mass_event(newly: int, under_way: int, everyone: int) -> bool:
    return newly > 0 and newly + under_way > max(MANY, LARGE_SHARE * everyone)


def _notice(maintainer: Maintainer, known: RetirementFacts) -> Step | None:
    since = f"{last_sign_of_life(maintainer):%Y-%m-%d %H:%M} UTC"
    if is_silent(maintainer, known):
        return Step(State.NOTIFIED, f"{maintainer} has made no request since {since}.")
    is_judged = (
        maintainer.kind == Kind.PERSON
        and known.is_activity_known
        and maintainer.pk in known.owners
        and not maintainer.is_exempt
        # Otherwise their commits could not be told from a stranger's.
        and bool(maintainer.emails or maintainer.last_activity_at)
    )
    if is_judged and known.now - last_sign_of_life(maintainer) >= time_allowed(maintainer, "QUIET"):
        what = "no commit, landing, approval or confirmation"
        return Step(State.NOTIFIED, f"{maintainer} has made {what} since {since}.")
    return None


def _is_still_quiet(maintainer: Maintainer, known: RetirementFacts) -> bool:
    if maintainer.kind != Kind.AGENT:
        return known.is_activity_known
    # Someone else has got through since its time ran out, so it could have too.
    was_reachable = maintainer.due_at is not None and known.heard_at >= maintainer.due_at
    return was_reachable and is_silent(maintainer, known)
