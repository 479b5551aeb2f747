"""Run a program with a time limit and capped output, and leave none of it running."""

import contextlib
import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from queues.engine.findings import Obstacle, printable
from queues.engine.sandbox import excerpts
from queues.engine.sandbox.limits import Excess, Watch
from registry.process_groups import ending_with_parent, kill_group

KEPT_START_BYTES = 64 * 1024
KEPT_END_BYTES = 192 * 1024
OUTPUT_LIMIT_BYTES = 64 * 1024 * 1024
NOT_FOUND_STATUS = 127
PROGRESS_EVERY_SECONDS = 3
PROGRESS_CHARACTERS = 16_000


class Stopped(Exception):
    """The work is no longer wanted."""


@dataclass(frozen=True)
class Result:
    status: int
    output: str
    seconds: float
    timed_out: bool = False
    flooded: bool = False
    obstacle: Obstacle | None = None
    excess: Excess | None = None

    @property
    def ok(self) -> bool:
        return self.status == 0 and not self.was_stopped

    @property
    def was_stopped(self) -> bool:
        return self.timed_out or self.flooded or self.excess is not None

    def code_or(self, usual: str) -> str:
        """The code of its failure."""
        return "limit_exceeded" if self.excess else "timeout" if self.timed_out else usual

    @property
    def ending(self) -> str:
        if self.excess:
            return f"was stopped for {self.excess.deed}"
        if self.timed_out:
            return f"was stopped at its time limit, after {self.seconds:.0f} s"
        if self.flooded:
            return f"was stopped for printing more than {OUTPUT_LIMIT_BYTES // 2**20} MiB"
        return f"exited with status {self.status}"

    def excerpt(self) -> str:
        """The lines that hold the cause of a failure."""
        return excerpts.excerpt(self.output)

    def last_lines(self, lines: int) -> str:
        """The last lines that say something: stack frames are left to the log."""
        telling = [
            line[:300]
            for line in self.output.splitlines()
            if line.strip() and not line.startswith("    at ")
        ]
        return "\n".join(telling[-lines:])


def run(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    stop: threading.Event | None = None,
    progress: Callable[[str], None] | None = None,
    watch: Watch | None = None,
) -> Result:
    started = told_at = time.monotonic()
    output = _CappedOutput()
    timed_out, excess = False, None
    with (
        subprocess.Popen(
            ending_with_parent(argv, signal.SIGKILL),
            cwd=cwd,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process,
        selectors.DefaultSelector() as selector,
    ):
        assert process.stdout is not None
        selector.register(process.stdout, selectors.EVENT_READ)
        try:
            while not (output.flooded or timed_out or excess):
                if stop is not None and stop.is_set():
                    raise Stopped
                # Asked before reading, so that nothing written before the exit is missed.
                exited = process.poll() is not None
                if exited:
                    kill_group(process.pid)
                if selector.get_map() and selector.select(0 if exited else 0.1):
                    if not output.add(os.read(process.stdout.fileno(), 2**16)):
                        selector.unregister(process.stdout)
                elif exited:
                    break
                elif not selector.get_map():
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(0.1)
                timed_out = time.monotonic() - started > timeout
                excess = watch.look(process.pid) if watch else None
                if progress and time.monotonic() - told_at > PROGRESS_EVERY_SECONDS:
                    progress(output.text()[-PROGRESS_CHARACTERS:])
                    told_at = time.monotonic()
        finally:
            kill_group(process.pid)
    seconds = time.monotonic() - started
    if watch and not excess:
        excess = watch.of_disk()
    return Result(
        process.returncode, output.text(), seconds, timed_out, output.flooded, excess=excess
    )


class _CappedOutput:
    def __init__(self) -> None:
        self._kept = bytearray()
        self._total = 0

    @property
    def flooded(self) -> bool:
        return self._total > OUTPUT_LIMIT_BYTES

    def add(self, chunk: bytes) -> int:
        self._total += len(chunk)
        self._kept += chunk
        del self._kept[KEPT_START_BYTES:-KEPT_END_BYTES]
        return len(chunk)

    def text(self) -> str:
        kept = bytes(self._kept)
        if left_out := self._total - len(kept):
            gap = f"\n[{left_out:,} bytes left out]\n".encode()
            kept = kept[:KEPT_START_BYTES] + gap + kept[KEPT_START_BYTES:]
        return printable(kept.decode(errors="replace"))
