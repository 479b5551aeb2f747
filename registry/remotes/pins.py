"""Refs that keep submitted commits in a mirror, and one fetch for all who are waiting for theirs.

Each pin has a name of its own, so making one needs no lock, and a large download delays nothing.
"""

import fcntl
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

PREFIX = "refs/pins/"
_POLL_SECONDS = 0.01
# A request that is older was left by a process that died.
_LONGEST_WAIT_SECONDS = 60


@dataclass(frozen=True)
class Pin:
    ref: str

    @classmethod
    def new(cls, commit: str) -> "Pin":
        return cls(f"{PREFIX}{commit}-{time.time_ns()}")

    @property
    def name(self) -> str:
        return self.ref.removeprefix(PREFIX)

    @property
    def commit(self) -> str:
        return self.name.partition("-")[0]

    @property
    def made_at(self) -> datetime:
        """Long ago, for one whose name holds no time."""
        return datetime.fromtimestamp(int(self.ref.partition("-")[2] or 0) / 1e9, UTC)


def fetch_together(
    mirror: Path, own: Pin, fetch: Callable[[Sequence[Pin], float], None], *, seconds: float
) -> bool:
    """Whoever is first fetches for all, in any process. False if its turn did not come in time.

    `fetch` is given pins to make, and a time limit.
    """
    deadline, requests = time.monotonic() + seconds, mirror / "wanted-pins"
    requests.mkdir(exist_ok=True)
    (request := requests / own.name).touch()
    try:
        with (mirror / "factoryops-pins-lock").open("w") as lock:
            while not (mirror / own.ref).exists():
                if (left := deadline - time.monotonic()) <= 0:
                    return False
                with suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    if not (mirror / own.ref).exists():
                        fetch(_wanted(mirror, requests), left)
                    break
                time.sleep(_POLL_SECONDS)
    finally:
        request.unlink(missing_ok=True)
    return True


def _wanted(mirror: Path, requests: Path) -> list[Pin]:
    pins = []
    for request in requests.iterdir():
        pin = Pin(f"{PREFIX}{request.name}")
        if time.time() - pin.made_at.timestamp() > _LONGEST_WAIT_SECONDS:
            request.unlink(missing_ok=True)
        elif not (mirror / pin.ref).exists():
            pins.append(pin)
    return pins
