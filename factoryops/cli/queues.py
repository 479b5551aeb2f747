"""Commands on a repository's queues. They need a server."""

from typing import Annotated

import typer

from factoryops.cli import display
from factoryops.cli.options import Repo, Run, Since, TargetName, Until, chosen_repository
from factoryops.cli.output import AsJson, print_answer, say
from factoryops.sdk import Api
from factoryops.sdk.queues import Queue

Lane = Annotated[str | None, typer.Option(metavar="NAME", help="Only this lane.")]

commands = typer.Typer()


@commands.command()
def pause(
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Every waiting entry shows it.")],
    repo: Repo = None,
    target: TargetName = None,
    lane: Lane = None,
    as_json: AsJson = False,
) -> None:
    """Stop landing on a target, or in one of its lanes."""
    with Api.from_environment() as api:
        queue = api.queues.pause(
            chosen_repository(api, repo), reason=reason, target=target, lane=lane
        )
    print_answer(queue, as_json, _print_queue)


@commands.command()
def resume(
    repo: Repo = None, target: TargetName = None, lane: Lane = None, as_json: AsJson = False
) -> None:
    """End one lane's pause, or all of a target's."""
    with Api.from_environment() as api:
        queue = api.queues.resume(chosen_repository(api, repo), target=target, lane=lane)
    print_answer(queue, as_json, _print_queue)


@commands.command()
def report(
    repo: Repo = None,
    as_json: AsJson = False,
    since: Since = None,
    until: Until = None,
    run: Run = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print it as Markdown.")] = False,
) -> None:
    """Show waits per namespace, each renumbering and each rejection."""
    with Api.from_environment() as api:
        found = api.queues.report(chosen_repository(api, repo), since=since, until=until, run=run)
    if markdown and not as_json:
        print(found["markdown"], end="")
    else:
        print_answer(found, as_json, display.print_report)


def _print_queue(queue: Queue) -> None:
    display.print_trouble(queue)
    if not queue["pauses"]:
        say(f"{queue['repository']} {queue['target']} is running.")
