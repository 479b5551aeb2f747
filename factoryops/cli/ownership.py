"""`owners …` and `area …`, as far as they need a server."""

import sys
from typing import Annotated, Any

import typer

from factoryops.cli import display, ownership_display
from factoryops.cli.options import Repo, Why, chosen_repository
from factoryops.cli.output import (
    FAULT_FOUND,
    AsJson,
    console,
    print_findings,
    print_json,
    print_list,
    say,
)
from factoryops.client import Client, Json, repository_route
from queues.engine.findings import printable

RowId = Annotated[int, typer.Argument(metavar="ROW", help="Its number in `owners rows`.")]
AreaId = Annotated[int, typer.Argument(metavar="AREA", help="Its number in `area list`.")]
Patterns = Annotated[
    list[str] | None, typer.Option("--pattern", help="As in CODEOWNERS. It may be repeated.")
]
Approvals = Annotated[int | None, typer.Option(metavar="N", help="How many owners must approve.")]
Everything = Annotated[bool, typer.Option("--all", help="Those that have ended too.")]


def import_file(
    repo: Repo = None,
    register: Annotated[bool, typer.Option("--register", help="Add unknown owners.")] = False,
    as_json: AsJson = False,
) -> None:
    """Read the target's CODEOWNERS file now. It is also read whenever the target is looked at."""
    with Client.from_environment() as client:
        told = client.post(_route(client, repo, "owners-import/"), register=register)
    if as_json:
        print_json(told)
    else:
        print_findings({**one, "code": "invalid_rule"} for one in told["problems"])
        found = f"Read {told['file']}" if told["file"] else "There is no CODEOWNERS file"
        say(f"{found}. The registry has {told['areas']} areas and {told['rows']} owner rows.")
        if told["added"]:
            say(f"Added {', '.join(told['added'])}.")
        if told["unknown"]:
            say(f"No maintainer is known as {', '.join(told['unknown'])}. `--register` adds them.")
    if told["problems"]:
        raise typer.Exit(FAULT_FOUND)


def export(repo: Repo = None, as_json: AsJson = False) -> None:
    """Print the CODEOWNERS file as the registry would have it."""
    with Client.from_environment() as client:
        proposal = client.get(_route(client, repo, "owners-patch/"))
    _print_proposal(proposal, "content", as_json)


def patch(
    repo: Repo = None,
    queue: Annotated[bool, typer.Option("--queue", help="Push it and submit it.")] = False,
    reason: Why = None,
    as_json: AsJson = False,
) -> None:
    """Show how the target's file must change to say what the registry says."""
    with Client.from_environment() as client:
        route = _route(client, repo, "owners-patch/")
        if not queue:
            return _print_proposal(client.get(route), "diff", as_json)
        entry = client.get(f"entries/{client.post(route, reason=reason)['entry']}/")
    return (print_json if as_json else display.print_entry)(entry)


def rows(
    repo: Repo = None,
    stale: Annotated[bool, typer.Option("--stale", help="Only those with a finding.")] = False,
    everything: Everything = False,
    as_json: AsJson = False,
) -> None:
    """List owner rows."""
    states = None if everything or stale else ["active", "proposed"]
    found = _listed("owner-rows/", repo, state=states, stale=stale or None)
    if as_json:
        return print_list(found)
    return ownership_display.print_rows(found)


def assign(
    area: AreaId,
    maintainer: str,
    role: Annotated[str, typer.Option(help="approver, reviewer or watcher.")] = "approver",
    reason: Why = None,
    as_json: AsJson = False,
) -> None:
    """Make a maintainer an owner of an area."""
    _on_row("owner-rows/", as_json, area=area, maintainer=maintainer, role=role, reason=reason)


def confirm(row: RowId, reason: Why = None, as_json: AsJson = False) -> None:
    """Say that a row still holds."""
    _on_row(f"owner-rows/{row}/confirm/", as_json, reason=reason)


def reassign(row: RowId, successor: str, reason: Why = None, as_json: AsJson = False) -> None:
    """Hand a row over to another maintainer."""
    _on_row(f"owner-rows/{row}/reassign/", as_json, successor=successor, reason=reason)


