"""Decide what each live entry of one queue does next. No I/O, and no clock of its own.

All lanes share one order. Going down it, an entry steps aside (it waits, and leaves its lanes),
works on the target, works on the candidate of an entry ahead, or stands in line. Once its proofs
have passed, `train` plans its verification.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from queues.landing.snapshots import Decision, EntrySnapshot, QueueSnapshot
from queues.landing.train import plan_train
from queues.states import State, Step

WHOLE_QUEUE = ""
PRIORITY_STEP = timedelta(minutes=10)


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
        position = 1 + max(self._lengths[lane] for lane in entry.lane_keys)
        if top := self._top_for(entry):
            return _Place(position, True, top[0])
        return _Place(position, not self._ahead_of(entry), None)

    def add(self, entry: EntrySnapshot, *, is_requeued: bool) -> None:
        self._lengths.update(entry.lane_keys)
        # Those behind one that has failed expect it to go, and keep no number free for it.
        if entry.has_failed and not is_requeued:
            return
        if entry.candidate is not None and not (is_requeued or entry.changes_rules):
            _candidate, held = self._top_for(entry) or (None, set())
            self._stacks[entry.id] = entry.candidate, {*held, entry.id}
        self._last |= dict.fromkeys(entry.lane_keys, entry.id)

    def _ahead_of(self, entry: EntrySnapshot) -> set[int]:
        return {self._last[lane] for lane in entry.lane_keys if lane in self._last}

    def _top_for(self, entry: EntrySnapshot) -> tuple[int | None, set[int]] | None:
        ahead = self._ahead_of(entry)
        stacks = (self._stacks[other] for other in ahead if other in self._stacks)
        return next((stack for stack in stacks if ahead <= stack[1]), None)


def plan(entries: Iterable[EntrySnapshot], queue: QueueSnapshot) -> list[Decision]:
    ordered, lanes = sorted(entries, key=_rank), _Lanes()
    pushing = {None, *(entry.id for entry in ordered if entry.state is State.LANDING)}
    in_train: set[int | None] = {None}
    decisions = {}
    for entry in ordered:
        if code := _reason_to_wait(entry, queue):
            decisions[entry.id] = Decision(entry.id, wait=code)
            continue
        if not entry.is_fetched:
            decisions[entry.id] = _fetching(entry, queue)
            continue
        if entry.awaits_verdict:
            decisions[entry.id] = Decision(entry.id, position=1)
            continue
        decision = _next_step(entry, lanes.place_of(entry), queue, pushing)
        if entry.is_proven and not decision.requeue and entry.stacked_on in in_train:
            in_train.add(entry.candidate)
            decision = replace(decision, joins_train=entry.train_place is None)
        decisions[entry.id] = decision
        lanes.add(entry, is_requeued=decision.requeue)

    decisions |= plan_train(ordered, decisions, queue)
    lander = None if queue.is_remote_down else _choose_lander(ordered, decisions)
    return [
        replace(decision, step=None) if decision.step is Step.LAND and key != lander else decision
        for key, decision in decisions.items()
    ]


def order_in_line(submitted_at: Any, priority: Any, entry_id: Any) -> tuple[Any, Any]:
    """The sort key of entries that are not yet staged. It takes values or SQL expressions."""
    return submitted_at - priority * PRIORITY_STEP, entry_id


def _rank(entry: EntrySnapshot) -> tuple[int, datetime, int]:
    if entry.is_urgent and entry.state is not State.LANDING:
        return 1 if entry.is_emergency else 2, entry.submitted_at, entry.id
    if entry.placed_at is not None:
        return 0 if entry.state is State.LANDING else 3, entry.placed_at, entry.id
    return 4, *order_in_line(entry.submitted_at, entry.priority, entry.id)


def _reason_to_wait(entry: EntrySnapshot, queue: QueueSnapshot) -> str | None:
    if entry.state is State.LANDING:
        return None
    if entry.is_fetched and (code := _rule_against(entry, queue)):
        return code
    if entry.broken_tip and entry.broken_tip == queue.tip:
        return "target_broken"
    if entry.is_given_up:
        return "internal_error"
    if entry.state is State.WAITING and entry.is_backing_off(queue.now):
        return "unavailable"
    if queue.is_remote_down and entry.candidate is None and not entry.is_claimed:
        return "unavailable"
    return None


def _rule_against(entry: EntrySnapshot, queue: QueueSnapshot) -> str | None:
    if entry.forge_wait:
        return entry.forge_wait
    if entry.needs_approval:
        return "needs_approval"
    is_paused = any(lane in queue.paused_lanes for lane in (WHOLE_QUEUE, *entry.lanes))
    if (is_paused or entry.is_held) and not entry.is_emergency:
        return "paused" if is_paused else "held"
    return None


def _fetching(entry: EntrySnapshot, queue: QueueSnapshot) -> Decision:
    """It is in no lane yet, so a long download delays nobody."""
    is_due = not (entry.is_claimed or entry.is_backing_off(queue.now))
    step = Step.STAGE if is_due else None
    return Decision(entry.id, requeue=entry.state is State.WAITING, step=step)


def _next_step(
    entry: EntrySnapshot, place: _Place, queue: QueueSnapshot, pushing: Set[int | None]
) -> Decision:
    has_begun = entry.state in (State.STAGING, State.VERIFYING) or entry.has_failed
    is_displaced = has_begun and not (place.has_base and entry.stacked_on == place.stacked_on)
    requeue = entry.state is State.WAITING or is_displaced or entry.lands_with not in pushing
    decision = Decision(entry.id, None, requeue, None, place.position, place.stacked_on)
    if (entry.is_claimed and not requeue) or entry.is_backing_off(queue.now):
        return decision
    if requeue or entry.candidate is None:
        # What failed to stage on others is tried again only when it is alone.
        room = 1 if entry.has_failed and not requeue else queue.window
        is_due = place.has_base and place.position <= room
        return replace(decision, step=Step.STAGE if is_due else None)
    if entry.is_proven:
        return decision
    if entry.has_failed:
        return replace(decision, reject=place.position == 1 and entry.fits_tip == queue.tip)
    if entry.verified_at is None:
        return replace(decision, step=None if entry.is_at_forge else Step.VERIFY)
    return replace(decision, step=Step.LAND if place.position == 1 else None)


def _choose_lander(
    entries: Sequence[EntrySnapshot], decisions: Mapping[int, Decision]
) -> int | None:
    """One push at a time: whoever has begun, or else the earliest verified."""
    staying = [e for e in entries if decisions[e.id].position and not decisions[e.id].requeue]
    ready = [entry for entry in staying if entry.verified_at and not entry.lands_with]
    if begun := [entry for entry in ready if entry.state is State.LANDING or entry.is_claimed]:
        return begun[0].id
    due = [entry for entry in ready if decisions[entry.id].step is Step.LAND]
    heads = (entry for entry in entries if decisions[entry.id].position == 1)
    # Otherwise a slow entry could be overtaken for ever.
    shielded = (e for e in heads if (e.overtaken or e.is_emergency) and not e.has_failed)
    if sheltered := next(shielded, None):
        due = [entry for entry in due if not _overtakes(entry, sheltered, staying, decisions)]
    due.sort(key=lambda entry: (not entry.is_emergency, entry.verified_at or entry.submitted_at))
    return due[0].id if due else None


def _overtakes(
    lander: EntrySnapshot,
    sheltered: EntrySnapshot,
    entries: Sequence[EntrySnapshot],
    decisions: Mapping[int, Decision],
) -> bool:
    landing = {lander.id, *decisions[lander.id].beneath}
    if sheltered.id in landing:
        return False
    if lander.id in decisions[sheltered.id].beneath:
        runs = (entry.verification for entry in entries if entry.verification)
        # It has been put on top of this one with no conflict, or cannot be before this one lands.
        has_fitted = any(run.is_assembled and sheltered.id in run.batch for run in runs)
        beneath = (entry for entry in entries if entry.id in decisions[sheltered.id].beneath)
        if has_fitted or any(entry.changes_rules for entry in (sheltered, *beneath)):
            return False
    return any(entry.paths & sheltered.paths for entry in entries if entry.id in landing)
