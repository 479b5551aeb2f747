"""`secret …`. They need a server."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from factoryops.cli.options import Repo, chosen_repository
from factoryops.cli.output import AsJson, print_json, say
from factoryops.client import Client, Json, repository_route
from factoryops.errors import CannotRun

_MOST_SECRET_BYTES = 20_000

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


def read_secret(file: Path | None, variable: str) -> str:
    """Never from an argument, which others on the machine could read."""
    if file is None:
        if secret := os.environ.get(variable):
            return secret
        if not sys.stdin.isatty():
            raise CannotRun("No secret is given.", f"Add `--secret-file FILE`, or set {variable}.")
        return str(typer.prompt("Secret", hide_input=True, err=True))
    with sys.stdin.buffer if str(file) == "-" else file.open("rb") as source:
        content = source.read(_MOST_SECRET_BYTES + 1)
    if len(content) > _MOST_SECRET_BYTES:
        raise CannotRun(f"{file} has more than {_MOST_SECRET_BYTES} bytes, so it is no secret.")
    is_utf16 = content[:2] in (b"\xff\xfe", b"\xfe\xff")
    return content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace").strip()


def _show(repository: Json, as_json: bool) -> None:
    if as_json:
        return print_json({"secrets": repository["secrets"]})
    return say(
        f"The secrets of {repository['name']}: {', '.join(repository['secrets']) or 'none'}."
    )
