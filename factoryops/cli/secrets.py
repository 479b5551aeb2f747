"""`secret …`. They need a server."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from factoryops.cli.options import Repo, chosen_repository
from factoryops.cli.output import AsJson, print_answer
from factoryops.errors import CannotRun
from factoryops.sdk import Api
from factoryops.sdk.repositories import Repository
from registry.text import decode_text

_MOST_SECRET_BYTES = 20_000

Name = Annotated[str, typer.Argument(help="The variable, such as NPM_TOKEN.")]

commands = typer.Typer(
    name="secret", help="Variables for a repository's private packages, or for its resolver."
)


@commands.command("set")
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
    resolver: Annotated[
        bool, typer.Option("--resolver", help="Give it to the resolver instead.")
    ] = False,
) -> None:
    """Give installs and lock file updates a secret variable, as for private packages."""
    with Api.from_environment() as api:
        repository = chosen_repository(api, repo)
        value = read_secret(secret_file, name)
        _show(api.repositories.set_secret(repository, name, value, resolver=resolver), as_json)


@commands.command("list")
def list_secrets(repo: Repo = None, as_json: AsJson = False) -> None:
    """List the secrets' names."""
    with Api.from_environment() as api:
        _show(api.repositories.get(chosen_repository(api, repo)), as_json)


@commands.command("remove")
def remove_secret(name: Name, repo: Repo = None, as_json: AsJson = False) -> None:
    """Forget a secret."""
    with Api.from_environment() as api:
        _show(api.repositories.remove_secret(chosen_repository(api, repo), name), as_json)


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
    return decode_text(content, "replace").text.strip()


def _show(repository: Repository, as_json: bool) -> None:
    names, resolvers = repository["secrets"], repository.get("resolver_secrets", [])
    shown = ", ".join(name + " (the resolver's)" * (name in resolvers) for name in names)
    answer = {"secrets": names} | ({"resolver_secrets": resolvers} if resolvers else {})
    print_answer(answer, as_json, f"The secrets of {repository['name']}: {shown or 'none'}.")
