"""Commands on entries and queues. They need a server."""

import time
from typing import Annotated, Any

import typer

from factoryops.cli import display
from factoryops.cli.options import Repo, Since, TargetName, Until, Why, chosen_repository, item_id
from factoryops.cli.output import FAULT_FOUND, AsJson, console, print_json, print_list, say
from factoryops.client import Client, Json, repository_route
from factoryops.errors import CannotRun

_OUTAGE_BORNE_SECONDS = 120

EntryId = Annotated[int, typer.Argument(metavar="ENTRY", help="The entry's number.")]
Wait = Annotated[bool, typer.Option("--wait", help="Follow the entry until it ends.")]
Timeout = Annotated[
    float | None, typer.Option(min=0, metavar="SECONDS", help="Stop following after this long.")
]
Lane = Annotated[str | None, typer.Option(metavar="NAME", help="Only this lane.")]
Run = Annotated[str | None, typer.Option(metavar="LABEL", help="Names a run, for reports.")]


def submit(
    branch: Annotated[str | None, typer.Argument(help="A branch that is on the remote.")] = None,
    repo: Repo = None,
    target: TargetName = None,
    sha: Annotated[str | None, typer.Option(help="A commit other than the newest.")] = None,
    priority: Annotated[int | None, typer.Option(help="Each level is ten minutes.")] = None,
    waive: Annotated[
        list[str] | None, typer.Option(metavar="CODE", help="Let this finding pass.")
    ] = None,
    reason: Why = None,
    work_item: Annotated[
        str | None, typer.Option(envvar="FACTORYOPS_WORK_ITEM", help="Its number, or its task id.")
    ] = None,
    fence: Annotated[
        int | None, typer.Option(envvar="FACTORYOPS_FENCE", help="Of your lease on that item.")
    ] = None,
    wait: Wait = False,
    timeout: Timeout = None,
    as_json: AsJson = False,
    pr: Annotated[int | None, typer.Option(metavar="N", help="A pull request instead.")] = None,
    emergency: Annotated[
        bool, typer.Option("--emergency", help="First in line, past pauses and holds.")
    ] = False,
    run: Run = None,
) -> None:
    """Queue a branch, or a pull request, for landing."""
    if (branch is None) == (pr is None):
        raise CannotRun("Name either a branch or `--pr N`.")
    with Client.from_environment() as client:
        body = {"branch": branch, "target": target, "head_sha": sha, "priority": priority}
        item = client.get(f"work-items/{item_id(client, work_item, repo)}/") if work_item else {}
        entry = client.post(
            "entries/",
            repository=chosen_repository(client, repo or item.get("repository")),
            **body,
            pull_request=pr,
            run=run,
            emergency=emergency or None,
            waive=waive,
            reason=reason,
            work_item=item.get("id"),
            fence=fence,
        )
        _conclude(client, entry, wait, timeout, as_json)


