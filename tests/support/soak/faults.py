"""Things that go wrong, done to running stacks and their remote."""

import os
import shutil
import signal
import threading
import uuid
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress

import psutil

from tests.support.soak.service import CLAIM_SECONDS, DISK_MEGABYTES, resize_disk
from tests.support.stack import alive

_WORKERS = ("control", "staging", "verifying")
_STEP_QUEUES = _WORKERS[1:]
# By then beat has ticked too.
_PAST_A_CLAIM = CLAIM_SECONDS + 1
_WEIGHTS = {}


class Missed(Exception):
    """What it was to strike is not there. It does not count, and is tried again."""


def fault(weight):
    def register(method):
        _WEIGHTS[method.__name__] = weight
        return method

    return register


class Faults:
    """Each fault has struck, and is over, when its method returns. Several run at once."""

    def __init__(self, service, remote, traps):
        self._service, self._remote, self._traps = service, remote, traps
        self._locks, self._own = defaultdict(threading.Lock), threading.local()
        # By kind: all that struck, and those at which an entry was live or a step was claimed.
        self.struck, self.met_entries, self.met_steps = Counter(), Counter(), Counter()

    @property
    def kinds(self):
        """All that can be had here."""
        has_redis, has_disk = self._service.redis, self._service.stacks[0].home.is_mount()
        can = {"redis_killed": has_redis, "message_cut_short": not has_redis, "disk_full": has_disk}
        return [kind for kind in _WEIGHTS if can.get(kind, True)]

    def plan(self, count, chance):
        """Each kind once, and as many more as it takes."""
        weights = [_WEIGHTS[kind] for kind in self.kinds]
        planned = [*self.kinds, *chance.choices(self.kinds, weights, k=count - len(self.kinds))]
        return chance.sample(planned, len(planned))

    def inject(self, kind, chance):
        """Returns once it has struck."""
        self._own.chance = chance

        def attempt():
            self._own.met = None
            with suppress(Missed, psutil.NoSuchProcess, ProcessLookupError):
                getattr(self, kind)()
            return self._own.met

        met = self._service.until(attempt, every=0.1)
        with self._locks["counts"]:
            self.struck[kind] += 1
            self.met_entries[kind] += bool(met.live)
            self.met_steps[kind] += bool(met.claimed)

    @fault(7)
    def worker_killed(self):
        self._signal(self._busy_child(*_WORKERS), signal.SIGKILL)

    @fault(3)
    def worker_told_to_stop(self):
        self._signal(self._busy_child(*_WORKERS), signal.SIGTERM)

    @fault(4)
    def worker_killed_as_it_stages(self):
        self._kill_at("candidate")

    @fault(4)
    def worker_killed_as_it_verifies(self):
        self._kill_at("verify")

    @fault(2)
    def worker_killed_as_it_resolves(self):
        self._kill_at("resolve")

    @fault(2)
    def worker_killed_and_its_push_arrives(self):
        self._kill_at("landing")

    @fault(1)
    def worker_killed_and_its_push_is_lost(self):
        self._kill_at("landing", then="exit 1")

    @fault(1)
    def worker_killed_and_its_push_comes_late(self):
        self._kill_at("landing", holding=CLAIM_SECONDS + 2 * self._own.chance.random())

    @fault(2)
    def worker_frozen(self):
        with self._frozen(self._busy_child(*_WORKERS)):
            self._service.pause(_PAST_A_CLAIM)

    @fault(2)
    def worker_frozen_as_it_pushes(self):
        moment = self._own.chance.choice(("candidate", "landing"))
        with self._at(moment) as (_trap, caught), self._frozen(self._worker_of(caught)):
            self._service.pause(_PAST_A_CLAIM)

    @fault(2)
    def worker_frozen_as_it_verifies(self):
        """It wakes with a result, for a target that has moved."""
        with self._at("verify") as (trap, caught), self._frozen(self._worker_of(caught)):
            trap.release()
            self._remote.push_outside()
            self._service.pause(_PAST_A_CLAIM)

    @fault(4)
    def command_killed(self):
        with self._at(self._own.chance.choice(("verify", "verify", "resolve"))) as (_trap, caught):
            self._signal(caught.process, signal.SIGKILL)

    @fault(3)
    def beat_killed(self):
        self._signal(self._busy_child("beat"), signal.SIGKILL)

    @fault(1)
    def web_server_killed(self):
        self._signal(self._busy_child("web", stack=self._service.stacks[0]), signal.SIGKILL)

    @fault(8)
    def message_lost(self):
        self._take_message()

    @fault(6)
    def message_repeated(self):
        deliver = self._take_message()
        for delay in (0, 0, self._own.chance.random()):
            self._service.pause(delay)
            deliver()

    @fault(3)
    def message_cut_short(self):
        self._take_message()(self._own.chance.randrange(200))

    @fault(2)
    def redis_killed(self):
        with self._alone("redis"):
            self._await_step()
            self._strike()
            self._service.redis.stop()
            self._service.redis.start()

    @fault(2)
    def postgres_crashed(self):
        postgres = self._busy_child("postgres", stack=self._service.stacks[0])
        self._signal(postgres, signal.SIGQUIT)

    @fault(8)
    def transaction_cut_off(self):
        sql = (
            "SELECT FROM pg_stat_activity WHERE CASE WHEN usename = 'factoryops' "
            "AND backend_xid IS NOT NULL THEN pg_terminate_backend(pid) END"
        )
        self._await_step()
        self._strike(self._service.until(lambda: self._service.query(sql), 2))

    @fault(3)
    def disk_full(self):
        home = self._own.chance.choice(self._service.stacks).home
        with self._alone(home):
            self._await_step()
            spare = self._own.chance.choice((0, 20_000, 60_000))
            self._strike(resize_disk(home, shutil.disk_usage(home).used + spare))
            try:
                self._service.pause(1)
            finally:
                assert resize_disk(home, f"{DISK_MEGABYTES}m")

    @fault(4)
    def remote_down(self):
        self._trouble_remote(hangs=False, seconds=0.5)

    @fault(2)
    def remote_hangs(self):
        self._trouble_remote(hangs=True, seconds=1.5)

    @fault(8)
    def remote_cuts_connections(self):
        self._await_step()
        self._strike(self._service.until(self._remote.cut, 2, every=0.01))

    @fault(4)
    def remote_refuses_a_push(self):
        with self._at(self._own.chance.choice(("candidate", "landing"))) as (trap, _caught):
            self._strike()
            trap.release("exit 1")

    @fault(4)
    def remote_drops_its_answer(self):
        with self._at(self._own.chance.choice(("candidate", "landing"))) as (_trap, caught):
            self._strike(self._remote.cut({parent.pid for parent in caught.process.parents()}))

    @fault(1)
    def download_stalls(self):
        """For longer than a submission waits."""
        with self._at("download"):
            self._strike()
            self._service.pause(3.5)

    @fault(3)
    def download_cut_short(self):
        with self._at("download") as (trap, _caught):
            self._strike()
            trap.release(f"kept={self._own.chance.randrange(30, 100)}")

    @fault(3)
    def candidate_deleted(self):
        self._await_step()
        sql = "SELECT ref FROM queues_candidate c JOIN queues_entry e ON e.candidate_id = c.id "
        rows = self._service.query(f"{sql} WHERE state IN ('verifying', 'landing') ORDER BY ref")
        if rows:
            (ref,) = self._own.chance.choice(rows)
            # With an old value, it fails if there is no such ref.
            self._strike(self._remote.try_git("update-ref", "-d", ref, ref))

    @fault(2)
    def target_pushed_to(self):
        self._await_step()
        self._strike(self._remote.push_outside())

    @fault(1)
    def target_pushed_to_as_a_batch_lands(self):
        with self._at("landing"):
            self._strike(self._remote.push_outside())

    @fault(2)
    def target_pushed_to_as_it_is_verified(self):
        """Unless it is stopped, the outdated run passes while the next one is still going."""
        service = self._service
        with self._at("verify") as (outdated, caught), self._traps.set("verify") as next_run:
            self._strike(self._remote.push_outside())
            is_going_on = lambda: alive([caught.process])  # noqa: E731
            service.until(lambda: next_run.caught() or not is_going_on(), 20)
            if not service.until(lambda: not is_going_on(), _PAST_A_CLAIM):
                ended = service.view.ended
                outdated.release()
                service.until(lambda: service.view.ended > ended, 20)

    @fault(2)
    def target_rewound(self):
        """By one commit of someone else's, which the queue has seen."""
        self._await_step()
        if pushed := self._remote.push_outside():
            old, new = pushed
            has_seen = self._service.until(lambda: self._service.view.tip == new, 5)
            self._strike(has_seen and self._remote.move_target(new, old))

    def _strike(self, has_struck=True):
        if not has_struck:
            raise Missed
        self._own.met = self._service.view

    def _await_step(self):
        self._service.until(lambda: self._service.view.claimed)
        self._service.pause(self._own.chance.random() / 10)

    def _signal(self, process, number):
        if not alive([process]):
            raise Missed
        process.send_signal(number)
        self._strike()

    def _busy_child(self, *names, stack=None):
        self._await_step()
        stack = stack or self._own.chance.choice(self._service.stacks)
        return self._child(stack, self._own.chance.choice(names))

    def _child(self, stack, name):
        if pid := stack.facts["children"].get(name):
            process = psutil.Process(pid)
            # The id may have gone to a stranger.
            if stack.process.pid in {parent.pid for parent in process.parents()}:
                return process
        raise Missed

    def _worker_of(self, caught):
        """The worker that has started that command, or that push."""
        for stack in self._service.stacks:
            for name in _STEP_QUEUES:
                with suppress(Missed, psutil.NoSuchProcess):
                    worker = self._child(stack, name)
                    if caught.process.ppid() == worker.pid or _pushes(worker, caught.commit):
                        return worker
        raise Missed

    @contextmanager
    def _at(self, moment):
        with self._traps.set(moment) as trap:
            yield trap, self._service.until(trap.caught)

    @contextmanager
    def _alone(self, victim):
        """Or the first of two such faults to end would end both."""
        if not self._locks[victim].acquire(blocking=False):
            raise Missed
        try:
            yield
        finally:
            self._locks[victim].release()

    @contextmanager
    def _frozen(self, process):
        with self._alone(process.pid):
            self._signal(process, signal.SIGSTOP)
            try:
                yield
            finally:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def _kill_at(self, moment, *, holding=0, then=""):
        with self._at(moment) as (trap, caught):
            self._signal(self._worker_of(caught), signal.SIGKILL)
            self._service.pause(holding)
            trap.release(then)

    def _trouble_remote(self, *, hangs, seconds):
        self._await_step()
        with self._remote.troubled(hangs=hangs) as met:
            self._strike(met.wait(5))
            self._service.pause(seconds * self._own.chance.random())

    def _take_message(self):
        """One that asks for a step, before any worker has it. Returns what delivers it."""
        take = self._take_from_redis if self._service.redis else self._take_from_folder
        self._strike(deliver := self._service.until(take, 2, every=0.01))
        return deliver

    def _take_from_redis(self):
        redis = self._service.redis
        if taken := redis.ask("BRPOP", *_STEP_QUEUES, 1):
            return lambda: self._service.until(lambda: redis.ask("LPUSH", *taken))
        return None

    def _take_from_folder(self):
        folder = self._service.stacks[0].home / "broker"
        for name in os.listdir(folder):
            if name.endswith(tuple(f".{queue}.msg" for queue in _STEP_QUEUES)):
                with suppress(FileNotFoundError):
                    message = (folder / name).read_bytes()
                    (folder / name).unlink()
                    return lambda length=None: self._put(folder, name, message[:length])
        return None

    def _put(self, folder, name, message):
        def attempt():
            # The disk may be full.
            with suppress(OSError):
                (draft := folder / uuid.uuid4().hex).write_bytes(message)
                return draft.rename(folder / f"{draft.name}{name}")

        self._service.until(attempt)


def _pushes(worker, commit):
    for child in worker.children() if commit else ():
        with suppress(psutil.NoSuchProcess):
            if any(word.startswith(f"{commit}:") for word in child.cmdline()):
                return True
    return False
