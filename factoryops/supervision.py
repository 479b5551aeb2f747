"""Keep a lease alive, and run a command for no longer than it lasts."""

import contextlib
import json
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from factoryops.errors import CannotRun
from factoryops.local.child_processes import descendants, end_leftovers, identify
from factoryops.sdk import Api
from factoryops.sdk.work_items import Claim, cancellation_of
from registry.process_groups import kill_group

# The command has ended the lease itself, and may well have more to do.
OWN_ENDINGS = ("submitted", "released", "blocked")

_GRACE_SECONDS = 5
# Stops the command if this process is killed. `ending_with_parent` would take its input.
_WATCHER = f'read -r _; kill -s TERM -- "-$1" && sleep {_GRACE_SECONDS} && kill -s KILL -- "-$1"'


class LeaseKeeper:
    """Renews in a thread of its own, so that a server that hangs cannot keep the command going."""

    def __init__(self, api: Api, lease: Claim, ttl: float, good_until: float) -> None:
        self._items = api.work_items
        self._item = lease["work_item"]
        self._fence = lease["fence"]
        self._ttl = ttl
        self._good_until = good_until
        self._done = threading.Event()
        self.loss = ""
        threading.Thread(target=self._renew, daemon=True).start()

    def is_lost(self) -> bool:
        if not self._done.is_set() and time.monotonic() > self._good_until:
            self.loss = self.loss or "The lease could not be renewed before it expired."
        return bool(self.loss)

    def close(self) -> None:
        self._done.set()

    def _renew(self) -> None:
        while not (self._done.wait(self._ttl / 3) or self.loss):
            asked_at = time.monotonic()
            try:
                renewal = self._items.renew(self._item, self._fence, ttl=self._ttl)
            except CannotRun as error:
                if error.details.get("ending") in OWN_ENDINGS:
                    self._done.set()
                elif not error.retryable:
                    self.loss = str(error)
            except RuntimeError:  # the client was closed meanwhile
                return
            else:
                self._good_until = asked_at + self._ttl
                self.loss = self.loss or cancellation_of(renewal)


def claim_variables(lease: Claim, folder: Path) -> dict[str, str]:
    """What the command is told. The files that they name are written into the folder."""
    for name, value in (("claim", lease), ("contract", lease["contract"])):
        (folder / f"{name}.json").write_text(json.dumps(value, indent=2))
    return {
        "FACTORYOPS_WORK_ITEM": str(lease["work_item"]),
        "FACTORYOPS_FENCE": str(lease["fence"]),
        "FACTORYOPS_TASK_ID": lease["task_id"],
        "FACTORYOPS_CLAIM": str(folder / "claim.json"),
        "FACTORYOPS_CONTRACT": str(folder / "contract.json"),
    }


@contextlib.contextmanager
def supervised(
    command: Sequence[str], *, holding: Sequence[int] = (), **launch: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a command whose process group ends with this block, or with this process.

    The descriptors in `holding` stay open until it has, and so do their locks.
    """
    with (
        subprocess.Popen(command, start_new_session=True, **launch) as child,
        subprocess.Popen(
            ["/bin/sh", "-c", _WATCHER, "sh", str(child.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            pass_fds=holding,
        ) as watcher,
    ):
        try:
            yield child
        finally:
            if child.poll() is None:
                started = identify([child.pid, *descendants([child.pid])])
                signal_group(child, signal.SIGTERM)
                end_leftovers(started, grace=_GRACE_SECONDS)
            kill_group(child.pid)
            kill_group(watcher.pid)


def wait_for(child: subprocess.Popen[bytes], *, unless: Callable[[], bool]) -> None:
    while child.poll() is None and not unless():
        time.sleep(0.05)


def signal_group(child: subprocess.Popen[bytes], number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, number)
