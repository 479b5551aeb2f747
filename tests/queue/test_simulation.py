"""The real planner, driving a model of workers and git through seeded runs."""

import random
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

import pytest

from queues.landing.planner import EntrySnapshot, QueueSnapshot, plan
from queues.states import State, Step

START = datetime(2030, 1, 1, tzinfo=UTC)
FRESH = {"candidate": None, "stacked_on": None, "verified_at": None}
FRESH |= {"has_failed": False, "is_claimed": False}


@dataclass
class Work:
    row: EntrySnapshot
    is_bad: bool = False
    seconds: int = 3
    # What its commit is built on: everything landed by then, and the stack.
    base: frozenset = frozenset()
    task: tuple | None = None
    verifications: int = 0


@dataclass
class Simulation:
    window: int
    live: dict = field(default_factory=dict)
    known: dict = field(default_factory=dict)
    landed: list = field(default_factory=list)
    ended: dict = field(default_factory=dict)
    second: int = 0
    candidates: int = 0

    @property
    def now(self):
        return START + timedelta(seconds=self.second)

    @property
    def tip(self):
        return str(len(self.landed))

    def submit(self, lanes, paths, *, priority=0, **facts):
        number = len(self.known) + 1
        row = EntrySnapshot(
            number, State.QUEUED, f"b{number}", lanes, self.now, priority, paths=paths
        )
        self.live[number] = self.known[number] = Work(row, **facts)
        return number

    def change(self, number, **facts):
        self.live[number].row = replace(self.live[number].row, **facts)

    def restart(self, number, state=State.QUEUED, **facts):
        self.live[number].task = None
        self.change(number, state=state, **FRESH, **facts)

    def end(self, number, how):
        assert number not in self.ended
        self.ended[number] = how
        del self.live[number]

    def tick(self):
        self.second += 1
        for number, work in list(self.live.items()):
            if work.task and work.task[1] <= self.second and number in self.live:
                step, work.task = work.task[0], None
                self.change(number, is_claimed=False)
                getattr(self, step)(number, work)
                self.advance()
        self.advance()

    def advance(self):
        rows = [work.row for work in self.live.values()]
        situation = QueueSnapshot(self.tip, self.now, window=self.window)
        decisions = plan(rows, situation)
        assert plan(reversed(rows), situation) == decisions
        for decision in decisions:
            number, work = decision.entry, self.live[decision.entry]
            if decision.wait:
                self.restart(number, State.WAITING, placed_at=None, overtaken=0)
            elif decision.requeue:
                self.restart(number)
            if decision.reject:
                assert work.base <= set(self.landed), "it was blamed with others beneath it"
                self.end(number, "rejected")
            elif decision.step:
                self.begin(number, work, decision)
        for lane in {lane for row in rows for lane in row.lanes}:
            staged = [w for w in self.live.values() if w.row.candidate and lane in w.row.lanes]
            assert len(staged) <= self.window

    def begin(self, number, work, decision):
        assert work.task is None
        work.task = (
            decision.step,
            self.second + (work.seconds if decision.step is Step.VERIFY else 1),
        )
        work.verifications += decision.step is Step.VERIFY
        self.change(number, is_claimed=True)
        if decision.step is Step.STAGE:
            placed_at = work.row.placed_at or self.now
            self.change(
                number, state=State.STAGING, placed_at=placed_at, stacked_on=decision.stacked_on
            )
            work.base = frozenset(self.landed) | self.stack(decision.stacked_on)
        elif decision.step is Step.LAND:
            assert all(other.row.state is not State.LANDING for other in self.live.values())
            self.change(number, state=State.LANDING)

    def stack(self, candidate):
        if candidate is None:
            return set()
        (row,) = (work.row for work in self.live.values() if work.row.candidate == candidate)
        return {row.id} | self.stack(row.stacked_on)

    def stage(self, number, work):
        self.candidates += 1
        self.change(number, state=State.VERIFYING, candidate=self.candidates)
        self.look()

    def verify(self, number, work):
        if any(self.known[one].is_bad for one in (number, *work.base)):
            return self.change(number, has_failed=True)
        return self.change(number, verified_at=self.now)

    def land(self, number, work):
        row = work.row
        assert row.verified_at
        assert not work.is_bad
        assert work.base <= set(self.landed), "it landed before what it stands on"
        assert not self.is_outdated(work), "it was carried over something that concerns it"
        placed = (w.row for w in self.live.values() if w.row.placed_at and w is not work)
        ahead = (one for one in placed if (one.placed_at, one.id) < (row.placed_at, row.id))
        assert not any({*one.lanes} & {*row.lanes} for one in ahead), "it landed out of order"
        self.landed.append(number)
        self.end(number, "landed")
        for other in self.live.values():
            if other.row.stacked_on == row.candidate:
                self.change(other.row.id, stacked_on=None)
        self.look()

    def look(self):
        for number, work in self.live.items():
            if work.row.state is State.VERIFYING and self.is_outdated(work):
                self.restart(number, overtaken=work.row.overtaken + 1)
            self.change(number, fits_tip=self.tip)

    def is_outdated(self, work):
        own = {*work.row.paths, *work.row.lanes} - {"general"}
        drift = (self.known[one].row for one in set(self.landed) - work.base)
        return any(own & {*row.paths, *row.lanes} for row in drift)


@pytest.mark.parametrize("seed", range(8))
def test_every_entry_ends_in_order_and_no_bystander_is_rejected(seed):
    chance = random.Random(seed)
    for _ in range(10):
        queue = Simulation(window=chance.choice([1, 2, 4, 8]))
        for _ in range(40):
            if chance.random() < 0.6:
                queue.submit(
                    chance.choice([["general"], ["a"], ["a"], ["b"], ["a", "b"], ["b", "c"]]),
                    {f"file{chance.randrange(10)}"},
                    priority=chance.choice([0, 0, 1, -1]),
                    is_bad=chance.random() < 0.2,
                    seconds=chance.randint(1, 9),
                )
            open_ = [n for n, work in queue.live.items() if work.row.state is not State.LANDING]
            if open_ and (event := chance.random()) < 0.3:
                number = chance.choice(open_)
                if event < 0.05:
                    queue.end(number, "cancelled")
                elif event < 0.15:
                    queue.change(number, is_claimed=False)
                    queue.live[number].task = None
                else:
                    queue.change(number, is_held=not queue.live[number].row.is_held)
                queue.advance()
            queue.tick()
        for number in queue.live:
            queue.change(number, is_held=False)
        while queue.live and queue.second < 2000:
            queue.tick()

        assert queue.live == {}
        for number, how in queue.ended.items():
            assert how in ("cancelled", "rejected" if queue.known[number].is_bad else "landed")


@pytest.mark.parametrize(("shared_file", "verifications"), [("other", 1), ("README", 2)])
def test_a_busy_general_lane_never_starves_a_slow_migration(shared_file, verifications):
    queue = Simulation(window=8)
    slow = queue.submit(["db"], {"README"}, seconds=60)
    while slow in queue.live and queue.second < 200:
        if len(queue.live) < 10:
            queue.submit(["general"], {shared_file}, seconds=1)
        queue.tick()

    assert (queue.ended.get(slow), queue.known[slow].verifications) == ("landed", verifications)


def test_a_full_window_verifies_each_entry_once_and_side_by_side():
    queue = Simulation(window=16)
    for _ in range(16):
        queue.submit(["db"], {"schema"}, seconds=100)
    while queue.live:
        queue.tick()

    assert queue.landed == list(range(1, 17))
    assert {work.verifications for work in queue.known.values()} == {1}
    assert queue.second < 200
