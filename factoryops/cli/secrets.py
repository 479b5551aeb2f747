"""`secret …`. They need a server."""

from pathlib import Path
from typing import Annotated

import typer

from factoryops.cli.forging import read_secret
from factoryops.cli.options import Repo, chosen_repository
from factoryops.cli.output import AsJson, print_json, say
from factoryops.client import Client, Json, repository_route

Name = Annotated[str, typer.Argument(help="The variable, such as NPM_TOKEN.")]


def set_secret(
    name: Name,
    repo: Repo = None,
    secret_file: Annotated[
        Path | None,
        typer.Option(
            allow_dash=True, help="Holds it. Else the variable of that name, or a prompt."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Give `setup`, and nothing else, a variable for private packages."""
    with Client.from_environment() as client:
        route = repository_route(chosen_repository(client, repo), "secrets/")
        _show(client.post(route, name=name, value=read_secret(secret_file, name)), as_json)


def list_secrets(repo: Repo = None, as_json: AsJson = False) -> None:
    """List the secrets' names."""
    with Client.from_environment() as client:
        _show(client.get(repository_route(chosen_repository(client, repo))), as_json)


def remove_secret(name: Name, repo: Repo = None, as_json: AsJson = False) -> None:
    """Forget a secret."""
    with Client.from_environment() as client:
        route = repository_route(chosen_repository(client, repo), "secrets-remove/")
        _show(client.post(route, name=name), as_json)


def _show(repository: Json, as_json: bool) -> None:
    if as_json:
        return print_json({"secrets": repository["secrets"]})
    return say(
        f"The secrets of {repository['name']}: {', '.join(repository['secrets']) or 'none'}."
    )
