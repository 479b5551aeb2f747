"""Commands on entries. They need a server."""

import time
from typing import Annotated

import typer

from factoryops.cli import display
from factoryops.cli.options import (
    Repo,
    Run,
    TargetName,
    Why,
    chosen_repository,
    item_id,
    require_known,
)
from factoryops.cli.output import (
    FAULT_FOUND,
    AsJson,
    console,
    point_to_explanations,
    print_answer,
    print_json,
    print_list,
    say,
)
from factoryops.errors import CannotRun
from factoryops.sdk import Api
from factoryops.sdk.entries import Entry

_LONGEST_OUTAGE_SECONDS = 120

EntryId = Annotated[int, typer.Argument(metavar="ENTRY", help="The entry's number.")]
Wait = Annotated[bool, typer.Option("--wait", help="Follow the entry until it ends.")]
Timeout = Annotated[
    float | None, typer.Option(min=0, metavar="SECONDS", help="Stop following after this long.")
]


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
    with Api.from_environment() as api:
        item = api.work_items.get(item_id(api, work_item, repo)) if work_item else None
        entry = api.entries.submit(
            chosen_repository(api, repo or (item["repository"] if item else None)),
            branch,
            pull_request=pr,
            head_sha=sha,
            target=target,
            work_item=item["id"] if item else None,
            fence=fence,
            priority=priority,
            waive=waive,
            emergency=emergency or None,
            run=run,
            reason=reason,
        )
        _report_outcome(api, entry, wait, timeout, as_json)


def status(
    entry: Annotated[int | None, typer.Argument(help="One entry's number.")] = None,
    repo: Repo = None,
    everything: Annotated[bool, typer.Option("--all", help="Every ended entry too.")] = False,
    wait: Wait = False,
    timeout: Timeout = None,
    as_json: AsJson = False,
    diff: Annotated[
        bool, typer.Option("--diff", help="Show the lines that were merged, or that conflict.")
    ] = False,
) -> None:
    """Show the live entries and the latest ended ones, or one entry in full."""
    if diff and (entry is None or wait):
        raise CannotRun("--diff needs an entry's number, and does not go with --wait.")
    with Api.from_environment() as api:
        if entry is not None and diff:
            return print_answer(api.entries.get(entry), as_json, display.print_diffs)
        if entry is not None:
            return _report_outcome(api, api.entries.get(entry), wait, timeout, as_json)
        if wait:
            raise CannotRun("--wait needs an entry's number.")
        require_known(api, repo)
        live = api.entries.all(repo, live=None if everything else True)
        latest = api.entries.page(repo, limit=20)["results"]
        queues = api.queues.all(repo)
    entries = sorted({row["id"]: row for row in live + latest}.values(), key=lambda row: -row["id"])
    if as_json:
        return print_json({"results": entries, "next": None, "queues": queues})
    for queue in queues:
        display.print_trouble(queue)
    if not entries:
        return say("Nothing has been submitted. Run `factoryops submit BRANCH`.")
    return console().print(display.entries_table(entries))


def logs(entry: EntryId, as_json: AsJson = False) -> None:
    """Print the output of every command that was run for an entry."""
    with Api.from_environment() as api:
        rows = api.entries.logs(entry)
    if as_json:
        return print_list(rows)
    for row in reversed(rows):
        say((f"$ {row['title']}", "bold"), f" ({row['ending']}, {row['seconds']:.1f} s)")
        say(row["output"])
    return None if rows else say("No command has been run for this entry.")


def cancel(entry: EntryId, reason: Why = None, as_json: AsJson = False) -> None:
    """Withdraw an entry that has not begun to land."""
    with Api.from_environment() as api:
        print_answer(api.entries.cancel(entry, reason=reason), as_json, display.print_progress)


def retry(
    entry: EntryId,
    newest: Annotated[
        bool, typer.Option("--newest", help="Submit the commit that its branch is at now.")
    ] = False,
    wait: Wait = False,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Queue an ended entry's commit again, or have a waiting entry try again now."""
    with Api.from_environment() as api:
        _report_outcome(
            api, api.entries.retry(entry, newest=newest or None), wait, timeout, as_json
        )


def revert(
    entry: EntryId,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="It goes into the commit.")],
    emergency: Annotated[bool, typer.Option("--emergency", help="Past pauses and holds.")] = False,
    wait: Wait = False,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Queue the undoing of a landed entry, ahead of the rest. Its migrations stay."""
    with Api.from_environment() as api:
        queued = api.entries.revert(entry, reason=reason, emergency=emergency or None)
        _report_outcome(api, queued, wait, timeout, as_json)


def approve(entry: EntryId, reason: Why = None, as_json: AsJson = False) -> None:
    """Approve an entry's commit: as an owner, or for protected files as an administrator."""
    with Api.from_environment() as api:
        print_answer(api.entries.approve(entry, reason=reason), as_json, display.print_entry)


def prioritize(
    entry: EntryId,
    priority: Annotated[int, typer.Option(help="Each level is ten minutes.")],
    as_json: AsJson = False,
    reason: Why = None,
) -> None:
    """Move an entry up or down among those that are not yet staged."""
    with Api.from_environment() as api:
        moved = api.entries.prioritize(entry, priority, reason=reason)
    print_answer(moved, as_json, display.print_progress)


def _report_outcome(
    api: Api, entry: Entry, wait: bool, timeout: float | None, as_json: bool
) -> None:
    if wait:
        entry = _follow(api, entry, timeout, is_quiet=as_json)
    print_answer(entry, as_json, display.print_entry)
    if entry["reason"] and not as_json:
        point_to_explanations([entry["reason"], *entry["findings"]])
    if entry["state"] == "rejected" or (wait and entry["state"] not in ("landed", "would_land")):
        raise typer.Exit(FAULT_FOUND)


def _follow(api: Api, entry: Entry, timeout: float | None, *, is_quiet: bool) -> Entry:
    started = answered = time.monotonic()
    shown = None
    while entry["ended_at"] is None:
        if not is_quiet and shown != (shown := (entry["state"], display.note_on(entry))):
            (display.print_entry if entry["state"] == "waiting" else display.print_progress)(entry)
        if timeout is not None and time.monotonic() - started > timeout:
            message = f"Entry {entry['id']} is still {entry['state']} after {timeout:g} s."
            raise CannotRun(message, f"Run `factoryops status {entry['id']} --wait`.", "still_live")
        try:
            entry, answered = api.entries.get(entry["id"], wait=1), time.monotonic()
        except CannotRun as error:
            # The entry outlives a restart of the server, so following it should too.
            if not error.retryable or time.monotonic() - answered > _LONGEST_OUTAGE_SECONDS:
                raise
            time.sleep(1)
    return entry
