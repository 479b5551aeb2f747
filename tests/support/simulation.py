"""The real planner, driving a model of workers, git and a test suite. A tree is a set of ids."""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from queues.landing import shrinking
from queues.landing.planner import plan
from queues.landing.snapshots import EntrySnapshot, QueueSnapshot, VerificationSnapshot
from queues.states import State

START = datetime(2030, 1, 1, tzinfo=UTC)
FRESH = {"candidate": None, "stacked_on": None, "verified_at": None, "verification": None}
FRESH |= {"has_failed": False, "is_claimed": False, "is_proven": False}
FRESH |= {"train_place": None, "lands_with": None}


@dataclass
class Work:
    row: EntrySnapshot
    fails_proof: bool = False
    fails_suite: bool = False
    clashes_with: int | None = None
    proof_seconds: int = 0
    # What its candidate is built on: everything landed by then, and the stack.
    base: frozenset = frozenset()
    task: tuple | None = None
    proofs: int = 0
    # What its verification ran on.
    tree: frozenset = frozenset()


@dataclass
class Simulation:
    window: int
    # 0 is a repository with no commands.
    batch: int = 0
    slots: int = 1000
    suite_seconds: int = 10
    stage_seconds: int = 1
    live: dict = field(default_factory=dict)
    known: dict = field(default_factory=dict)
    landed: list = field(default_factory=list)
    ended: dict = field(default_factory=dict)
    # The trees on which the suite was started, and those that passed, with their scopes.
    runs: list = field(default_factory=list)
    passed: list = field(default_factory=list)
    pushes: int = 0
    second: int = 0
    ids: int = 0
    shrinkage: int = 0
    passed_at: datetime | None = None
    sound_at: datetime | None = None
    instants: int = 0
    is_changed: bool = False

    @property
    def now(self):
        self.instants += 1
        return START + timedelta(seconds=self.second, microseconds=self.instants)

    @property
    def tip(self):
        return str(len(self.landed))

    def new_id(self):
        self.ids += 1
        return self.ids

    def submit(self, lanes, paths, *, priority=0, scopes=(), is_emergency=False, **facts):
        number = len(self.known) + 1
        row = EntrySnapshot(number, State.QUEUED, f"b{number}", lanes, self.now, priority, scopes)
        row = replace(row, paths=paths, is_emergency=is_emergency)
        self.live[number] = self.known[number] = Work(row, **facts)
        self.is_changed = True
        return number

    def change(self, number, **facts):
        self.is_changed = True
        self.live[number].row = replace(self.live[number].row, **facts)

    def stop(self, number, **facts):
        self.live[number].task = None
        self.change(number, **{"is_claimed": False, **facts})

    def restart(self, number, state=State.QUEUED, **facts):
        self.stop(number, state=state, **FRESH, **facts)

    def end(self, number, how):
        assert number not in self.ended
        self.ended[number] = how
        del self.live[number]

    def run_dry(self, seconds=5000):
        while self.live and self.second < seconds:
            self.tick()
        assert not self.live, [work.row for work in self.live.values()]

    def tick(self):
        self.second += 1
        for number, work in list(self.live.items()):
            if work.task and work.task[1] <= self.second and number in self.live:
                finish = work.task[0]
                self.stop(number)
                finish(number, work)
                self.advance()
        if self.is_changed:
            self.advance()

    def advance(self):
        while self.act():
            pass
        self.is_changed = False
        rows = (work.row for work in self.live.values() if not work.row.has_failed)
        depths = Counter(key for row in rows if row.candidate for key in row.lane_keys)
        assert max(depths.values(), default=0) <= self.window

    def act(self):
        """Carry out one decision, and return whether there was any."""
        rows = [work.row for work in self.live.values()]
        window = shrinking.window_now(self.window, self.shrinkage)
        situation = QueueSnapshot(self.tip, self.now, window=window, passed_at=self.passed_at)
        batch = shrinking.batch_now(self.batch, self.shrinkage)
        situation = replace(situation, batch=batch, sound_at=self.sound_at)
        decisions = plan(rows, situation)
        assert self.second % 8 or plan(reversed(rows), situation) == decisions
        if sum(self.tidy(each) for each in decisions if each.wait or each.requeue):
            return True
        if any(self.tidy(decision) for decision in decisions):
            return True
        # As the workers do, it takes proofs first.
        due = sorted((d for d in decisions if d.step), key=lambda d: d.choice is not None)
        return any(getattr(self, f"begin_{each.step}")(each.entry, each) for each in due)

    def tidy(self, decision):
        number, work = decision.entry, self.live[decision.entry]
        if decision.wait and work.row.state is not State.WAITING:
            self.restart(number, State.WAITING, placed_at=None, overtaken=0, borrowed_lanes=())
        elif decision.requeue:
            self.restart(number)
        elif decision.reject:
            assert work.base <= set(self.landed), "it was blamed with others beneath it"
            self.end(number, "rejected")
        elif decision.joins_train:
            self.change(number, train_place=self.new_id(), returns_soon=not work.proof_seconds)
        elif decision.drops_verification:
            self.stop(number, verification=None, verified_at=None)
        elif decision.is_suspect:
            self.change(number, has_failed=True)
            self.shrinkage = shrinking.after_failure(self.batch, self.shrinkage)
        else:
            return False
        return True

    def start(self, number, finish, seconds):
        assert self.live[number].task is None
        self.live[number].task = (finish, self.second + seconds)
        self.change(number, is_claimed=True)
        return True

    def begin_stage(self, number, decision):
        work = self.live[number]
        placed_at = work.row.placed_at or self.now
        self.change(number, state=State.STAGING, placed_at=placed_at)
        self.change(number, stacked_on=decision.stacked_on)
        work.base = frozenset(self.landed) | self.stack(decision.stacked_on)
        return self.start(number, self.staged, self.stage_seconds)

    def holder(self, candidate):
        (work,) = (work for work in self.live.values() if work.row.candidate == candidate)
        return work

    def stack(self, candidate):
        row = self.holder(candidate).row if candidate else None
        return {row.id} | self.stack(row.stacked_on) if row else set()

    def staged(self, number, work):
        self.change(number, state=State.VERIFYING, candidate=self.new_id())
        if not work.proof_seconds:
            self.proved(number, work)
        self.look()

    def begin_verify(self, number, decision):
        verifying = (self.proved, self.verified, self.blamed)
        busy = sum(bool(work.task) and work.task[0] in verifying for work in self.live.values())
        work = self.live[number]
        if busy >= self.slots:
            return False
        if work.row.awaits_verdict:
            return self.begin_blame(number, work)
        if not decision.choice:
            work.proofs += 1
            return self.start(number, self.proved, work.proof_seconds)
        batch = decision.choice.take(self.slots - busy)
        assert len(batch.entries) <= self.batch
        top, beneath = self.live[batch.entries[-1]], list(map(self.holder, batch.stands_on))
        if self.makes_way([*beneath, top]):
            return True
        failed = (w.row.verification for w in self.live.values() if w.row.verification)
        since = next(
            (run.suspected_at for run in failed if run.id == decision.choice.bisects), None
        )
        run = VerificationSnapshot(self.new_id(), batch.entries, batch.stands_on, self.now)
        self.change(top.row.id, verification=replace(run, suspected_at=since))
        top.tree = frozenset([*self.landed, *(work.row.id for work in (*beneath, top))])
        self.runs.append(top.tree)
        return self.start(top.row.id, self.verified, self.suite_seconds)

    def makes_way(self, layers):
        for at, work in enumerate(layers):
            others = (other.row for other in layers[:at] if other.row.id not in work.base)
            if rival := next((row for row in others if row.paths & work.row.paths), None):
                row = work.row
                assert not {*row.lanes, *row.borrowed_lanes} & {*rival.lanes}
                staged = (other.row for other in self.live.values() if other.row.candidate)
                later = [one for one in staged if one.placed_at > row.placed_at]
                borrowed = {*row.borrowed_lanes, *rival.lanes}
                self.restart(row.id, borrowed_lanes=borrowed, placed_at=self.now, overtaken=0)
                for one in sorted(later, key=lambda one: one.placed_at):
                    if {*one.lanes} & {*row.lanes}:
                        self.change(one.id, placed_at=self.now)
                return True
        return False

    def proved(self, number, work):
        if any(self.known[one].fails_proof for one in (number, *work.base)):
            self.change(number, has_failed=True)
        elif self.batch:
            self.change(number, is_proven=True)
        else:
            self.change(number, verified_at=self.now)

    def scopes_of(self, numbers):
        return {scope for number in numbers for scope in self.known[number].row.scopes or [""]}

    def part(self, tree, scope):
        return frozenset(number for number in tree if scope in self.scopes_of([number]))

    def is_red(self, tree):
        works = (self.known[number] for number in tree)
        return any(work.fails_suite or work.clashes_with in tree for work in works)

    def verified(self, number, work):
        run = work.row.verification
        parts = [(scope, self.part(work.tree, scope)) for scope in self.scopes_of(run.batch)]
        if any(self.is_red(part) for _scope, part in parts):
            failed = replace(run, has_failed=True, suspected_at=run.suspected_at or self.now)
            return self.change(number, verification=failed)
        self.passed += parts
        self.passed_at, self.sound_at = self.now, max(self.sound_at or START, run.started_at)
        self.shrinkage -= bool(self.shrinkage and not run.suspected_at)
        return self.change(number, verified_at=self.passed_at)

    def begin_blame(self, number, work):
        base = work.tree - {number}
        assert base <= set(self.landed), "it was blamed with others beneath it"
        is_vouched = self.sound_at and self.sound_at > work.row.verification.suspected_at
        trees = [base] * (not (is_vouched and base)) + [frozenset([-number])] * bool(base)
        self.runs += trees
        return self.start(number, self.blamed, self.suite_seconds * len(trees))

    def blamed(self, number, _work):
        self.end(number, "rejected")

    def begin_land(self, number, decision):
        if self.live[number].row.state is State.LANDING:
            # Its worker died, and the push did not arrive.
            self.restart(number)
            return True
        assert all(other.row.state is not State.LANDING for other in self.live.values())
        batch = [self.live[key].row for key in (*decision.beneath, number)]
        others = [w.row for w in self.live.values() if w.row.placed_at and w.row not in batch]
        for row in (row for row in batch if not row.is_emergency):
            ahead = (one for one in others if one.placed_at < row.placed_at and not one.has_failed)
            assert not any({*one.lane_keys} & {*row.lane_keys} for one in ahead), "out of order"
        for member in decision.beneath:
            self.change(member, state=State.LANDING, lands_with=number)
        self.change(number, state=State.LANDING)
        return self.start(number, self.pushed, self.stage_seconds)

    def pushed(self, number, top):
        members = [work for work in self.live.values() if work.row.lands_with == number]
        batch = [*sorted(members, key=lambda work: work.row.train_place), top]
        assert top.row.verified_at
        self.pushes += 1
        for work in batch:
            self.land(work)
        for scope in self.scopes_of(work.row.id for work in batch) if self.batch else ():
            assert (scope, self.part(self.landed, scope)) in self.passed, "it had not passed"
        self.look()

    def land(self, work):
        row = work.row
        assert not work.fails_proof
        assert work.base <= set(self.landed), "it landed before what it stands on"
        assert not self.is_outdated(work), "it was carried over something that concerns it"
        self.landed.append(row.id)
        self.end(row.id, "landed")
        for key, other in self.live.items():
            if other.row.stacked_on == row.candidate:
                self.change(key, stacked_on=None)
            if run := other.row.verification:
                rest = [candidate for candidate in run.stands_on if candidate != row.candidate]
                self.change(key, verification=replace(run, stands_on=rest))

    def look(self):
        for number, work in self.live.items():
            is_staged = work.row.state is State.VERIFYING and not work.row.awaits_verdict
            if is_staged and self.is_outdated(work):
                self.restart(number, overtaken=work.row.overtaken + 1)
            if work.row.fits_tip != self.tip:
                self.change(number, fits_tip=self.tip)

    def is_outdated(self, work):
        own = {*work.row.paths, *work.row.lanes} - {"general"}
        drift = (self.known[one].row for one in set(self.landed) - work.base)
        return any(own & {*row.paths, *row.lanes} for row in drift)