def status(
    entry: Annotated[int | None, typer.Argument(help="One entry's number.")] = None,
    repo: Repo = None,
    everything: Annotated[bool, typer.Option("--all", help="Every ended entry too.")] = False,
    wait: Wait = False,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Show the live entries and the latest ended ones, or one entry in full."""
    with Client.from_environment() as client:
        if entry is not None:
            return _conclude(client, client.get(f"entries/{entry}/"), wait, timeout, as_json)
        if wait:
            raise CannotRun("--wait needs an entry's number.")
        if repo is not None:
            client.get(repository_route(repo))
        live = list(client.each("entries/", repository=repo, live=None if everything else True))
        latest = client.get("entries/", repository=repo, limit=20)["results"]
        queues = list(client.each("queues/", repository=repo))
    entries = sorted({row["id"]: row for row in live + latest}.values(), key=lambda row: -row["id"])
    if as_json:
        return print_json({"results": entries, "next": None, "queues": queues})
    for queue in queues:
        _print_trouble(queue)
    if not entries:
        return say("Nothing has been submitted. Run `factoryops submit BRANCH`.")
    return console().print(display.entries_table(entries))


def logs(entry: EntryId, as_json: AsJson = False) -> None:
    """Print the output of every command that was run for an entry."""
    with Client.from_environment() as client:
        rows = list(client.each(f"entries/{entry}/logs/"))
    if as_json:
        return print_list(rows)
    for row in reversed(rows):
        say((f"$ {row['title']}", "bold"), f" ({row['ending']}, {row['seconds']:.1f} s)")
        say(row["output"])
    return None if rows else say("No command has been run for this entry.")


def cancel(entry: EntryId, reason: Why = None, as_json: AsJson = False) -> None:
    """Withdraw an entry that has not begun to land."""
    _act(entry, "cancel", as_json, reason=reason)


def retry(
    entry: EntryId, wait: Wait = False, timeout: Timeout = None, as_json: AsJson = False
) -> None:
    """Queue an ended entry's commit again, or have a waiting entry try again now."""
    with Client.from_environment() as client:
        _conclude(client, client.post(f"entries/{entry}/retry/"), wait, timeout, as_json)


def approve(entry: EntryId, reason: Why = None, as_json: AsJson = False) -> None:
    """Approve an entry's commit: as an owner, or for protected files as an administrator."""
    with Client.from_environment() as client:
        answer = client.post(f"entries/{entry}/approve/", reason=reason)
    (print_json if as_json else display.print_entry)(answer)


def prioritize(
    entry: EntryId,
    priority: Annotated[int, typer.Option(help="Each level is ten minutes.")],
    as_json: AsJson = False,
    reason: Why = None,
) -> None:
    """Move an entry up or down among those that are not yet staged."""
    _act(entry, "prioritize", as_json, priority=priority, reason=reason)


def pause(
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Every waiting entry shows it.")],
    repo: Repo = None,
    target: TargetName = None,
    lane: Lane = None,
    as_json: AsJson = False,
) -> None:
    """Stop landing on a target, or in one of its lanes."""
    _steer(repo, "pause", as_json, target=target, lane=lane, reason=reason)


def resume(
    repo: Repo = None, target: TargetName = None, lane: Lane = None, as_json: AsJson = False
) -> None:
    """End one lane's pause, or all of a target's."""
    _steer(repo, "resume", as_json, target=target, lane=lane)


def report(
    repo: Repo = None,
    as_json: AsJson = False,
    since: Since = None,
    until: Until = None,
    run: Run = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print it as Markdown.")] = False,
) -> None:
    """Show waits per namespace, each renumbering and each rejection."""
    with Client.from_environment() as client:
        route = repository_route(chosen_repository(client, repo), "report/")
        answer = client.get(route, since=since, until=until, run=run)
    if markdown and not as_json:
        return print(answer["markdown"], end="")
    return (print_json if as_json else display.print_report)(answer)


def _act(entry: int, verb: str, as_json: bool, **body: Any) -> None:
    with Client.from_environment() as client:
        answer = client.post(f"entries/{entry}/{verb}/", **body)
    (print_json if as_json else display.print_progress)(answer)


def _steer(repo: str | None, verb: str, as_json: bool, **body: Any) -> None:
    with Client.from_environment() as client:
        queue = client.post(repository_route(chosen_repository(client, repo), f"{verb}/"), **body)
    if as_json:
        return print_json(queue)
    _print_trouble(queue)
    return None if queue["pauses"] else say(f"{queue['repository']} {queue['target']} is running.")


def _print_trouble(queue: Json) -> None:
    name = (f"{queue['repository']} {queue['target']}: ", "yellow")
    for paused in queue["pauses"]:
        what = f"lane {paused['lane']} is paused" if paused["lane"] else "paused"
        say(name, f"{what} by {paused['paused_by']}: {paused['reason']}")
    for problem in filter(None, (queue["remote_problem"], queue["config_problem"])):
        say(name, problem)


def _conclude(
    client: Client, entry: Json, wait: bool, timeout: float | None, as_json: bool
) -> None:
    if wait:
        entry = _follow(client, entry, timeout, is_quiet=as_json)
    (print_json if as_json else display.print_entry)(entry)
    if entry["state"] == "rejected" or (wait and entry["state"] not in ("landed", "would_land")):
        raise typer.Exit(FAULT_FOUND)


def _follow(client: Client, entry: Json, timeout: float | None, *, is_quiet: bool) -> Json:
    started = answered = time.monotonic()
    shown = None
    while entry["ended_at"] is None:
        if not is_quiet and shown != (shown := (entry["state"], display.note_on(entry))):
            (display.print_entry if entry["state"] == "waiting" else display.print_progress)(entry)
        if timeout is not None and time.monotonic() - started > timeout:
            message = f"Entry {entry['id']} is still {entry['state']} after {timeout:g} s."
            raise CannotRun(message, f"Run `factoryops status {entry['id']} --wait`.", "still_live")
        try:
            entry, answered = client.get(f"entries/{entry['id']}/", wait=1), time.monotonic()
        except CannotRun as error:
            # The entry outlives a restart of the server, so following it should too.
            if not error.retryable or time.monotonic() - answered > _OUTAGE_BORNE_SECONDS:
                raise
            time.sleep(1)
    return entry
