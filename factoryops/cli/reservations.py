"""`reserve …`: numbers and holds. They need a server."""

import math
from typing import Annotated

import typer

from factoryops.cli import display
from factoryops.cli.options import Repo, TargetName, Ttl, chosen_repository
from factoryops.cli.output import AsJson, console, print_json, print_list, say
from factoryops.errors import CannotRun
from factoryops.sdk import Api
from factoryops.sdk.reservations import Reservation

Namespace = Annotated[str, typer.Argument(help="As the report or an entry's lanes name it.")]
ReservationId = Annotated[int, typer.Argument(metavar="RESERVATION", help="Its number.")]
OptionalFence = Annotated[int | None, typer.Option("--fence", help="Refuse unless it is this.")]

commands = typer.Typer(name="reserve", help="Reserve numbers, and hold namespaces.")


@commands.command()
def number(
    namespace: Namespace,
    repo: Repo = None,
    target: TargetName = None,
    ttl: Ttl = None,
    as_json: AsJson = False,
) -> None:
    """Take a number that nobody else is given."""
    with Api.from_environment() as api:
        repository = chosen_repository(api, repo)
        reserved = api.reservations.reserve(repository, namespace, "number", target=target, ttl=ttl)
    _show(reserved, as_json)


@commands.command()
def hold(
    namespace: Namespace,
    repo: Repo = None,
    target: TargetName = None,
    ttl: Ttl = None,
    wait: Annotated[bool, typer.Option("--wait", help="If it is taken, wait in line.")] = False,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0, help="Wait in line, but no longer.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Keep everyone else's entries out of a namespace for a while."""
    with Api.from_environment() as api:
        repository = chosen_repository(api, repo)
        reserved = api.reservations.reserve(
            repository, namespace, "hold", target=target, ttl=ttl, wait=wait or timeout is not None
        )
        if reserved["state"] == "waiting":
            reserved = _await_turn(api, reserved, math.inf if timeout is None else timeout)
    _show(reserved, as_json)


@commands.command()
def renew(
    reservation: ReservationId,
    ttl: Ttl = None,
    fence: OptionalFence = None,
    as_json: AsJson = False,
) -> None:
    """Extend a reservation."""
    with Api.from_environment() as api:
        _show(api.reservations.renew(reservation, ttl=ttl, fence=fence), as_json)


@commands.command()
def release(
    reservation: ReservationId, fence: OptionalFence = None, as_json: AsJson = False
) -> None:
    """End a reservation."""
    with Api.from_environment() as api:
        _show(api.reservations.release(reservation, fence=fence), as_json)


@commands.command("list")
def list_reservations(
    repo: Repo = None,
    everything: Annotated[bool, typer.Option("--all", help="The whole ledger.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the reservations that are in force, and those that wait."""
    with Api.from_environment() as api:
        found = api.reservations.all(repo, state=None if everything else "active")
        found += [] if everything else api.reservations.all(repo, state="waiting")[::-1]
    if as_json:
        return print_list(found)
    rows = (
        (
            *(row["id"], row["repository"], row["namespace"], row["type"]),
            *(row["value"] or "", _standing(row), row["holder"]),
        )
        for row in found
    )
    headings = ["Id", "Repository", "Namespace", "Type", "Value", "State", "Holder"]
    return display.print_table(headings, rows)


def _await_turn(api: Api, reserved: Reservation, seconds: float) -> Reservation:
    name = f"Reservation {reserved['id']}"
    try:
        console(stderr=True).print(f"{name} is {_standing(reserved)}.")
        reserved = api.reservations.wait(reserved["id"], seconds=seconds)
    finally:
        # Otherwise the namespace would be held, in its turn, for someone who has gone.
        if reserved["state"] == "waiting":
            api.reservations.release(reserved["id"])
    if reserved["state"] == "waiting":
        raise CannotRun(f"{name} has left the line after {seconds:g} s.", code="timeout")
    if reserved["state"] != "active":
        raise CannotRun(f"{name} was {reserved['state']} while it waited.", code="lease_lost")
    return reserved


def _standing(reservation: Reservation) -> str:
    place = reservation.get("place")
    return f"waiting, number {place} in line" if place else reservation["state"]


def _show(reservation: Reservation, as_json: bool) -> None:
    if as_json:
        return print_json(reservation)
    what = f"the hold with fence {reservation['fence']}"
    if value := reservation["value"]:
        what = f"the {'final' if reservation['final'] else 'provisional'} number {value}"
    state = f"is {_standing(reservation)}"
    if reservation["state"] == "active" and reservation["expires_at"]:
        state = f"lasts {display.until(reservation['expires_at'])}"
    return say(f"Reservation {reservation['id']}, {what} in {reservation['namespace']}, {state}.")