def end_row(row: RowId, reason: Why = None, as_json: AsJson = False) -> None:
    """End a row, with no successor."""
    _on_row(f"owner-rows/{row}/end/", as_json, reason=reason)


def findings(repo: Repo = None, everything: Everything = False, as_json: AsJson = False) -> None:
    """List what the rot sweep has found."""
    found = _listed("findings/", repo, state=None if everything else "open")
    if as_json:
        print_list(found)
    else:
        ownership_display.print_rot(found)
    if any(one["severity"] == "error" and one["state"] == "open" for one in found):
        raise typer.Exit(FAULT_FOUND)


def snooze(
    finding: Annotated[int, typer.Argument(help="Its number in `owners findings`.")],
    days: Annotated[float | None, typer.Option(help="30 unless given. 0 wakes it.")] = None,
    reason: Why = None,
    as_json: AsJson = False,
) -> None:
    """Put a finding aside for a while."""
    with Client.from_environment() as client:
        answer = client.post(f"findings/{finding}/snooze/", days=days, reason=reason)
    until = f" until {answer['snoozed_until'][:10]}" if answer["snoozed_until"] else ""
    return print_json(answer) if as_json else say(f"Finding {finding} is {answer['state']}{until}.")


def add_area(
    name: str,
    repo: Repo = None,
    patterns: Patterns = None,
    namespace: Annotated[str | None, typer.Option(help="In place of patterns.")] = None,
    owners: Annotated[list[str] | None, typer.Option("--owner", metavar="NAME")] = None,
    approvals: Approvals = None,
    reason: Why = None,
    as_json: AsJson = False,
) -> None:
    """Add an area: of paths, of a namespace, or with neither, for contracts to name."""
    with Client.from_environment() as client:
        repository = chosen_repository(client, repo)
    body = {"patterns": patterns, "namespace": namespace, "owners": owners, "approvals": approvals}
    _on_area("areas/", as_json, repository=repository, name=name, reason=reason, **body)


def edit_area(
    area: AreaId,
    patterns: Patterns = None,
    approvals: Approvals = None,
    position: Annotated[int | None, typer.Option(help="The last that matches decides.")] = None,
    reason: Why = None,
    as_json: AsJson = False,
) -> None:
    """Replace an area's patterns, its number of approvals or its place in the order."""
    body = {"patterns": patterns, "approvals": approvals, "position": position}
    _on_area(f"areas/{area}/edit/", as_json, reason=reason, **body)


def end_area(area: AreaId, reason: Why = None, as_json: AsJson = False) -> None:
    """End an area and its rows."""
    _on_area(f"areas/{area}/end/", as_json, reason=reason)


def list_areas(repo: Repo = None, everything: Everything = False, as_json: AsJson = False) -> None:
    """List areas, in the order in which they apply."""
    found = _listed("areas/", repo, open=None if everything else True)
    if as_json:
        return print_list(found)
    ordered = sorted(found, key=lambda area: (area["repository"], area["position"], area["id"]))
    return console().print(ownership_display.areas_table(ordered))


def _listed(route: str, repo: str | None, **query: Any) -> list[Json]:
    with Client.from_environment() as client:
        if repo is not None:
            client.get(repository_route(repo))
        return list(client.each(route, repository=repo, limit=500, **query))


def _route(client: Client, repo: str | None, rest: str) -> str:
    return repository_route(chosen_repository(client, repo), rest)


def _on_row(route: str, as_json: bool, **body: Any) -> None:
    with Client.from_environment() as client:
        row = client.post(route, **body)
    (print_json if as_json else ownership_display.print_row)(row)


def _on_area(route: str, as_json: bool, **body: Any) -> None:
    with Client.from_environment() as client:
        area = client.post(route, **body)
    return print_json(area) if as_json else console().print(ownership_display.areas_table([area]))


def _print_proposal(proposal: Json, part: str, as_json: bool) -> None:
    if as_json:
        return print_json(proposal)
    # Not through `say`, which would turn its tabs into spaces.
    sys.stdout.write(printable(proposal[part]))
    for note in proposal["notes"]:
        say(note, stderr=True)
    return None if proposal[part] else say(f"{proposal['path']} needs no change.", stderr=True)
