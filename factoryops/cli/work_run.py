"""`work run`: run a command under a lease, and never for longer than the lease."""

import os
import shutil
import signal
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from factoryops.cli.options import Repo, claim_or_next
from factoryops.cli.output import FAULT_FOUND, say
from factoryops.errors import CannotRun
from factoryops.sdk import Api
from factoryops.sdk.work_items import Claim
from factoryops.supervision import (
    OWN_ENDINGS,
    LeaseKeeper,
    claim_variables,
    signal_group,
    supervised,
    wait_for,
)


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
        keeper = LeaseKeeper(api, lease, ttl, good_until=asked_at + ttl)
        try:
            status = _supervise(command, claim_variables(lease, Path(folder)), keeper)
        except OSError as error:
            say((f"{command[0]} could not be started: {error.strerror}.", "red"), stderr=True)
            status = 126
        if keeper.loss:
            say((f"The command was stopped. {keeper.loss}", "red"), stderr=True)
            raise typer.Exit(FAULT_FOUND)
        keeper.close()
        _hand_back(api, lease, status)
    raise typer.Exit(status if status >= 0 else 128 - status)


def _supervise(command: list[str], variables: dict[str, str], keeper: LeaseKeeper) -> int:
    with supervised(command, env=os.environ | variables) as child:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda number, _frame: signal_group(child, number))
        wait_for(child, unless=keeper.is_lost)
    return child.returncode


def _hand_back(api: Api, lease: Claim, status: int) -> None:
    """Without a submission the attempt has failed, whatever the exit status."""
    reason = f"The command exited with status {status}, and submitted nothing."
    try:
        api.work_items.release(lease["work_item"], lease["fence"], failed=True, reason=reason)
        say(f"{reason} The item is released.", stderr=True)
    except CannotRun as error:
        if error.details.get("ending") not in OWN_ENDINGS:
            say((str(error), "red"), stderr=True)
            raise typer.Exit(FAULT_FOUND) from None
