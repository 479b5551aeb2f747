"""Decide what each live entry of one queue does next. No I/O, and no clock of its own.

All lanes share one order. Going down it, an entry either steps aside (it waits, and leaves its
lanes), stands behind another, or is at the head of all its lanes and has a candidate. Stacking
would let more than the head have one; carry would add a case to `_next_step`.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from queues.landing.states import State, Step

WHOLE_QUEUE = ""
PRIORITY_STEP = timedelta(minutes=10)
# An entry restaged this often, for this long, has the other lanes wait until it is done.
STARVING_RESTAGES = 3
STARVING_AFTER = timedelta(minutes=10)


@dataclass(frozen=True)
class Standing:
    """What the planner knows of an entry."""

    id: int
    state: State
    branch: str
    lanes: Collection[str]
    submitted_at: datetime
    priority: int = 0
    # When it first reached the head of its lanes.
    placed_at: datetime | None = None
    is_claimed: bool = False
    not_before: datetime | None = None
    candidate_base: str | None = None
    verified_at: datetime | None = None
    needs_approval: bool = False
    # By someone else's hold on one of its namespaces.
    is_held: bool = False
    # The target's commit that was found to be broken.
    broken_tip: str = ""
    overtaken: int = 0


@dataclass(frozen=True)
class Situation:
    tip: str
    now: datetime
    paused_lanes: Collection[str] = ()


@dataclass(frozen=True)
class Decision:
    entry: int
    # The code under which it waits.
    wait: str | None = None
    # Whether it goes back to `queued`, dropping any candidate.
    requeue: bool = False
    step: Step | None = None
    # 1 is the head of its lanes.
    position: int | None = None


def plan(entries: Iterable[Standing], situation: Situation) -> list[Decision]:
    ordered = sorted(entries, key=_rank)
    decisions = {}
    ahead: Counter[tuple[str, str]] = Counter()
    for entry in ordered:
        if code := _reason_to_wait(entry, situation):
            decisions[entry.id] = Decision(entry.id, wait=code)
            continue
        # Two commits of one branch keep their order, whatever lanes they are in.
        lanes = [("branch", entry.branch), *(("lane", name) for name in entry.lanes)]
        position = 1 + max(ahead[lane] for lane in lanes)
        ahead.update(lanes)
        decisions[entry.id] = _next_step(entry, position, situation)

    lander = _choose_lander([e for e in ordered if not decisions[e.id].wait], decisions, situation)
    return [
        replace(decision, step=None) if decision.step is Step.LAND and key != lander else decision
        for key, decision in decisions.items()
    ]


def _rank(entry: Standing) -> tuple[int, datetime, int]:
    if entry.placed_at is not None:
        return 0 if entry.state is State.LANDING else 1, entry.placed_at, entry.id
    return 2, entry.submitted_at - entry.priority * PRIORITY_STEP, entry.id


def _reason_to_wait(entry: Standing, situation: Situation) -> str | None:
    if entry.state is State.LANDING:
        return None
    if entry.needs_approval:
        return "needs_approval"
    if any(lane in situation.paused_lanes for lane in (WHOLE_QUEUE, *entry.lanes)):
        return "paused"
    if entry.is_held:
        return "held"
    if entry.broken_tip and entry.broken_tip == situation.tip:
        return "target_broken"
    if entry.state is State.WAITING and _is_backing_off(entry, situation):
        return "unavailable"
    return None


def _next_step(entry: Standing, position: int, situation: Situation) -> Decision:
    is_outdated = entry.state is State.VERIFYING and entry.candidate_base != situation.tip
    is_displaced = position > 1 and entry.state in (State.STAGING, State.VERIFYING)
    requeue = entry.state is State.WAITING or is_outdated or is_displaced
    is_busy = entry.is_claimed and not requeue
    if position > 1 or is_busy or _is_backing_off(entry, situation):
        step = None
    elif requeue or entry.state in (State.QUEUED, State.STAGING):
        step = Step.STAGE
    else:
        step = Step.VERIFY if entry.verified_at is None else Step.LAND
    return Decision(entry.id, None, requeue, step, position)


def _choose_lander(
    entries: list[Standing], decisions: dict[int, Decision], situation: Situation
) -> int | None:
    """One at a time: whoever has begun, else one that is starving, else the earliest verified."""
    standing = [entry for entry in entries if decisions[entry.id].position == 1]
    ready = [e for e in standing if e.verified_at is not None and not decisions[e.id].requeue]
    begun = [entry for entry in ready if entry.state is State.LANDING or entry.is_claimed]
    starving = [entry for entry in standing if _is_starving(entry, situation)]
    due = [entry for entry in ready if decisions[entry.id].step is Step.LAND]
    due.sort(key=lambda entry: entry.verified_at or situation.now)
    return next((entry.id for entry in (*begun, *starving, *due)), None)


def _is_starving(entry: Standing, situation: Situation) -> bool:
    waited = situation.now - (entry.placed_at or situation.now)
    return entry.overtaken >= STARVING_RESTAGES and waited >= STARVING_AFTER


def _is_backing_off(entry: Standing, situation: Situation) -> bool:
    return entry.not_before is not None and entry.not_before > situation.now
