"""Options that several server commands share, and what they stand for."""

from typing import Annotated

import typer

from factoryops.client import Client
from factoryops.errors import CannotRun

Repo = Annotated[
    str | None, typer.Option("--repo", metavar="NAME", help="Needed if there are several.")
]
TargetName = Annotated[
    str | None, typer.Option("--target", metavar="BRANCH", help="If not the default target.")
]
Why = Annotated[str | None, typer.Option("--reason", metavar="TEXT", help="For the audit trail.")]
Ttl = Annotated[float | None, typer.Option(metavar="SECONDS", help="How long it lasts unrenewed.")]
Fence = Annotated[int, typer.Option(envvar="FACTORYOPS_FENCE", help="As the claim gave it.")]


def chosen_repository(client: Client, named: str | None) -> str:
    names = [named] if named is not None else [row["name"] for row in client.each("repositories/")]
    if not names:
        raise CannotRun("There is no repository yet.", "Run `factoryops repo add NAME URL`.")
    if len(names) > 1:
        raise CannotRun(f"Choose a repository with --repo: {', '.join(sorted(names))}.")
    return names[0]


def item_id(client: Client, item: str, repository: str | None) -> int:
    """Digits alone are always the item's number, so that no task id can stand in for one."""
    if item.isascii() and item.isdigit():
        return int(item[:30])
    found = (
        client.get("work-items/", task_id=item, repository=repository)["results"] if item else []
    )
    if len(found) > 1:
        raise CannotRun(f"Several repositories have a task {item}. Choose one with --repo.")
    if not found:
        raise CannotRun(f"There is no task {item!r}.", "Run `factoryops work list`.", "not_found")
    return int(found[0]["id"])
