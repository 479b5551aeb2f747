"""`work loop`: its options, its checks before the first claim, and what it prints."""

import json
import os
import shutil
import signal
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from factoryops.cli.checkout.local import Checkout
from factoryops.cli.options import Repo, TargetName, chosen_repository
from factoryops.cli.output import FAULT_FOUND, say
from factoryops.errors import CannotRun
from factoryops.loop.attempt import Attempt, Outcome
from factoryops.loop.fleet import Fleet
from factoryops.loop.runner import Runner
from factoryops.loop.worktrees import fetch
from factoryops.sdk import Api
from factoryops.sdk.queues import Queue

_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def loop(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND", help="And its arguments.")],
    repo: Repo = None,
    agents: Annotated[int, typer.Option(min=1, max=64, help="Items to work on at once.")] = 1,
    until_empty: Annotated[
        bool, typer.Option("--until-empty", help="End once no item is ready, leased or submitted.")
    ] = False,
    tries: Annotated[int, typer.Option(min=1, help="Failed attempts that block an item.")] = 3,
    target: TargetName = None,
    remote: Annotated[str, typer.Option(help="The remote that the server lands on.")] = "origin",
    worktrees: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="By default, CHECKOUT.agents beside it.")
    ] = None,
    ttl: Annotated[
        float,
        typer.Option(min=1, max=86_400, metavar="SECONDS", help="Renewed three times in each."),
    ] = 60,
    as_json: Annotated[bool, typer.Option("--json", help="Print each line as JSON.")] = False,
) -> None:
    """Claim items, run COMMAND on each in a worktree, and land its work or send it back."""
    if (program := shutil.which(command[0])) is None:
        raise CannotRun(f"There is no program {command[0]!r}.")
    checkout, blocked = Checkout.here(), []

    def report(attempt: Attempt, outcome: Outcome) -> None:
        reason = outcome.item["reason"]
        if outcome.item["state"] == "blocked" and not (reason and reason["code"] == "would_land"):
            blocked.append(outcome.item["id"])
        _print_outcome(attempt, outcome, as_json)

    with Api.from_environment() as api:
        queue = _chosen_queue(api, repo, target)
        fleet = Fleet(
            api=api,
            repository=queue["repository"],
            target=queue["target"],
            checkout=checkout,
            remote=remote,
            folder=(worktrees or Path(f"{checkout.root}.agents")).resolve(),
            # It starts in another folder.
            command=[os.path.abspath(program), *command[1:]],
            tries=tries,
            ttl=ttl,
            tell=lambda words: say(words, stderr=True),
        )
        _check_checkout(fleet, queue)
        fleet.tell(f"Working on {fleet.repository} in {fleet.folder}. Ctrl-C stops it.")
        _stop_on_signals()
        Runner(fleet, agents, report).run(until_empty=until_empty)
        fleet.tell("No item is ready, leased or submitted.")
    raise typer.Exit(FAULT_FOUND if blocked else 0)


def _chosen_queue(api: Api, repo: str | None, target: str | None) -> Queue:
    repository = api.repositories.get(chosen_repository(api, repo))
    name, target = repository["name"], target or repository["target"]
    for queue in api.queues.all(name):
        if queue["target"] == target:
            return queue
    message = f"{name} has no target {target!r}. It has {', '.join(repository['targets'])}."
    raise CannotRun(message, code="unknown_target")


def _check_checkout(fleet: Fleet, queue: Queue) -> None:
    """Work would otherwise be done in vain, and pushed to another project's remote."""
    if fleet.remote not in fleet.checkout.git.text("remote").split("\n"):
        raise CannotRun(f"This checkout has no remote {fleet.remote!r}.", "Add `--remote NAME`.")
    fleet.folder.mkdir(parents=True, exist_ok=True)
    fetch(fleet)
    if queue["tip"] and not fleet.checkout.git.present([queue["tip"]]):
        message = (
            f"This is no checkout of {fleet.repository}: the server has {fleet.target} at "
            f"{queue['tip'][:10]}, which {fleet.remote} lacks."
        )
        raise CannotRun(message, "Check `--repo` and `--remote`.", "wrong_repository")


def _stop_on_signals() -> None:
    def stop(number: int, _frame: object) -> NoReturn:
        # A second signal must not cut the handing back short.
        for ending in _ENDINGS:
            signal.signal(ending, lambda *_: None)
        raise SystemExit(128 + number)

    for ending in _ENDINGS:
        is_nohup = ending == signal.SIGHUP and signal.getsignal(ending) == signal.SIG_IGN
        if not is_nohup:
            signal.signal(ending, stop)


def _print_outcome(attempt: Attempt, outcome: Outcome, as_json: bool) -> None:
    item, entry = outcome.item, outcome.entry
    landed_sha = entry["landed_sha"] if entry else None
    if as_json:
        line = {
            "work_item": item["id"],
            "task_id": item["task_id"],
            "state": item["state"],
            "reason": item["reason"],
            "entry": entry["id"] if entry else None,
            "landed_sha": landed_sha,
            "branch": attempt.worktree.branch,
            "log": str(attempt.record.log),
        }
        print(json.dumps(line), flush=True)
    elif item["state"] == "landed":
        say(
            f"{item['task_id']} ",
            ("landed", "green"),
            f" as {landed_sha[:10]}." if landed_sha else ".",
        )
    else:
        why = f"{item['reason']['code']}: {item['reason']['message']}" if item["reason"] else ""
        say(f"{item['task_id']} is ", (item["state"], "red"), f". {' '.join(why.split())}")
