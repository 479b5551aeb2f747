"""`notify …`. They need a server."""

import typer

from factoryops.cli import display
from factoryops.cli.output import AsJson, print_answer, print_list
from factoryops.sdk import Api

commands = typer.Typer(name="notify", help="Outgoing webhooks, for when something needs a person.")


@commands.command("add")
def subscribe(url: str, as_json: AsJson = False) -> None:
    """Have a URL hear of a broken target, a stall, a pause or a blocked item."""
    with Api.from_environment() as api:
        added = api.subscriptions.add(url)
    words = f"Subscription {added['id']} signs with this, not shown again: {added['secret']}"
    print_answer(added, as_json, words)


@commands.command("list")
def list_subscriptions(as_json: AsJson = False) -> None:
    """List who is notified, and any trouble."""
    with Api.from_environment() as api:
        found = api.subscriptions.all()
    if as_json:
        return print_list(found)
    rows = ((row["id"], row["host"], row["problem"]) for row in found)
    return display.print_table(["Subscription", "Host", "Trouble"], rows)


@commands.command("remove")
def unsubscribe(subscription: int, as_json: AsJson = False) -> None:
    """Stop notifying a URL."""
    with Api.from_environment() as api:
        removed = api.subscriptions.remove(subscription)
    print_answer(removed, as_json, f"{removed['host']} is no longer notified.")
