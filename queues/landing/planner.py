"""Decide what each live entry of one queue does next. No I/O, and no clock of its own.

All lanes share one order. Going down it, an entry steps aside (it waits, and leaves its lanes),
works on the target, works on the candidate of an entry ahead, or stands in line.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Set
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from queues.states import State, Step

WHOLE_QUEUE = ""
PRIORITY_STEP = timedelta(minutes=10)


@dataclass(frozen=True)
class EntrySnapshot:
    """What the planner knows of an entry."""

    id: int
    state: State
    branch: str
    lanes: Collection[str]
    submitted_at: datetime
    priority: int = 0
    # When it was first staged.
    placed_at: datetime | None = None
    is_claimed: bool = False
    not_before: datetime | None = None
    candidate: int | None = None
    # The candidate that its work stands on, until that has landed.
    stacked_on: int | None = None
    # The last commit of the target onto which its candidate was found to carry.
    fits_tip: str = ""
    verified_at: datetime | None = None
    # Whose fault that is stays open until all that is beneath it has landed.
    has_failed: bool = False
    # It changes the rules, which those behind it must read from the target.
    changes_rules: bool = False
    needs_approval: bool = False
    # By someone else's hold on one of its namespaces.
    is_held: bool = False
    # The target's commit that was found to be broken.
    broken_tip: str = ""
    # It has met too many errors of ours, and waits for someone to have it tried again.
    is_given_up: bool = False
    # How often a carry was refused.
    overtaken: int = 0
    # Needed only of those that are overtaken or verified, and only while any is overtaken.
    paths: Set[str] = frozenset()
    # The code under which the forge's rules have it wait.
    forge_wait: str = ""
    # The rest of its verification is the forge's, and needs no worker.
    is_at_forge: bool = False
    # It goes first, whatever is paused or held.
    is_emergency: bool = False
    # It goes first, but for emergencies.
    is_revert: bool = False


@dataclass(frozen=True)
class QueueSnapshot:
    tip: str
    now: datetime
    paused_lanes: Collection[str] = ()
    window: int = 1
    is_remote_down: bool = False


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
    # The candidate on which it is to be staged. None is the target.
    stacked_on: int | None = None
    # Its failure has turned out to be its own.
    reject: bool = False


class _Place(NamedTuple):
    position: int
    # Whether there is one commit that holds all that is ahead of it, and which candidate that is.
    has_base: bool
    stacked_on: int | None


class _Lanes:
    """The entries that have been placed so far."""

    def __init__(self) -> None:
        self._lengths: Counter[tuple[str, str]] = Counter()
        self._last: dict[tuple[str, str], int] = {}
        # By entry: its candidate, and the entries that this holds.
        self._stacks: dict[int, tuple[int | None, set[int]]] = {}

    def place_of(self, entry: EntrySnapshot) -> _Place:
        position = 1 + max(self._lengths[lane] for lane in _lanes_of(entry))
        if top := self._top_for(entry):
            return _Place(position, True, top[0])
        return _Place(position, not self._ahead_of(entry), None)

    def add(self, entry: EntrySnapshot, *, is_requeued: bool) -> None:
        self._lengths.update(_lanes_of(entry))
        # Those behind one that has failed expect it to go, and keep no number free for it.
        if entry.has_failed and not is_requeued:
            return
        if entry.candidate is not None and not (is_requeued or entry.changes_rules):
            _candidate, held = self._top_for(entry) or (None, set())
            self._stacks[entry.id] = entry.candidate, {*held, entry.id}
        self._last |= dict.fromkeys(_lanes_of(entry), entry.id)

    def _ahead_of(self, entry: EntrySnapshot) -> set[int]:
        return {self._last[lane] for lane in _lanes_of(entry) if lane in self._last}

    def _top_for(self, entry: EntrySnapshot) -> tuple[int | None, set[int]] | None:
        ahead = self._ahead_of(entry)
        stacks = (self._stacks[other] for other in ahead if other in self._stacks)
        return next((stack for stack in stacks if ahead <= stack[1]), None)


def plan(entries: Iterable[EntrySnapshot], queue: QueueSnapshot) -> list[Decision]:
    ordered, lanes = sorted(entries, key=_rank), _Lanes()
    decisions = {}
    for entry in ordered:
        if code := _reason_to_wait(entry, queue):
            decisions[entry.id] = Decision(entry.id, wait=code)
        else:
            decisions[entry.id] = _next_step(entry, lanes.place_of(entry), queue)
            lanes.add(entry, is_requeued=decisions[entry.id].requeue)

    heads = [entry for entry in ordered if decisions[entry.id].position == 1]
    lander = None if queue.is_remote_down else _choose_lander(heads, decisions)
    return [
        replace(decision, step=None) if decision.step is Step.LAND and key != lander else decision
        for key, decision in decisions.items()
    ]


def _lanes_of(entry: EntrySnapshot) -> list[tuple[str, str]]:
    """Two commits of one branch keep their order, whatever lanes they are in."""
    return [("branch", entry.branch), *(("lane", name) for name in entry.lanes)]


def order_in_line(submitted_at: Any, priority: Any, entry_id: Any) -> tuple[Any, Any]:
    """The sort key of entries that are not yet staged. It takes values or SQL expressions."""
    return submitted_at - priority * PRIORITY_STEP, entry_id


def _rank(entry: EntrySnapshot) -> tuple[int, datetime, int]:
    if (entry.is_emergency or entry.is_revert) and entry.state is not State.LANDING:
        return 1 if entry.is_emergency else 2, entry.submitted_at, entry.id
    if entry.placed_at is not None:
        return 0 if entry.state is State.LANDING else 3, entry.placed_at, entry.id
    return 4, *order_in_line(entry.submitted_at, entry.priority, entry.id)


def _reason_to_wait(entry: EntrySnapshot, queue: QueueSnapshot) -> str | None:
    if entry.state is State.LANDING:
        return None
    if entry.forge_wait:
        return entry.forge_wait
    if entry.needs_approval:
        return "needs_approval"
    is_paused = any(lane in queue.paused_lanes for lane in (WHOLE_QUEUE, *entry.lanes))
    if (is_paused or entry.is_held) and not entry.is_emergency:
        return "paused" if is_paused else "held"
    if entry.broken_tip and entry.broken_tip == queue.tip:
        return "target_broken"
    if entry.is_given_up:
        return "internal_error"
    if entry.state is State.WAITING and _is_backing_off(entry, queue):
        return "unavailable"
    if queue.is_remote_down and entry.candidate is None and not entry.is_claimed:
        return "unavailable"
    return None


def _next_step(entry: EntrySnapshot, place: _Place, queue: QueueSnapshot) -> Decision:
    has_begun = entry.state in (State.STAGING, State.VERIFYING) or entry.has_failed
    is_displaced = has_begun and not (place.has_base and entry.stacked_on == place.stacked_on)
    requeue = entry.state is State.WAITING or is_displaced
    decision = Decision(entry.id, None, requeue, None, place.position, place.stacked_on)
    if (entry.is_claimed and not requeue) or _is_backing_off(entry, queue):
        return decision
    if requeue or entry.candidate is None:
        # What failed to stage on others is tried again only when it is alone.
        room = 1 if entry.has_failed and not requeue else queue.window
        is_due = place.has_base and place.position <= room
        return replace(decision, step=Step.STAGE if is_due else None)
    if entry.has_failed:
        return replace(decision, reject=place.position == 1 and entry.fits_tip == queue.tip)
    if entry.verified_at is None:
        return replace(decision, step=None if entry.is_at_forge else Step.VERIFY)
    return replace(decision, step=Step.LAND if place.position == 1 else None)


def _choose_lander(heads: list[EntrySnapshot], decisions: dict[int, Decision]) -> int | None:
    """One at a time: whoever has begun, or else the earliest verified."""
    ready = [e for e in heads if e.verified_at is not None and not decisions[e.id].requeue]
    if begun := [entry for entry in ready if entry.state is State.LANDING or entry.is_claimed]:
        return begun[0].id
    due = [entry for entry in ready if decisions[entry.id].step is Step.LAND]
    # Otherwise a slow entry could be overtaken for ever.
    if sheltered := next((e for e in heads if e.overtaken or e.is_emergency), None):
        due = [e for e in due if e is sheltered or e.paths.isdisjoint(sheltered.paths)]
    due.sort(key=lambda entry: (not entry.is_emergency, entry.verified_at or entry.submitted_at))
    return due[0].id if due else None


def _is_backing_off(entry: EntrySnapshot, queue: QueueSnapshot) -> bool:
    return entry.not_before is not None and entry.not_before > queue.now
