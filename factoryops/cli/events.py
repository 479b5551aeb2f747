"""`events`. It needs a server."""

import json
import time
from typing import Annotated

import typer

from factoryops.cli.options import Since, Until
from factoryops.sdk import Api
from factoryops.sdk.accounts import EventFilter
from factoryops.sdk.base import LARGEST_PAGE


def events(
    repo: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    actor: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    subject: Annotated[str | None, typer.Option(help="Such as entry:12.")] = None,
    since: Since = None,
    until: Until = None,
    after: Annotated[int, typer.Option(min=0, help="The id of the last one that you have.")] = 0,
    follow: Annotated[bool, typer.Option("--follow", help="Go on with new ones.")] = False,
) -> None:
    """Print the audit trail as JSON Lines, oldest first."""
    only = EventFilter(repository=repo, actor=actor, subject=subject, since=since, until=until)
    with Api.from_environment() as api:
        newest = api.events.page(**only, limit=1)["results"]
        # An empty page is not the end: the feed holds events back while a writer is slow.
        while follow or (newest and after < newest[0]["id"]):
            rows = api.events.page(**only, after=after, wait=30, limit=LARGEST_PAGE)["results"]
            for row in rows:
                print(json.dumps(row), flush=True)
                after = row["id"]
            if not rows:
                time.sleep(0.5)
