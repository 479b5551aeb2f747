"""Keep so many attempts going. One thread claims, and each attempt has a thread of its own."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from factoryops.errors import CannotRun
from factoryops.loop.attempt import Attempt, Outcome
from factoryops.loop.fleet import Fleet, Stopped
from factoryops.loop.records import Record
from factoryops.loop.worktrees import Worktree
from factoryops.sdk.work_items import Claim

# A command that cannot work at all, as with a wrong key, would block the whole backlog.
_MOST_BLOCKED_IN_A_ROW = 5
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 5.0
_SECONDS_TO_STOP = 20


class Runner:
    def __init__(
        self, fleet: Fleet, agents: int, report: Callable[[Attempt, Outcome], None]
    ) -> None:
        self._fleet, self._agents, self._report = fleet, agents, report
        self._items = fleet.api.work_items
        self._attempts: dict[Attempt, threading.Thread] = {}
        self._ended: queue.Queue[tuple[Attempt, Outcome | Exception | None]] = queue.Queue()
        self._to_try_again: deque[int] = deque()
        self._blocked_in_a_row = 0
        self._error: Exception | None = None
        self._awaited: int | None = None

    def run(self, *, until_empty: bool) -> None:
        """After an error it claims no more, and raises that once the other attempts have ended."""
        try:
            self._tidy_up()
            pause = _SHORTEST_PAUSE
            while self._attempts or not self._error:
                try:
                    while self._has_room() and self._start_next():
                        pause = _SHORTEST_PAUSE
                    if until_empty and not self._attempts and self._is_empty():
                        return
                except CannotRun as error:
                    self._halt(error)
                has_news = self._take_news(timeout=pause)
                pause = _SHORTEST_PAUSE if has_news else min(2 * pause, _LONGEST_PAUSE)
            raise self._error
        finally:
            self._stop()

    def _tidy_up(self) -> None:
        """Remove what is left of the items that have landed by other hands."""
        for record in Record.all(self._fleet.folder):
            task_id = record.get("claim")["task_id"]
            found = self._items.page(self._fleet.repository, task_id=task_id)["results"]
            if (
                item := next((one for one in found if one["id"] == record.work_item), None)
            ) is None:
                message = f"{record.folder} is of another server or repository."
                raise CannotRun(message, "Remove it, or choose another folder with --worktrees.")
            if item["state"] == "landed" and not (
                record.in_progress.exists() or record.is_locked()
            ):
                with record.locked():
                    Worktree(self._fleet, record).remove()
                    record.remove()

    def _has_room(self) -> bool:
        busy = sum(not attempt.awaits_approval for attempt in self._attempts)
        return busy < self._agents and not self._error

    def _start_next(self) -> bool:
        own = {attempt.record.name for attempt in self._attempts}
        for record in Record.all(self._fleet.folder):
            if record.name not in own and record.in_progress.exists() and not record.is_locked():
                attempt = Attempt(self._fleet, record)
                self._start(attempt, attempt.resume)
                return True
        claim, asked_at = self._fleet.patiently(self._claim)
        if claim:
            attempt = Attempt(self._fleet, Record.of(self._fleet.folder, claim))
            self._start(attempt, partial(attempt.make, claim, asked_at))
        return claim is not None

    def _claim(self) -> tuple[Claim | None, float]:
        asked_at, ttl = time.monotonic(), self._fleet.ttl
        while self._to_try_again:
            try:
                return self._items.claim(self._to_try_again.popleft(), ttl=ttl), asked_at
            except CannotRun as error:
                if error.code not in ("lease_conflict", "not_ready"):
                    raise
        return self._items.claim_next(self._fleet.repository, ttl=ttl), asked_at

    def _start(self, attempt: Attempt, work: Callable[[], Outcome | None]) -> None:
        def run() -> None:
            try:
                self._ended.put((attempt, work()))
            except Exception as error:
                self._ended.put((attempt, error))

        # A daemon, or a server that hangs would keep the process from ending.
        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        self._attempts[attempt] = thread

    def _is_empty(self) -> bool:
        """Others' work may yet come back, or be the prerequisite of more."""
        listing = partial(self._items.page, self._fleet.repository, limit=1)
        under_way = self._fleet.patiently(lambda: listing(state=["leased", "submitted"]))["results"]
        for item in under_way:
            if item["id"] != self._awaited:
                self._fleet.tell(f"Waiting for {item['task_id']}, which is {item['state']}.")
            self._awaited = item["id"]
        # The last of them may have landed since the last claim.
        return not (under_way or self._error or self._start_next())

    def _take_news(self, *, timeout: float) -> bool:
        try:
            attempt, result = self._ended.get(timeout=timeout)
        except queue.Empty:
            return False
        del self._attempts[attempt]
        if isinstance(result, Stopped):
            pass
        elif isinstance(result, Exception):
            self._halt(result)
        elif result and result.item["state"] == "ready":
            self._to_try_again.append(result.item["id"])
        elif result and result.item["state"] in ("landed", "blocked", "cancelled"):
            self._report(attempt, result)
            self._count_blocked(result)
        return True

    def _count_blocked(self, outcome: Outcome) -> None:
        reason = outcome.item["reason"]
        has_failed = reason is not None and reason["code"] == "too_many_attempts"
        self._blocked_in_a_row = self._blocked_in_a_row + 1 if has_failed else 0
        if self._blocked_in_a_row == _MOST_BLOCKED_IN_A_ROW:
            message = f"{_MOST_BLOCKED_IN_A_ROW} items in a row have run out of tries."
            hint = f"The command may be broken: see {self._fleet.folder / 'logs'}."
            self._halt(CannotRun(message, hint, "too_many_attempts"))

    def _halt(self, error: Exception) -> None:
        if self._attempts and not self._error:
            self._fleet.tell(f"Claiming no more, and ending once the other agents have: {error}")
        self._error = self._error or error

    def _stop(self) -> None:
        self._fleet.stopping.set()
        deadline = time.monotonic() + _SECONDS_TO_STOP
        for thread in self._attempts.values():
            thread.join(max(0, deadline - time.monotonic()))
        while self._take_news(timeout=0):
            pass
