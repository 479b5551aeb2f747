"""`owners …`, as far as they need a server."""

import sys
from typing import Annotated, Literal

import typer

from factoryops.cli import display, lazy, ownership_display
from factoryops.cli.options import AreaId, EndedToo, Repo, Why, chosen_repository, require_known
from factoryops.cli.output import (
    FAULT_FOUND,
    AsJson,
    print_answer,
    print_findings,
    print_json,
    print_list,
    say,
)
from factoryops.sdk import Api
from factoryops.sdk.ownership import CodeownersPatch
from queues.engine.findings import printable

RowId = Annotated[int, typer.Argument(metavar="ROW", help="Its number in `owners rows`.")]

commands = typer.Typer(
    name="owners", help="Who answers for each path. `who` and `lint` need no server."
)
lazy.add(commands, "who", "checkout.owners:who", "Show the owners of paths in this checkout.")
lazy.add(commands, "lint", "checkout.owners:lint", "Find faults in this checkout's CODEOWNERS.")


@commands.command("import")
def import_file(
    repo: Repo = None,
    register: Annotated[bool, typer.Option("--register", help="Add unknown owners.")] = False,
    agent: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Like --register, but NAME is an agent."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Read the target's CODEOWNERS file now. It is also read whenever the target is looked at."""
    with Api.from_environment() as api:
        read = api.codeowners.import_file(
            chosen_repository(api, repo), register=register, agents=agent
        )
    if as_json:
        print_json(read)
    else:
        print_findings({**problem, "code": "invalid_rule"} for problem in read["problems"])
        found = f"Read {read['file']}" if read["file"] else "There is no CODEOWNERS file"
        say(f"{found}. The registry has {read['areas']} areas and {read['rows']} owner rows.")
        if read["added"]:
            say(f"Added {', '.join(read['added'])}.")
        if read["unknown"]:
            say(f"No maintainer is known as {', '.join(read['unknown'])}. `--register` adds them.")
    if read["problems"]:
        raise typer.Exit(FAULT_FOUND)


@commands.command()
def export(repo: Repo = None, as_json: AsJson = False) -> None:
    """Print the CODEOWNERS file as the registry would have it."""
    with Api.from_environment() as api:
        _print_patch(api.codeowners.patch(chosen_repository(api, repo)), "content", as_json)


@commands.command()
def patch(
    repo: Repo = None,
    queue: Annotated[bool, typer.Option("--queue", help="Push it and submit it.")] = False,
    reason: Why = None,
    as_json: AsJson = False,
) -> None:
    """Show how the target's file must change to say what the registry says."""
    with Api.from_environment() as api:
        repository = chosen_repository(api, repo)
        if not queue:
            return _print_patch(api.codeowners.patch(repository), "diff", as_json)
        entry = api.entries.get(api.codeowners.queue_patch(repository, reason=reason)["entry"])
    return print_answer(entry, as_json, display.print_entry)


@commands.command()
def rows(
    repo: Repo = None,
    stale: Annotated[bool, typer.Option("--stale", help="Only those with a finding.")] = False,
    everything: EndedToo = False,
    as_json: AsJson = False,
) -> None:
    """List owner rows."""
    states = None if everything or stale else ["active", "proposed"]
    with Api.from_environment() as api:
        require_known(api, repo)
        found = api.owner_rows.all(repo, state=states, stale=stale or None)
    if as_json:
        return print_list(found)
    return ownership_display.print_rows(found)


@commands.command()
def assign(
    area: AreaId,
    maintainer: str,
    role: Annotated[str, typer.Option(help="approver, reviewer or watcher.")] = "approver",
    reason: Why = None,
    as_json: AsJson = False,
) -> None:
    """Make a maintainer an owner of an area."""
    with Api.from_environment() as api:
        changed = api.owner_rows.assign(area, maintainer, role=role, reason=reason)
    print_answer(changed, as_json, ownership_display.print_row)


@commands.command()
def confirm(row: RowId, reason: Why = None, as_json: AsJson = False) -> None:
    """Say that a row still holds."""
    with Api.from_environment() as api:
        changed = api.owner_rows.confirm(row, reason=reason)
    print_answer(changed, as_json, ownership_display.print_row)


@commands.command()
def reassign(row: RowId, successor: str, reason: Why = None, as_json: AsJson = False) -> None:
    """Hand a row over to another maintainer."""
    with Api.from_environment() as api:
        changed = api.owner_rows.reassign(row, successor, reason=reason)
    print_answer(changed, as_json, ownership_display.print_row)


@commands.command("end")
def end_row(row: RowId, reason: Why = None, as_json: AsJson = False) -> None:
    """End a row, with no successor."""
    with Api.from_environment() as api:
        changed = api.owner_rows.end(row, reason=reason)
    print_answer(changed, as_json, ownership_display.print_row)


@commands.command()
def findings(repo: Repo = None, everything: EndedToo = False, as_json: AsJson = False) -> None:
    """List what the rot sweep has found."""
    with Api.from_environment() as api:
        require_known(api, repo)
        found = api.findings.all(repo, state=None if everything else "open")
    if as_json:
        print_list(found)
    else:
        ownership_display.print_rot(found)
    if any(row["severity"] == "error" and row["state"] == "open" for row in found):
        raise typer.Exit(FAULT_FOUND)


@commands.command()
def snooze(
    finding: Annotated[int, typer.Argument(help="Its number in `owners findings`.")],
    days: Annotated[float | None, typer.Option(help="30 unless given. 0 wakes it.")] = None,
    reason: Why = None,
    as_json: AsJson = False,
) -> None:
    """Put a finding aside for a while."""
    with Api.from_environment() as api:
        answer = api.findings.snooze(finding, days=days, reason=reason)
    until = f" until {answer['snoozed_until'][:10]}" if answer["snoozed_until"] else ""
    print_answer(answer, as_json, f"Finding {finding} is {answer['state']}{until}.")


def _print_patch(patch: CodeownersPatch, part: Literal["content", "diff"], as_json: bool) -> None:
    if as_json:
        return print_json(patch)
    # Not through `say`, which would turn its tabs into spaces.
    sys.stdout.write(printable(patch[part]))
    for note in patch["notes"]:
        say(note, stderr=True)
    return None if patch[part] else say(f"{patch['path']} needs no change.", stderr=True)
