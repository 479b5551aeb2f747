"""`work …`: the commands on work items that need a server."""

import os
from typing import Annotated, Any

import typer

from accounts.jsontext import BadJson, parse_json
from factoryops.cli import display
from factoryops.cli.checkout.contracts import ContractFile, read_contract
from factoryops.cli.options import Fence, Repo, Ttl, Why, chosen_repository, item_id
from factoryops.cli.output import FAULT_FOUND, AsJson, console, print_json, say
from factoryops.client import Client, Json
from factoryops.errors import CannotRun
from workitems.contracts import ContractError

Item = Annotated[
    str, typer.Argument(envvar="FACTORYOPS_WORK_ITEM", help="The item's number, or its task id.")
]
Payload = Annotated[str | None, typer.Option(metavar="JSON")]


def import_contract(
    file: ContractFile,
    repo: Repo = None,
    dispatch: Annotated[bool, typer.Option("--dispatch", help="Dispatch it too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Make a work item of a contract, or replace its contract by a higher revision."""
    try:
        document, _contract = read_contract(file)
    except ContractError as error:
        raise CannotRun(f"{file}: {error}", code="invalid_contract") from None
    with Client.from_environment() as client:
        item = client.post(
            "work-items/", repository=chosen_repository(client, repo), contract=document
        )
        if dispatch and item["intent"] is None:
            client.post(f"work-items/{item['id']}/dispatch/")
            item = client.get(f"work-items/{item['id']}/")
    (print_json if as_json else display.print_item)(item)


def list_items(
    repo: Repo = None,
    state: Annotated[list[str] | None, typer.Option(help="Only those in this state.")] = None,
    limit: Annotated[int, typer.Option(min=1)] = 50,
    as_json: AsJson = False,
) -> None:
    """List the latest work items."""
    with Client.from_environment() as client:
        page = client.get("work-items/", repository=repo, state=state, limit=limit)
    if as_json:
        return print_json(page)
    if not page["results"]:
        return say("There is no such work item. Run `factoryops work import FILE`.")
    console().print(display.items_table(page["results"]))
    return say("There are more: raise --limit.") if page["next"] else None


def show(item: Item, repo: Repo = None, as_json: AsJson = False) -> None:
    """Show one item: its state, its lease, its prerequisites and what is enforced."""
    with Client.from_environment() as client:
        found = client.get(f"work-items/{item_id(client, item, repo)}/")
    (print_json if as_json else display.print_item)(found)


def dispatch(
    item: Item,
    repo: Repo = None,
    key: Annotated[str | None, typer.Option(help="Your own idempotency key.")] = None,
    payload: Payload = None,
    as_json: AsJson = False,
) -> None:
    """Have an item worked on, once its prerequisites have landed."""
    intent = _post(item, repo, "dispatch", key, payload=_parsed(payload))
    _tell(intent, f"Item {intent['work_item']} is dispatched, as intent {intent['id']}.", as_json)


def claim(
    item: Annotated[str | None, typer.Argument(help="By default, the next ready one.")] = None,
    repo: Repo = None,
    ttl: Ttl = None,
    as_json: AsJson = False,
) -> None:
    """Lease an item. With --json, the answer holds its contract and what was left of it."""
    with Client.from_environment() as client:
        lease = take(client, item, repo, ttl)
    _tell(lease, f"{lease['task_id']} is yours: {_terms(lease)}", as_json)


def renew(
    item: Item, fence: Fence, repo: Repo = None, ttl: Ttl = None, as_json: AsJson = False
) -> None:
    """Extend a lease. The exit status is 1 if the item has been cancelled."""
    lease = _post(item, repo, "renew", fence=fence, ttl=ttl)
    _tell(
        lease,
        lease["reason"]["message"] if lease["cancelled"] else f"Renewed: {_terms(lease)}",
        as_json,
    )
    if lease["cancelled"]:
        raise typer.Exit(FAULT_FOUND)


def callback(
    item: Item,
    fence: Fence,
    sequence: Annotated[int, typer.Option(help="From 1 under each lease.")],
    kind: Annotated[str, typer.Option(help="Your own word for it.")],
    payload: Payload = None,
    repo: Repo = None,
    as_json: AsJson = False,
) -> None:
    """Report progress. `branch` and `commit` in the payload reach the next holder."""
    body = {"fence": fence, "sequence": sequence, "kind": kind, "payload": _parsed(payload)}
    _tell(
        _post(item, repo, "callbacks", None, **body), f"Callback {sequence} is recorded.", as_json
    )


def release(
    item: Item,
    fence: Fence,
    failed: Annotated[bool, typer.Option("--failed", help="Count a failed attempt.")] = False,
    reason: Why = None,
    repo: Repo = None,
    as_json: AsJson = False,
) -> None:
    """Hand an item back, for someone else to claim."""
    _tell_state(_post(item, repo, "release", fence=fence, failed=failed, reason=reason), as_json)


def block(
    item: Item,
    fence: Fence,
    state: Annotated[str, typer.Option(help="One of the contract's terminal_gap_states.")],
    detail: Annotated[str | None, typer.Option(metavar="TEXT")] = None,
    repo: Repo = None,
    as_json: AsJson = False,
) -> None:
    """Give up, in a way that the contract allows."""
    _tell_state(_post(item, repo, "block", fence=fence, state=state, detail=detail), as_json)


def reopen(item: Item, reason: Why = None, repo: Repo = None, as_json: AsJson = False) -> None:
    """Let anyone claim an item that is blocked, or that stays with its author."""
    _tell_state(_post(item, repo, "reopen", reason=reason), as_json)


def cancel(item: Item, reason: Why = None, repo: Repo = None, as_json: AsJson = False) -> None:
    """End an item, with its lease and its entry."""
    _tell_state(_post(item, repo, "cancel", reason=reason), as_json)


def take(client: Client, item: str | None, repo: str | None, ttl: float | None) -> Json:
    if item is not None:
        return client.post(f"work-items/{item_id(client, item, repo)}/claim/", ttl=ttl)
    if lease := client.post(
        "work-items/claim/", repository=chosen_repository(client, repo), ttl=ttl
    ):
        return lease
    raise CannotRun("No work item is ready.", "Run `factoryops work list`.", "nothing_ready")


def _post(item: str, repo: str | None, verb: str, key: str | None = None, /, **body: Any) -> Json:
    with Client.from_environment() as client:
        return client.post(f"work-items/{item_id(client, item, repo)}/{verb}/", key, **body)


def _parsed(payload: str | None) -> Any:
    try:
        return None if payload is None else parse_json(os.fsencode(payload))
    except BadJson as error:
        raise CannotRun(f"--payload: {error}", code="invalid") from None


def _terms(lease: Json) -> str:
    return f"item {lease['work_item']}, fence {lease['fence']}, {display.until(lease)}."


def _tell(answer: Json, words: str, as_json: bool) -> None:
    return print_json(answer) if as_json else say(words)


def _tell_state(item: Json, as_json: bool) -> None:
    _tell(item, f"{item['task_id']} is {item['state']}.", as_json)
