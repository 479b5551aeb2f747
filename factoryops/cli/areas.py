"""`area …`. They need a server."""

from typing import Annotated

import typer

from factoryops.cli import ownership_display
from factoryops.cli.options import AreaId, EndedToo, Repo, Why, chosen_repository, require_known
from factoryops.cli.output import AsJson, print_answer, print_list
from factoryops.sdk import Api
from factoryops.sdk.ownership import Area

Patterns = Annotated[
    list[str] | None, typer.Option("--pattern", help="As in CODEOWNERS. It may be repeated.")
]
Approvals = Annotated[int | None, typer.Option(metavar="N", help="How many owners must approve.")]

commands = typer.Typer(name="area", help="What can be owned: paths, a namespace or a name.")


@commands.command("add")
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
    with Api.from_environment() as api:
        added = api.areas.add(
            chosen_repository(api, repo),
            name,
            patterns=patterns,
            namespace=namespace,
            owners=owners,
            approvals=approvals,
            reason=reason,
        )
    print_answer(added, as_json, _print_area)


@commands.command("edit")
def edit_area(
    area: AreaId,
    patterns: Patterns = None,
    approvals: Approvals = None,
    position: Annotated[int | None, typer.Option(help="The last that matches decides.")] = None,
    reason: Why = None,
    as_json: AsJson = False,
) -> None:
    """Replace an area's patterns, its number of approvals or its place in the order."""
    with Api.from_environment() as api:
        changed = api.areas.edit(
            area, patterns=patterns, approvals=approvals, position=position, reason=reason
        )
    print_answer(changed, as_json, _print_area)


@commands.command("end")
def end_area(area: AreaId, reason: Why = None, as_json: AsJson = False) -> None:
    """End an area and its rows."""
    with Api.from_environment() as api:
        print_answer(api.areas.end(area, reason=reason), as_json, _print_area)


@commands.command("list")
def list_areas(repo: Repo = None, everything: EndedToo = False, as_json: AsJson = False) -> None:
    """List areas, in the order in which they apply."""
    with Api.from_environment() as api:
        require_known(api, repo)
        found = api.areas.all(repo, open=None if everything else True)
    if as_json:
        return print_list(found)
    ordered = sorted(found, key=lambda area: (area["repository"], area["position"], area["id"]))
    return ownership_display.print_areas(ordered)


def _print_area(area: Area) -> None:
    ownership_display.print_areas([area])
