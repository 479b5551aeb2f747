"""Say on standard error what is taking long, so that standard output keeps only the result."""

import textwrap
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Self, TypeVar

from factoryops.cli.output import console, say
from queues.engine.workbench import Workbench

# Quick work prints nothing.
_FIRST_AFTER_SECONDS = 2
_AGAIN_AFTER_SECONDS = 15

Item = TypeVar("Item")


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

    def following(self, bench: Workbench, activity: str, prefix: str = "") -> Workbench:
        """Shows each slow command of the workbench while it runs, and `activity` between them."""
        self.show(activity)
        runner = replace(
            bench.runner,
            progress=lambda title, _output: self.show(prefix + title),
            log=lambda _title, _result: self.show(activity),
        )
        return replace(bench, runner=runner)

    def _report(self) -> None:
        started, last, last_at = time.monotonic(), "", 0.0
        while not self._done.wait(_FIRST_AFTER_SECONDS):
            activity, elapsed = self._activity, time.monotonic() - started
            if activity and (activity != last or elapsed - last_at >= _AGAIN_AFTER_SECONDS):
                say((f"[{elapsed:3.0f} s] {activity}", "dim"), stderr=True)
                last, last_at = activity, elapsed


def counted(items: Iterable[Item], total: int, activity: str) -> Iterator[Item]:
    """A bar in a terminal. A log gets a line now and then."""
    if (screen := console(stderr=True)).is_terminal:
        from rich.progress import track

        yield from track(items, activity, total, console=screen, transient=True)
        return
    with Progress() as progress:
        for done, item in enumerate(items):
            progress.show(f"{activity}: {done * 10 // total * 10}% of {total:,}")
            yield item
