"""Long polls. Each holds one of the web server's threads, so only so many may wait at once."""

import threading
import time
from collections.abc import Callable

LONGEST_SECONDS = 60
_POLL_SECONDS = 0.2
_waiters = threading.Semaphore(64)


def until(is_done: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + min(seconds, LONGEST_SECONDS)
    if not _waiters.acquire(blocking=False):
        return
    try:
        while time.monotonic() < deadline and not is_done():
            time.sleep(_POLL_SECONDS)
    finally:
        _waiters.release()
