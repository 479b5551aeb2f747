"""`work …`: the commands on work items that need a server."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from accounts.jsontext import BadJson, parse_json
from factoryops.cli import display, lazy
from factoryops.cli.options import Fence, Repo, Ttl, Why, chosen_repository, claim_or_next, item_id
from factoryops.cli.output import FAULT_FOUND, AsJson, console, print_answer, print_json, say
from factoryops.errors import CannotRun
from factoryops.sdk import Api
from factoryops.sdk.work_items import LeaseTerms, WorkItemState, cancellation_of

Item = Annotated[
    str, typer.Argument(envvar="FACTORYOPS_WORK_ITEM", help="The item's number, or its task id.")
]
Payload = Annotated[str | None, typer.Option(metavar="JSON")]

commands = typer.Typer(
    name="work", help="Tasks with contracts. `preflight`, `check-diff` and `schema` need no server."
)


@commands.command("import")
def import_contract(
    file: Annotated[Path, typer.Argument(metavar="CONTRACT", help="A contract's JSON file.")],
    repo: Repo = None,
    dispatch: Annotated[bool, typer.Option("--dispatch", help="Dispatch it too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Make a work item of a contract, or replace its contract by a higher revision."""
    # Imported late, since the other commands would pay for the engine.
    from factoryops.cli.checkout.contracts import read_contract
    from workitems.contracts import ContractError

    try:
        document, _contract = read_contract(file)
    except ContractError as error:
        raise CannotRun(f"{file}: {error}", code="invalid_contract") from None
    with Api.from_environment() as api:
        item = api.work_items.import_contract(chosen_repository(api, repo), document)
        if dispatch and item["intent"] is None:
            api.work_items.dispatch(item["id"])
            item = api.work_items.get(item["id"])
    print_answer(item, as_json, display.print_item)


@commands.command("list")
def list_items(
    repo: Repo = None,
    state: Annotated[list[str] | None, typer.Option(help="Only those in this state.")] = None,
    limit: Annotated[int, typer.Option(min=1)] = 50,
    as_json: AsJson = False,
) -> None:
    """List the latest work items."""
    with Api.from_environment() as api:
        page = api.work_items.page(repo, state=state, limit=limit)
    if as_json:
        return print_json(page)
    if not page["results"]:
        return say("There is no such work item. Run `factoryops work import FILE`.")
    console().print(display.items_table(page["results"]))
    return say("There are more: raise --limit.") if page["next"] else None


@commands.command()
def show(item: Item, repo: Repo = None, as_json: AsJson = False) -> None:
    """Show one item: its state, lease and prerequisites, what is enforced and what it overlaps."""
    with Api.from_environment() as api:
        found = api.work_items.get(item_id(api, item, repo))
        print_answer(found, as_json, display.print_item)
        if not as_json:
            display.print_overlaps(api.work_items.overlaps(found["id"])["overlaps"])


@commands.command()
def dispatch(
    item: Item,
    repo: Repo = None,
    key: Annotated[str | None, typer.Option(help="Your own idempotency key.")] = None,
    payload: Payload = None,
    reason: Why = None,
    as_json: AsJson = False,
) -> None:
    """Have an item worked on, once its prerequisites have landed."""
    parsed = _parsed(payload)
    with Api.from_environment() as api:
        intent = api.work_items.dispatch(
            item_id(api, item, repo), payload=parsed, idempotency_key=key, reason=reason
        )
    words = f"Item {intent['work_item']} is dispatched, as intent {intent['id']}."
    print_answer(intent, as_json, words)


@commands.command()
def claim(
    item: Annotated[str | None, typer.Argument(help="By default, the next ready one.")] = None,
    repo: Repo = None,
    ttl: Ttl = None,
    as_json: AsJson = False,
) -> None:
    """Lease an item. With --json, the answer holds its contract and what was left of it."""
    with Api.from_environment() as api:
        lease = claim_or_next(api, item, repo, ttl)
    print_answer(lease, as_json, f"{lease['task_id']} is yours: {_terms(lease)}")
    if not as_json:
        display.print_overlaps(lease.get("overlaps", ()))


