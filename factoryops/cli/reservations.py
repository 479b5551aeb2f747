"""`reserve …`: numbers and holds. They need a server."""

from typing import Annotated, Any

import typer

from factoryops.cli import display
from factoryops.cli.options import Repo, TargetName, Ttl, chosen_repository
from factoryops.cli.output import AsJson, console, print_json, print_list, say
from factoryops.client import Client, Json

Namespace = Annotated[str, typer.Argument(help="As the report or an entry's lanes name it.")]
ReservationId = Annotated[int, typer.Argument(metavar="RESERVATION", help="Its number.")]
OptionalFence = Annotated[int | None, typer.Option("--fence", help="Refuse unless it is this.")]


def number(
    namespace: Namespace,
    repo: Repo = None,
    target: TargetName = None,
    ttl: Ttl = None,
    as_json: AsJson = False,
) -> None:
    """Take a number that nobody else is given."""
    _reserve(repo, as_json, type="number", namespace=namespace, target=target, ttl=ttl)


def hold(
    namespace: Namespace,
    repo: Repo = None,
    target: TargetName = None,
    ttl: Ttl = None,
    as_json: AsJson = False,
) -> None:
    """Keep everyone else's entries out of a namespace for a while."""
    _reserve(repo, as_json, type="hold", namespace=namespace, target=target, ttl=ttl)


def renew(
    reservation: ReservationId,
    ttl: Ttl = None,
    fence: OptionalFence = None,
    as_json: AsJson = False,
) -> None:
    """Extend a reservation."""
    with Client.from_environment() as client:
        _show(client.post(f"reservations/{reservation}/renew/", ttl=ttl, fence=fence), as_json)


def release(
    reservation: ReservationId, fence: OptionalFence = None, as_json: AsJson = False
) -> None:
    """End a reservation."""
    with Client.from_environment() as client:
        _show(client.post(f"reservations/{reservation}/release/", fence=fence), as_json)


def list_reservations(
    repo: Repo = None,
    everything: Annotated[bool, typer.Option("--all", help="The whole ledger.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the reservations that are in force."""
    with Client.from_environment() as client:
        found = list(
            client.each("reservations/", repository=repo, state=None if everything else "active")
        )
    if as_json:
        return print_list(found)
    columns = ("id", "repository", "namespace", "type", "value", "state", "holder")
    rows = ([row[name] or "" for name in columns] for row in found)
    return console().print(display.table([name.capitalize() for name in columns], rows))


def _reserve(repo: str | None, as_json: bool, **body: Any) -> None:
    with Client.from_environment() as client:
        _show(
            client.post("reservations/", repository=chosen_repository(client, repo), **body),
            as_json,
        )


def _show(reservation: Json, as_json: bool) -> None:
    if as_json:
        return print_json(reservation)
    what = f"the hold with fence {reservation['fence']}"
    if value := reservation["value"]:
        what = f"the {'final' if reservation['final'] else 'provisional'} number {value}"
    until = f"lasts {display.until(reservation)}"
    state = until if reservation["state"] == "active" else f"is {reservation['state']}"
    return say(f"Reservation {reservation['id']}, {what} in {reservation['namespace']}, {state}.")
