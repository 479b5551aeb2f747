"""`notify …`. They need a server."""

from factoryops.cli import display
from factoryops.cli.output import AsJson, console, print_json, print_list, say
from factoryops.client import Client


def subscribe(url: str, as_json: AsJson = False) -> None:
    """Have a URL hear of a broken target, a stall, a pause or a blocked item."""
    with Client.from_environment() as client:
        made = client.post("subscriptions/", url=url)
    if as_json:
        return print_json(made)
    return say(f"Subscription {made['id']} signs with this, not shown again: {made['secret']}")


def list_subscriptions(as_json: AsJson = False) -> None:
    """List who is notified, and any trouble."""
    with Client.from_environment() as client:
        found = list(client.each("subscriptions/"))
    if as_json:
        return print_list(found)
    rows = ((one["id"], one["host"], one["problem"]) for one in found)
    return console().print(display.table(["Subscription", "Host", "Trouble"], rows))


def unsubscribe(subscription: int, as_json: AsJson = False) -> None:
    """Stop notifying a URL."""
    with Client.from_environment() as client:
        gone = client.post(f"subscriptions/{subscription}/remove/")
    return print_json(gone) if as_json else say(f"{gone['host']} is no longer notified.")
