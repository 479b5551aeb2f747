"""Celery's pool of threads, in which a task that waits for a slow remote gives up its slot.

Otherwise a few remotes that accept connections and never answer would hold every slot.
"""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from celery.concurrency.base import BasePool, apply_target

from registry.remotes.waiting import current_slot

# Beyond its slots. Each holds a thread and one or two connections to the database.
MOST_WAITING_TASKS = 32
_PATIENCE_SECONDS = 0.1
# A verification that lost its slot may have to sit out another's whole test suite.
_VERIFYING_PATIENCE_SECONDS = 10


class Slots:
    def __init__(self, count: int, patience: float) -> None:
        self.count, self._patience = count, patience
        self._changed = threading.Condition()
        # By task: since when it has waited for a remote, or None while it works.
        self._holders: dict[object, float | None] = {}

    def acquire(self, task: object) -> None:
        with self._changed:
            while task not in self._holders and len(self._holders) >= self.count:
                if stalled := self._stalled_task():
                    del self._holders[stalled]
                else:
                    self._changed.wait(self._patience)
            self._holders[task] = None

    def release(self, task: object) -> None:
        with self._changed:
            self._holders.pop(task, None)
            self._changed.notify()

    @contextmanager
    def lending(self, task: object) -> Iterator[None]:
        # It never waits to get the slot back: the task may hold a lock, or be about to land.
        self._mark(task, time.monotonic())
        try:
            yield
        finally:
            self._mark(task, None)

    def _mark(self, task: object, waiting_since: float | None) -> None:
        with self._changed:
            if task in self._holders:
                self._holders[task] = waiting_since

    def _stalled_task(self) -> object | None:
        limit = time.monotonic() - self._patience
        waits = self._holders.items()
        return next((task for task, since in waits if since is not None and since < limit), None)


@dataclass(frozen=True)
class _TaskSlot:
    slots: Slots
    task: object

    @property
    def count(self) -> int:
        return self.slots.count

    def lending(self) -> AbstractContextManager[None]:
        return self.slots.lending(self.task)

    def acquire(self) -> None:
        self.slots.acquire(self.task)


class TaskPool(BasePool):
    signal_safe = False

    def __init__(self, limit: int, **options: Any) -> None:
        # Celery imports this module before Django is set up.
        from queues.landing.task_queues import VERIFYING

        super().__init__(limit, **options)
        verifies = VERIFYING in options["app"].amqp.queues.consume_from
        self._slots = Slots(limit, _VERIFYING_PATIENCE_SECONDS if verifies else _PATIENCE_SECONDS)
        self._threads = threading.Semaphore(limit + MOST_WAITING_TASKS)
        # Tasks line up for the one, so that the other starts a thread only for a task with a slot.
        self._admitting = ThreadPoolExecutor(1)
        self._running = ThreadPoolExecutor(limit + MOST_WAITING_TASKS)

    def on_apply(self, *task: Any, **callbacks: Any) -> None:
        self._admitting.submit(self._admit, partial(apply_target, *task, **callbacks))

    def on_stop(self) -> None:
        self._admitting.shutdown(cancel_futures=True)
        self._running.shutdown()

    def _admit(self, task: Callable[[], None]) -> None:
        self._threads.acquire()
        self._slots.acquire(task)
        self._running.submit(self._run, task)

    def _run(self, task: Callable[[], None]) -> None:
        current_slot.set(_TaskSlot(self._slots, task))
        try:
            task()
        finally:
            self._slots.release(task)
            self._threads.release()
