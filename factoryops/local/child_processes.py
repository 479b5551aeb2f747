"""The stack's child processes: start, restart and end them."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Protocol

import psutil

from registry.process_groups import ending_with_parent, kill_group

_LOG_LIMIT_BYTES = 10 * 1024 * 1024
_LONGEST_PAUSE_SECONDS = 15
_STEADY_AFTER_SECONDS = 30


class Process(Protocol):
    pid: int

    def poll(self) -> int | None: ...
    def wait(self, timeout: float) -> object: ...
    def send_signal(self, sig: int) -> None: ...
    def communicate(self) -> object: ...


def spawn(
    argv: Sequence[str], ending: signal.Signals, output: IO[Any], **launch: Any
) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ending_with_parent(argv, ending),
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        **launch,
    )


@dataclass
class Child:
    name: str
    # Is given the file for its output. What it starts must lead a session of its own.
    launch: Callable[[IO[Any]], Process]
    log: Path
    ending: signal.Signals = signal.SIGTERM
    # With this process's standard error.
    shares_log: bool = False
    _process: Process | None = field(default=None, init=False)
    _started_at: float = field(default=0, init=False)
    _pause: float = field(default=0, init=False)

    def start(self) -> None:
        self._started_at = time.monotonic()
        with self.log.open("ab") as log:
            self._process = self.launch(sys.stderr if self.shares_log else log)

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process and self._process.poll() is None else None

    def restart_if_dead(self) -> bool:
        """Start it again if it has died, waiting longer each time that it dies young."""
        lived = time.monotonic() - self._started_at
        if self.pid is not None or lived < self._pause:
            return False
        is_steady = lived > _STEADY_AFTER_SECONDS
        self._pause = 0 if is_steady else min(self._pause * 2 + 1, _LONGEST_PAUSE_SECONDS)
        self.kill()
        self.start()
        return True

    def trim_log(self) -> None:
        """In place, since the child has it open."""
        if self.log.stat().st_size > _LOG_LIMIT_BYTES:
            shutil.copyfile(self.log, self.log.with_suffix(".old"))
            os.truncate(self.log, 0)

    def ask_to_stop(self) -> None:
        if self._process:
            self._process.send_signal(self.ending)

    def kill(self, *, not_before: float = 0) -> None:
        """End it and its process group, once it has had until that monotonic time to stop."""
        if process := self._process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(0, not_before - time.monotonic()))
            kill_group(process.pid)
            process.communicate()
            self._process = None

    def log_tail(self) -> str:
        if self.shares_log:
            return "Its log is above."
        lines = self.log.read_text(errors="replace").strip().splitlines()
        return "\n".join([*lines[-8:], f"The rest is in {self.log}."])


def identify(pids: Iterable[int]) -> list[tuple[int, float]]:
    """Each with its start time, which tells it from a later process with the same id."""
    found = []
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            found.append((pid, psutil.Process(pid).create_time()))
    return found


def descendants(pids: Iterable[int]) -> list[int]:
    found = []
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            found += [child.pid for child in psutil.Process(pid).children(recursive=True)]
    return found


def still_running(identities: Iterable[Sequence[float]]) -> list[psutil.Process]:
    found = []
    for pid, started in identities:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(int(pid))
            if abs(process.create_time() - started) < 1 and process.status() != "zombie":
                found.append(process)
    return found


def end_leftovers(identities: Sequence[Sequence[float]], *, grace: float) -> None:
    """End what an earlier stack started, once it has had `grace` seconds to go by itself."""
    below = identify(descendants(process.pid for process in still_running(identities)))
    deadline = time.monotonic() + grace
    while (running := still_running([*identities, *below])) and time.monotonic() < deadline + 5:
        for process in running if time.monotonic() >= deadline else ():
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.05)