@commands.command()
def renew(
    item: Item, fence: Fence, repo: Repo = None, ttl: Ttl = None, as_json: AsJson = False
) -> None:
    """Extend a lease. The exit status is 1 if the item has been cancelled."""
    with Api.from_environment() as api:
        lease = api.work_items.renew(item_id(api, item, repo), fence, ttl=ttl)
    if cancellation := cancellation_of(lease):
        print_answer(lease, as_json, cancellation)
        raise typer.Exit(FAULT_FOUND)
    print_answer(lease, as_json, f"Renewed: {_terms(lease)}")


@commands.command()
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
    parsed = _parsed(payload)
    with Api.from_environment() as api:
        receipt = api.work_items.call_back(item_id(api, item, repo), fence, sequence, kind, parsed)
    print_answer(receipt, as_json, f"Callback {sequence} is recorded.")


@commands.command()
def release(
    item: Item,
    fence: Fence,
    failed: Annotated[bool, typer.Option("--failed", help="Count a failed attempt.")] = False,
    reason: Why = None,
    repo: Repo = None,
    as_json: AsJson = False,
) -> None:
    """Hand an item back, for someone else to claim."""
    with Api.from_environment() as api:
        changed = api.work_items.release(
            item_id(api, item, repo), fence, reason=reason, failed=failed
        )
    print_answer(changed, as_json, _print_state)


@commands.command()
def block(
    item: Item,
    fence: Fence,
    state: Annotated[str, typer.Option(help="One of the contract's terminal_gap_states.")],
    detail: Annotated[str | None, typer.Option(metavar="TEXT")] = None,
    repo: Repo = None,
    as_json: AsJson = False,
) -> None:
    """Give up, in a way that the contract allows."""
    with Api.from_environment() as api:
        changed = api.work_items.block(item_id(api, item, repo), fence, state, detail)
    print_answer(changed, as_json, _print_state)


@commands.command("end-lease")
def end_lease(
    item: Item,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why it is taken back.")],
    fence: Annotated[int | None, typer.Option(help="Refuse unless it is this lease.")] = None,
    repo: Repo = None,
    as_json: AsJson = False,
) -> None:
    """Take an item from whoever holds it, so that anyone can claim it."""
    with Api.from_environment() as api:
        changed = api.work_items.end_lease(item_id(api, item, repo), reason=reason, fence=fence)
    print_answer(changed, as_json, _print_state)


@commands.command()
def reopen(item: Item, reason: Why = None, repo: Repo = None, as_json: AsJson = False) -> None:
    """Free an item that is blocked or kept for its author. Make a cancelled one a draft."""
    with Api.from_environment() as api:
        changed = api.work_items.reopen(item_id(api, item, repo), reason=reason)
    print_answer(changed, as_json, _print_state)


@commands.command()
def cancel(item: Item, reason: Why = None, repo: Repo = None, as_json: AsJson = False) -> None:
    """End an item, with its lease and its entry."""
    with Api.from_environment() as api:
        changed = api.work_items.cancel(item_id(api, item, repo), reason=reason)
    print_answer(changed, as_json, _print_state)


lazy.add(commands, "run", "work_run:run", "Claim an item, and run a command under its lease.")
lazy.add(commands, "loop", "work_loop:loop", "Run agents on item after item, and land their work.")
lazy.add(commands, "preflight", "checkout.contracts:preflight", "Is the contract sound?")
lazy.add(commands, "check-diff", "checkout.contracts:check_diff", "Judge this checkout's work.")
lazy.add(commands, "schema", "checkout.contracts:schema", "Print the JSON Schema of a contract.")


def _parsed(payload: str | None) -> Any:
    try:
        return None if payload is None else parse_json(os.fsencode(payload))
    except BadJson as error:
        raise CannotRun(f"--payload: {error}", code="invalid") from None


def _terms(lease: LeaseTerms) -> str:
    return (
        f"item {lease['work_item']}, fence {lease['fence']}, {display.until(lease['expires_at'])}."
    )


def _print_state(item: WorkItemState) -> None:
    say(f"{item['task_id']} is {item['state']}.")
