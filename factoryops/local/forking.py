"""The stack's side of `preloaded`: ask it for a process, and keep hold of that."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import psutil

from factoryops.local import preloaded


class Forked:
    """As much of `Popen` as a `Child` uses, for a process whose parent is the fork server."""

    def __init__(self, pid: int, lifeline: int) -> None:
        self.pid, self._lifeline, self._process = pid, lifeline, psutil.Process(pid)

    def poll(self) -> int | None:
        """Its real status is known only to its parent."""
        with suppress(psutil.NoSuchProcess):
            if self._process.is_running() and self._process.status() != psutil.STATUS_ZOMBIE:
                return None
        return 0

    def wait(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while self.poll() is None and time.monotonic() < deadline:
            time.sleep(0.02)

    def send_signal(self, sig: int) -> None:
        with suppress(psutil.NoSuchProcess):
            self._process.send_signal(sig)

    def communicate(self) -> None:
        os.close(self._lifeline)
        self.wait(float("inf"))


@dataclass
class ForkServer:
    """If it dies, its children go on, and the next request starts another."""

    env: Mapping[str, str]
    log: Path
    _running: tuple[subprocess.Popen[bytes], socket.socket] | None = field(default=None, init=False)

    def start(self) -> socket.socket:
        if self._running is None or self._running[0].poll() is not None:
            self.stop()
            ours, theirs = socket.socketpair()
            with theirs, self.log.open("ab") as log:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", preloaded.__name__],
                    env=self.env,
                    cwd=self.log.parent,
                    stdin=theirs.fileno(),
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            self._running = process, ours
        return self._running[1]

    def stop(self) -> None:
        if self._running:
            (process, channel), self._running = self._running, None
            channel.close()
            process.kill()
            process.wait()

    def fork(self, argv: Sequence[str], output: IO[Any], listener: int | None = None) -> Forked:
        """As `python -m`, in a session of its own that ends when this process does."""
        files = [output.fileno(), output.fileno(), *([] if listener is None else [listener])]
        with _lifeline() as (source, held):
            return Forked(self._ask(argv, [source, *files], wait=False), os.dup(held))

    def run(self, argv: Sequence[str], output: IO[Any]) -> bool:
        """Whether it succeeded. If not, the log says why."""
        with self.log.open("ab") as log, _lifeline() as (source, _held), suppress(ConnectionError):
            return self._ask(argv, [source, output.fileno(), log.fileno()], wait=True) == 0
        return False

    def _ask(self, argv: Sequence[str], files: list[int], *, wait: bool) -> int:
        channel = self.start()
        socket.send_fds(channel, [json.dumps({"argv": argv, "wait": wait}).encode()], files)
        if not (answer := channel.recv(preloaded.MESSAGE_BYTES)):
            raise ConnectionError(f"The application could not be loaded. See {self.log}.")
        return int(answer)


@contextmanager
def _lifeline() -> Iterator[tuple[int, int]]:
    source, held = os.pipe()
    try:
        yield source, held
    finally:
        os.close(source)
        os.close(held)
