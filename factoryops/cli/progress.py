"""Say on standard error what is taking long, so that standard output keeps only the result."""

import textwrap
import threading
import time
from typing import Self

from factoryops.cli.output import say

# Quick work prints nothing.
_FIRST_AFTER_SECONDS = 1
_AGAIN_AFTER_SECONDS = 15


class Progress:
    def __init__(self) -> None:
        self._activity = ""
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._report, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_exception: object) -> None:
        self._done.set()
        self._thread.join()

    def show(self, activity: str) -> None:
        self._activity = textwrap.shorten(activity, 100, placeholder=" ...")

    def _report(self) -> None:
        started, last, last_at = time.monotonic(), "", 0.0
        while not self._done.wait(_FIRST_AFTER_SECONDS):
            activity, elapsed = self._activity, time.monotonic() - started
            if activity and (activity != last or elapsed - last_at >= _AGAIN_AFTER_SECONDS):
                say((f"[{elapsed:3.0f} s] {activity}", "dim"), stderr=True)
                last, last_at = activity, elapsed
