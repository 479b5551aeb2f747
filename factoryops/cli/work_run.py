"""`work run`: run a command under a lease, and never for longer than the lease."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import Annotated

import typer

from factoryops.cli.options import Repo, chosen_repository, item_id
from factoryops.cli.output import FAULT_FOUND, say
from factoryops.errors import CannotRun
from factoryops.local.child_processes import descendants, end_leftovers, identify
from factoryops.sdk import Api
from factoryops.sdk.work_items import Claim, Renewal
from registry.process_groups import kill_group

_GRACE_SECONDS = 5
# Stops the command if this process is killed. `ending_with_parent` would take its input.
_WATCHER = f'read -r _; kill -s TERM -- "-$1" && sleep {_GRACE_SECONDS} && kill -s KILL -- "-$1"'
# The command has ended the lease itself, and may well have more to do.
_OWN_ENDINGS = ("submitted", "released", "blocked")


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND", help="And its arguments.")],
    item: Annotated[str | None, typer.Option(help="By default, the next ready one.")] = None,
    repo: Repo = None,
    ttl: Annotated[
        float, typer.Option(metavar="SECONDS", help="Renewed three times in each.")
    ] = 60,
) -> None:
    """Claim an item, run COMMAND while renewing the lease, and stop it if the lease is lost."""
    if shutil.which(command[0]) is None:
        raise CannotRun(f"There is no program {command[0]!r}.")
    with Api.from_environment() as api, tempfile.TemporaryDirectory() as folder:
        asked_at = time.monotonic()
        lease = claim_or_next(api, item, repo, ttl)
        say(f"Working on {lease['task_id']}, with fence {lease['fence']}.", stderr=True)
        keeper = _LeaseKeeper(api, lease, ttl, good_until=asked_at + ttl)
        try:
            status = _supervise(command, _variables(lease, Path(folder)), keeper)
        except OSError as error:
            say((f"{command[0]} could not be started: {error.strerror}.", "red"), stderr=True)
            status = 126
        if keeper.loss:
            say((f"The command was stopped. {keeper.loss}", "red"), stderr=True)
            raise typer.Exit(FAULT_FOUND)
        keeper.hand_back(status)
    raise typer.Exit(status if status >= 0 else 128 - status)


def claim_or_next(api: Api, item: str | None, repo: str | None, ttl: float | None) -> Claim:
    if item is not None:
        return api.work_items.claim(item_id(api, item, repo), ttl=ttl)
    if lease := api.work_items.claim_next(chosen_repository(api, repo), ttl=ttl):
        return lease
    raise CannotRun("No work item is ready.", "Run `factoryops work list`.", "nothing_ready")


def cancellation_of(renewal: Renewal) -> str:
    """Why the item was cancelled. Empty if it was not."""
    if not renewal["cancelled"]:
        return ""
    return renewal["reason"]["message"] if renewal["reason"] else "The item is cancelled."


class _LeaseKeeper:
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

    def hand_back(self, status: int) -> None:
        """Without a submission the attempt has failed, whatever the exit status."""
        self._done.set()
        reason = f"The command exited with status {status}, and submitted nothing."
        try:
            self._items.release(self._item, self._fence, failed=True, reason=reason)
            say(f"{reason} The item is released.", stderr=True)
        except CannotRun as error:
            if error.details.get("ending") not in _OWN_ENDINGS:
                say((str(error), "red"), stderr=True)
                raise typer.Exit(FAULT_FOUND) from None

    def _renew(self) -> None:
        while not (self._done.wait(self._ttl / 3) or self.loss):
            asked_at = time.monotonic()
            try:
                renewal = self._items.renew(self._item, self._fence)
            except CannotRun as error:
                if error.details.get("ending") in _OWN_ENDINGS:
                    self._done.set()
                elif not error.retryable:
                    self.loss = str(error)
            except RuntimeError:  # the client was closed meanwhile
                return
            else:
                self._good_until = asked_at + self._ttl
                self.loss = cancellation_of(renewal)


def _variables(lease: Claim, folder: Path) -> dict[str, str]:
    for name, value in (("claim", lease), ("contract", lease["contract"])):
        (folder / f"{name}.json").write_text(json.dumps(value, indent=2))
    return {
        "FACTORYOPS_WORK_ITEM": str(lease["work_item"]),
        "FACTORYOPS_FENCE": str(lease["fence"]),
        "FACTORYOPS_TASK_ID": lease["task_id"],
        "FACTORYOPS_CLAIM": str(folder / "claim.json"),
        "FACTORYOPS_CONTRACT": str(folder / "contract.json"),
    }


def _supervise(command: list[str], variables: dict[str, str], keeper: _LeaseKeeper) -> int:
    with (
        subprocess.Popen(command, env=os.environ | variables, start_new_session=True) as child,
        subprocess.Popen(
            ["/bin/sh", "-c", _WATCHER, "sh", str(child.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as watcher,
    ):

        def pass_on(number: int, _frame: object = None) -> None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, number)

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, pass_on)
        while child.poll() is None and not keeper.is_lost():
            time.sleep(0.05)
        if child.poll() is None:
            started = identify([child.pid, *descendants([child.pid])])
            pass_on(signal.SIGTERM)
            end_leftovers(started, grace=_GRACE_SECONDS)
        kill_group(child.pid)
        kill_group(watcher.pid)
    return child.returncode
