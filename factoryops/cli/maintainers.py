"""`maintainer …`: who can own, and their retirement. They need a server."""

from enum import StrEnum
from typing import Annotated, Any
from urllib.parse import quote

import typer

from factoryops.cli import display, ownership_display
from factoryops.cli.options import Why
from factoryops.cli.output import AsJson, console, print_json, print_list
from factoryops.client import Client
from factoryops.errors import CannotRun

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
    body = {"aliases": aliases, "members": members, "sponsor": sponsor, "is_exempt": exempt}
    with Client.from_environment() as client:
        added = client.post("maintainers/", handle=handle, kind=kind, reason=reason, **body)
    (print_json if as_json else ownership_display.print_maintainer)(added)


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
    with Client.from_environment() as client:
        known = client.get(_route(handle))
    dropped = {name.lower() for name in drop or ()}
    if strays := dropped - {name.lower() for name in (*known["aliases"], *known["members"])}:
        raise CannotRun(f"{min(strays)} is no alias or member of {handle}.", code="not_found")
    lists = {
        key: [name for name in known[key] if name.lower() not in dropped] + (added or [])
        for key, added in (("aliases", aliases), ("members", members))
        if added or dropped
    }
    _act(handle, "edit", as_json, **lists, sponsor=sponsor, is_exempt=exempt, reason=reason)


def list_maintainers(
    everyone: Annotated[bool, typer.Option("--all", help="The retired too.")] = False,
    as_json: AsJson = False,
) -> None:
    """List people, teams and agents."""
    with Client.from_environment() as client:
        found = [
            one for one in client.each("maintainers/") if everyone or one["state"] != "retired"
        ]
    if as_json:
        return print_list(found)
    rows = (
        (
            *(one["handle"], one["kind"], one["state"], one["sponsor"] or ""),
            *(ownership_display.day(one[name]) for name in ("last_seen_at", "last_activity_at")),
        )
        for one in sorted(found, key=lambda one: one["handle"].lower())
    )
    headings = ["Handle", "Kind", "State", "Sponsor", "Last request", "Last activity"]
    return console().print(display.table(headings, rows))


def show(handle: Handle, as_json: AsJson = False) -> None:
    """Show a maintainer and their rows."""
    with Client.from_environment() as client:
        one = client.get(_route(handle))
        open_states = ["active", "proposed"]
        rows = list(client.each("owner-rows/", maintainer=one["handle"], state=open_states))
    if as_json:
        return print_json({**one, "rows": rows})
    ownership_display.print_maintainer(one)
    return ownership_display.print_rows(rows) if rows else None


def heartbeat(handle: Handle, as_json: AsJson = False) -> None:
    """Show that an idle agent is still there. Any other request does that too."""
    _act(handle, "heartbeat", as_json)


def away(
    handle: Handle,
    days: Annotated[float, typer.Option(help="How long for.")],
    reason: Why = None,
    as_json: AsJson = False,
) -> None:
    """Stop someone's clocks, and let the stewards approve in their place."""
    _act(handle, "away", as_json, days=days, reason=reason)


def vouch(handle: Handle, reason: Why = None, as_json: AsJson = False) -> None:
    """End an absence, or call off a retirement that is under way."""
    _act(handle, "vouch", as_json, reason=reason)


def retire(
    handle: Handle,
    reason: Why = None,
    successor: Annotated[str | None, typer.Option(metavar="NAME", help="Takes the rows.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Do not wait for a hand-over.")] = False,
    preview: Annotated[bool, typer.Option("--preview", help="Only show the impact.")] = False,
    as_json: AsJson = False,
) -> None:
    """Revoke their tokens, take back their work, and hand over or orphan their rows."""
    if not preview:
        if not reason:
            raise CannotRun("A retirement needs a reason.", "Add `--reason TEXT`, or `--preview`.")
        return _act(handle, "retire", as_json, reason=reason, successor=successor, force=force)
    with Client.from_environment() as client:
        impact = client.get(_route(handle, "impact/"), successor=successor)
    return (print_json if as_json else ownership_display.print_impact)(impact)


def reinstate(handle: Handle, reason: Why = None, as_json: AsJson = False) -> None:
    """Bring someone back. They need a new token, and their rows return as proposals."""
    _act(handle, "reinstate", as_json, reason=reason)


def _act(handle: str, verb: str, as_json: bool, **body: Any) -> None:
    with Client.from_environment() as client:
        answer = client.post(_route(handle, f"{verb}/"), **body)
    (print_json if as_json else ownership_display.print_maintainer)(answer)


def _route(handle: str, rest: str = "") -> str:
    plain = handle.replace("/", ".").removeprefix("@") if "/" in handle else handle
    return f"maintainers/{quote(plain, safe='', errors='replace')}/{rest}"
