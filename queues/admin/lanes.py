"""Each lane of a queue in order, as its page shows it. It takes a fixed number of queries."""

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from accounts import clock
from accounts.actors import Actor
from queues.admin.actions import offered
from queues.admin.expected_numbers import expected_numbers
from queues.landing import scheduling, shrinking
from queues.models import Entry, Pause, Queue, Verification
from queues.states import State

MOST_ROWS = 100
_LANDINGS_CONSIDERED = 100
_RUNS_SHOWN = 12


@dataclass(frozen=True)
class Place:
    entry: Entry
    position: int | None
    so_far: str
    expected: str
    buttons: dict[str, str]
    # Those that it expects, while it is not staged.
    numbers: list[str]


@dataclass
class Lane:
    name: str
    pauses: list[Pause] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)
    length: int = 0


@dataclass(frozen=True)
class Train:
    batch: int
    # The latest first, each with its outcome.
    runs: list[tuple[Verification, str]]


def lanes_of(queue: Queue, actor: Actor) -> list[Lane]:
    now = clock.now()
    entries = queue.entries.live().for_display().defer("findings").in_bulk()
    decisions, usual = scheduling.decide(queue, now), _usual_times(queue)
    lanes = {name: Lane(name) for name in queue.lanes}
    for pause in (pause for pause in queue.pauses.all() if pause.lane):
        lanes.setdefault(pause.lane, Lane(pause.lane)).pauses.append(pause)
    # One may have been submitted between the two reads.
    shown = [decision for decision in decisions.values() if decision.entry in entries]
    numbers = expected_numbers(queue, [entries[one.entry] for one in shown if one.position])
    for decision in sorted(shown, key=lambda decided: decided.position is None):
        entry, position = entries[decision.entry], decision.position
        for name in entry.lanes:
            lane = lanes.setdefault(name, Lane(name))
            lane.length += 1
            if lane.length <= MOST_ROWS:
                left = _expected(entry, position, usual.get(name), queue.window or 1, now)
                so_far = _span(now - entry.submitted_at)
                buttons, own = offered(actor, entry), numbers.get(entry.pk, [])
                lane.places.append(Place(entry, position, so_far, left, buttons, own))
    return list(lanes.values())


def train_of(queue: Queue) -> Train:
    in_hand = set(queue.entries.live().values_list("candidate__verification", flat=True))
    latest = queue.verifications.exclude(batch=[]).order_by("-pk")[:_RUNS_SHOWN]
    runs = [
        (run, "stopped" if run.outcome == "running" and run.pk not in in_hand else run.outcome)
        for run in latest
    ]
    return Train(shrinking.batch_now(queue.batch, queue.shrinkage), runs)


def _usual_times(queue: Queue) -> dict[str, timedelta]:
    """By lane, the median from being staged to having landed."""
    landed = queue.entries.filter(state=State.LANDED).order_by("-pk")[:_LANDINGS_CONSIDERED]
    seconds = defaultdict(list)
    for lanes, start, end in landed.values_list("lanes", "placed_at", "outcome__ended_at"):
        if start and end:
            for lane in lanes:
                seconds[lane].append((end - start).total_seconds())
    return {lane: timedelta(seconds=statistics.median(each)) for lane, each in seconds.items()}


def _expected(
    entry: Entry, position: int | None, usual: timedelta | None, window: int, now: datetime
) -> str:
    if position is None or usual is None:
        return "unknown"
    left = usual * math.ceil(position / window) - (now - (entry.placed_at or now))
    return f"in about {_span(left)}" if left > timedelta(0) else "later than usual"


def _span(time: timedelta) -> str:
    seconds = max(round(time.total_seconds()), 1)
    if seconds < 120:
        return f"{seconds} s"
    return f"{round(seconds / 60)} min" if seconds < 7200 else f"{round(seconds / 3600)} h"
