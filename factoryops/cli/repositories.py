"""`repo …`. They need a server."""

import os
from typing import Annotated

import typer

from factoryops.cli import display, forges
from factoryops.cli.options import RepositoryName, Why
from factoryops.cli.output import AsJson, console, print_json, print_list, say
from factoryops.client import Client, Json, repository_route
from factoryops.errors import CannotRun

Url = Annotated[str, typer.Argument(help="A path, or an SSH or HTTPS URL.")]


def add_repository(
    name: RepositoryName,
    url: Url,
    target: Annotated[
        str | None, typer.Option(metavar="BRANCH", help="If not the remote's default branch.")
    ] = None,
    as_json: AsJson = False,
    forge: Annotated[forges.Kind | None, typer.Option(help="Connect it to its forge too.")] = None,
    secret_file: forges.SecretFile = None,
    app_id: forges.AppId = None,
    api_url: forges.ApiUrl = None,
    project: forges.Project = None,
    shadow: Annotated[
        bool, typer.Option("--shadow", help="Say what would land, and write nothing to it.")
    ] = False,
) -> None:
    """Register a repository. A password in the URL is stored encrypted."""
    if not forge and any((secret_file, app_id, api_url, project)):
        raise CannotRun("Those options go with `--forge github` or `--forge gitea`.")
    access = forges.access(forge, secret_file, app_id, api_url, project) if forge else None
    with Client.from_environment() as client:
        told = {"name": name, "url": _absolute(url), "target": target, "forge": access}
        repository = client.post("repositories/", **told, shadow=shadow)
    _show(repository, as_json)
    if forge and not as_json:
        forges.print_link(repository)


def add_target(name: RepositoryName, branch: str, as_json: AsJson = False) -> None:
    """Register another branch for landing on."""
    with Client.from_environment() as client:
        _show(client.post(repository_route(name, "targets/"), branch=branch), as_json)


def set_url(name: RepositoryName, url: Url, as_json: AsJson = False) -> None:
    """Replace a repository's URL, and with it the credential."""
    with Client.from_environment() as client:
        _show(client.post(repository_route(name, "url/"), url=_absolute(url)), as_json)


def set_shadow(
    name: RepositoryName,
    off: Annotated[bool, typer.Option("--off", help="Land for real from now on.")] = False,
    as_json: AsJson = False,
) -> None:
    """Only say what would land, and write nothing to the remote."""
    with Client.from_environment() as client:
        _show(client.post(repository_route(name, "shadow/"), shadow=not off), as_json)


def remove_repository(
    name: RepositoryName,
    reason: Why = None,
    force: Annotated[bool, typer.Option("--force", help="Even if its remote fails.")] = False,
    as_json: AsJson = False,
) -> None:
    """End its entries and work, delete our refs and forget its secrets. Its audit trail stays."""
    with Client.from_environment() as client:
        removal = client.post(repository_route(name, "remove/"), reason=reason, force=force)
    if as_json:
        return print_json(removal)
    say(f"{name} is removed. Refs deleted: {len(removal['deleted_refs'])}. This is left to you:")
    return say("\n".join(f"- {step}" for step in removal["to_undo"]))


def list_repositories(as_json: AsJson = False) -> None:
    """List repositories and their targets."""
    with Client.from_environment() as client:
        repositories = list(client.each("repositories/"))
    if as_json:
        return print_list(repositories)
    rows = ((row["name"], row["url"], ", ".join(row["targets"])) for row in repositories)
    return console().print(display.table(["Name", "URL", "Targets"], rows))


def _absolute(url: str) -> str:
    """The server does not share the caller's working directory."""
    return os.path.abspath(url) if os.path.isdir(url) else url


def _show(repository: Json, as_json: bool) -> None:
    if as_json:
        return print_json(repository)
    targets = ", ".join(repository["targets"])
    verb = "is in shadow mode, and says what would land" if repository["shadow"] else "lands"
    return say(f"{repository['name']} {verb} on {targets} at {repository['url']}.")
