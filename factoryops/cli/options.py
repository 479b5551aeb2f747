"""Options that several server commands share, and what they stand for."""

import os
import re
from typing import Annotated

import typer

from factoryops.errors import CannotRun
from factoryops.sdk import Api
from factoryops.sdk.work_items import Claim

Repo = Annotated[
    str | None, typer.Option("--repo", metavar="NAME", help="Needed if there are several.")
]
RepositoryName = Annotated[str, typer.Argument(help="The repository's name here.")]
TargetName = Annotated[
    str | None, typer.Option("--target", metavar="BRANCH", help="If not the default target.")
]
Why = Annotated[str | None, typer.Option("--reason", metavar="TEXT", help="For the audit trail.")]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="As 2026-03-01T09:00Z.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Not including that moment.")]
Run = Annotated[str | None, typer.Option(metavar="LABEL", help="Names a run, for reports.")]
AreaId = Annotated[int, typer.Argument(metavar="AREA", help="Its number in `area list`.")]
EndedToo = Annotated[bool, typer.Option("--all", help="Those that have ended too.")]
Ttl = Annotated[float | None, typer.Option(metavar="SECONDS", help="How long it lasts unrenewed.")]
Fence = Annotated[int, typer.Option(envvar="FACTORYOPS_FENCE", help="As the claim gave it.")]


def chosen_repository(api: Api, named: str | None) -> str:
    names = [named] if named is not None else [row["name"] for row in api.repositories.all()]
    if not names:
        raise CannotRun("There is no repository yet.", "Run `factoryops repo add NAME URL`.")
    if len(names) > 1:
        raise CannotRun(f"Choose a repository with --repo: {', '.join(sorted(names))}.")
    return names[0]


def require_known(api: Api, repository: str | None) -> None:
    """A list that is filtered by a misspelt name would only be empty."""
    if repository is not None:
        api.repositories.get(repository)


def item_id(api: Api, item: str, repository: str | None) -> int:
    """ITEM is a number or a task id. Where it could be either, `id:` or `task:` says which."""
    number = re.fullmatch(r"(id:)?([0-9]{1,18})", item)
    if number and (number[1] or item == os.environ.get("FACTORYOPS_WORK_ITEM")):
        return int(number[2])
    task = item.removeprefix("task:")
    rows = api.work_items.page(repository, task_id=task)["results"] if task else []
    found = {row["id"] for row in rows}
    if number and found - {int(item)}:
        raise CannotRun(f"{item} is also a task's id.", f"Write id:{item} or task:{item}.")
    if len(found) > 1:
        raise CannotRun(f"Several repositories have a task {task}. Choose one with --repo.")
    if not (found or number):
        raise CannotRun(f"There is no task {task!r}.", "Run `factoryops work list`.", "not_found")
    return found.pop() if found else int(item)


def claim_or_next(api: Api, item: str | None, repo: str | None, ttl: float | None) -> Claim:
    if item is not None:
        return api.work_items.claim(item_id(api, item, repo), ttl=ttl)
    if lease := api.work_items.claim_next(chosen_repository(api, repo), ttl=ttl):
        return lease
    raise CannotRun("No work item is ready.", "Run `factoryops work list`.", "nothing_ready")
