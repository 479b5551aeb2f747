"""`maintainer …`: who can own, and their retirement. They need a server."""

from enum import StrEnum
from typing import Annotated

import typer

from factoryops.cli import display, ownership_display
from factoryops.cli.options import Why
from factoryops.cli.output import AsJson, print_answer, print_json, print_list
from factoryops.errors import CannotRun
from factoryops.sdk import Api
from factoryops.sdk.maintainers import Maintainer

Handle = Annotated[str, typer.Argument(help="As `maintainer list` shows it.")]
Aliases = Annotated[
    list[str] | None, typer.Option("--alias", help="A forge's @handle, or an email address.")
]
Members = Annotated[list[str] | None, typer.Option("--member", metavar="NAME", help="Of a team.")]
Sponsor = Annotated[
    str | None, typer.Option(metavar="NAME", help="The person or team that answers for an agent.")
]
Exempt = Annotated[
    bool | None, typer.Option("--exempt/--no-exempt", help="From the retirement sweep.")
]


class Kind(StrEnum):
    PERSON = "person"
    AGENT = "agent"
    TEAM = "team"


commands = typer.Typer(name="maintainer", help="People, teams and agents, and their retirement.")


@commands.command()
def add(
    handle: Annotated[str, typer.Argument(help="A name, or a forge's @org/team.")],
    kind: Annotated[
        Kind | None, typer.Option(help="A person, unless it looks like a team.")
    ] = None,
    aliases: Aliases = None,
    members: Members = None,
    sponsor: Sponsor = None,
    exempt: Exempt = None,
    reason: Why = None,
    as_json: AsJson = False,
) -> None:
    """Add a team, or someone with no account. `token create` adds its account by itself."""
    with Api.from_environment() as api:
        added = api.maintainers.add(
            handle,
            kind=kind,
            aliases=aliases,
            members=members,
            sponsor=sponsor,
            is_exempt=exempt,
            reason=reason,
        )
    _show(added, as_json)


@commands.command()
def edit(
    handle: Handle,
    aliases: Aliases = None,
    members: Members = None,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="An alias or member to take away.")
    ] = None,
    sponsor: Sponsor = None,
    exempt: Exempt = None,
    reason: Why = None,
    as_json: AsJson = False,
) -> None:
    """Add or drop aliases and members, or change the sponsor or the exemption."""
    dropped = {name.lower() for name in drop or ()}

    def edited(old: list[str], added: list[str] | None) -> list[str] | None:
        kept = [name for name in old if name.lower() not in dropped]
        return kept + (added or []) if added or dropped else None

    with Api.from_environment() as api:
        known = api.maintainers.get(handle)
        if strays := dropped - {name.lower() for name in (*known["aliases"], *known["members"])}:
            raise CannotRun(f"{min(strays)} is no alias or member of {handle}.", code="not_found")
        changed = api.maintainers.edit(
            handle,
            aliases=edited(known["aliases"], aliases),
            members=edited(known["members"], members),
            sponsor=sponsor,
            is_exempt=exempt,
            reason=reason,
        )
    _show(changed, as_json)


@commands.command("list")
def list_maintainers(
    everyone: Annotated[bool, typer.Option("--all", help="The retired too.")] = False,
    as_json: AsJson = False,
) -> None:
    """List people, teams and agents."""
    with Api.from_environment() as api:
        found = [row for row in api.maintainers.all() if everyone or row["state"] != "retired"]
    if as_json:
        return print_list(found)
    rows = (
        (
            *(row["handle"], row["kind"], row["state"], row["sponsor"] or ""),
            *(display.day(row["last_seen_at"]), display.day(row["last_activity_at"])),
        )
        for row in sorted(found, key=lambda row: row["handle"].lower())
    )
    headings = ["Handle", "Kind", "State", "Sponsor", "Last request", "Last activity"]
    return display.print_table(headings, rows)


@commands.command()
def show(handle: Handle, as_json: AsJson = False) -> None:
    """Show a maintainer and their rows."""
    with Api.from_environment() as api:
        maintainer = api.maintainers.get(handle)
        rows = api.owner_rows.all(maintainer=maintainer["handle"], state=["active", "proposed"])
    if as_json:
        return print_json({**maintainer, "rows": rows})
    ownership_display.print_maintainer(maintainer)
    return ownership_display.print_rows(rows) if rows else None


@commands.command()
def heartbeat(handle: Handle, as_json: AsJson = False) -> None:
    """Show that an idle agent is still there. Any other request does that too."""
    with Api.from_environment() as api:
        _show(api.maintainers.heartbeat(handle), as_json)


@commands.command()
def away(
    handle: Handle,
    days: Annotated[float, typer.Option(help="How long for.")],
    reason: Why = None,
    as_json: AsJson = False,
) -> None:
    """Stop someone's clocks, and let the stewards approve in their place."""
    with Api.from_environment() as api:
        _show(api.maintainers.away(handle, days, reason=reason), as_json)


@commands.command()
def vouch(handle: Handle, reason: Why = None, as_json: AsJson = False) -> None:
    """End an absence, or call off a retirement that is under way."""
    with Api.from_environment() as api:
        _show(api.maintainers.vouch(handle, reason=reason), as_json)


@commands.command()
def retire(
    handle: Handle,
    reason: Why = None,
    successor: Annotated[str | None, typer.Option(metavar="NAME", help="Takes the rows.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Do not wait for a hand-over.")] = False,
    preview: Annotated[bool, typer.Option("--preview", help="Only show the impact.")] = False,
    as_json: AsJson = False,
) -> None:
    """Revoke their tokens, take back their work, and hand over or orphan their rows."""
    if not (preview or reason):
        raise CannotRun("A retirement needs a reason.", "Add `--reason TEXT`, or `--preview`.")
    with Api.from_environment() as api:
        if preview:
            impact = api.maintainers.impact(handle, successor=successor)
            return print_answer(impact, as_json, ownership_display.print_impact)
        retired = api.maintainers.retire(
            handle, reason=reason or "", successor=successor, force=force
        )
    return _show(retired, as_json)


@commands.command()
def reinstate(handle: Handle, reason: Why = None, as_json: AsJson = False) -> None:
    """Bring someone back. They need a new token, and their rows return as proposals."""
    with Api.from_environment() as api:
        _show(api.maintainers.reinstate(handle, reason=reason), as_json)


def _show(maintainer: Maintainer, as_json: bool) -> None:
    print_answer(maintainer, as_json, ownership_display.print_maintainer)
