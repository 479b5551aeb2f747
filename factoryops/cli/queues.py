"""Commands on a repository's queues. They need a server."""

from typing import Annotated

import typer

from factoryops.cli import display
from factoryops.cli.options import Repo, Run, Since, TargetName, Until, Why, chosen_repository
from factoryops.cli.output import AsJson, print_answer, say
from factoryops.errors import CannotRun
from factoryops.sdk import Api
from factoryops.sdk.queues import Queue

Lane = Annotated[str | None, typer.Option(metavar="NAME", help="Only this lane.")]


def pause(
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Every waiting entry shows it.")],
    repo: Repo = None,
    target: TargetName = None,
    lane: Lane = None,
    as_json: AsJson = False,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="Such as 2h, 17:30, 'Mon 8am' or 2027-01-04.")
    ] = None,
    starts_at: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="When it begins, if not now.")
    ] = None,
    weekly: Annotated[bool, typer.Option("--weekly", help="Repeat it every week.")] = False,
    time_zone: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Such as Europe/Berlin. By default, this machine's."),
    ] = None,
) -> None:
    """Stop landing on a target, or in one of its lanes."""
    if time_zone is None and (until or starts_at):
        time_zone = _own_time_zone()
    with Api.from_environment() as api:
        queue = api.queues.pause(
            chosen_repository(api, repo),
            reason=reason,
            target=target,
            lane=lane,
            starts_at=starts_at,
            until=until,
            weekly=weekly,
            time_zone=time_zone,
        )
    print_answer(queue, as_json, _print_queue)


def resume(
    repo: Repo = None,
    target: TargetName = None,
    lane: Lane = None,
    as_json: AsJson = False,
    pause: Annotated[int | None, typer.Option(metavar="ID", help="Only this pause.")] = None,
    remove: Annotated[
        bool, typer.Option("--remove", help="Call that pause off, even a weekly or later one.")
    ] = False,
    reason: Why = None,
) -> None:
    """End one pause, one lane's, or all of a target's that are in force."""
    with Api.from_environment() as api:
        queue = api.queues.resume(
            chosen_repository(api, repo),
            target=target,
            lane=lane,
            pause=pause,
            remove=remove,
            reason=reason,
        )
    print_answer(queue, as_json, _print_queue)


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


def _own_time_zone() -> str:
    import tzlocal

    try:
        return tzlocal.get_localzone_name() or "UTC"
    except (LookupError, ValueError, OSError):
        hint = "Add `--time-zone NAME`."
        raise CannotRun("This machine's time zone has no name.", hint) from None


def _print_queue(queue: Queue) -> None:
    display.print_trouble(queue)
    if not queue["pauses"]:
        say(f"{queue['repository']} {queue['target']} is running.")
