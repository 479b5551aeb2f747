"""`repo …`. They need a server."""

import os
from typing import Annotated

import typer

from factoryops.cli import display, forges
from factoryops.cli.options import RepositoryName, Why
from factoryops.cli.output import AsJson, print_answer, print_json, print_list, say
from factoryops.errors import CannotRun
from factoryops.sdk import Api
from factoryops.sdk.repositories import Repository

Url = Annotated[str, typer.Argument(help="A path, or an SSH or HTTPS URL.")]

commands = typer.Typer(name="repo", help="Register repositories and their targets.")


@commands.command("add")
def add_repository(
    name: RepositoryName,
    url: Url,
    target: Annotated[
        str | None, typer.Option(metavar="BRANCH", help="If not the remote's default branch.")
    ] = None,
    as_json: AsJson = False,
    forge: Annotated[
        str | None,
        typer.Option(metavar="KIND", help="Connect it to its forge too: github, gitlab or gitea."),
    ] = None,
    secret_file: forges.SecretFile = None,
    app_id: forges.AppId = None,
    api_url: forges.ApiUrl = None,
    project: forges.Project = None,
    shadow: Annotated[
        bool, typer.Option("--shadow", help="Say what would land, and write nothing to it.")
    ] = False,
) -> None:
    """Register a repository. A password in the URL is stored encrypted."""
    if forge is None and any((secret_file, app_id, api_url, project)):
        raise CannotRun("Those options go with `--forge KIND`.")
    access = (
        forges.access(forge, secret_file, app_id, api_url, project) if forge is not None else None
    )
    with Api.from_environment() as api:
        repository = api.repositories.add(
            name, _absolute(url), target=target, forge=access, shadow=shadow
        )
    _show(repository, as_json)
    if forge and not as_json:
        forges.print_link(repository)


@commands.command("add-target")
def add_target(name: RepositoryName, branch: str, as_json: AsJson = False) -> None:
    """Register another branch for landing on."""
    with Api.from_environment() as api:
        _show(api.repositories.add_target(name, branch), as_json)


@commands.command("set-url")
def set_url(name: RepositoryName, url: Url, as_json: AsJson = False) -> None:
    """Replace a repository's URL, and with it the credential."""
    with Api.from_environment() as api:
        _show(api.repositories.set_url(name, _absolute(url)), as_json)


@commands.command("identity")
def set_identity(
    name: RepositoryName,
    committer: Annotated[
        str | None, typer.Argument(help='As "Name <email>". With "", the default.')
    ] = None,
    signing_key: Annotated[
        str | None,
        typer.Option(
            metavar="KEY",
            help="On the server: an SSH key's file, or a GnuPG key's id. \"\" is none.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show or set who FactoryOps commits as, and the key with which it signs."""
    if signing_key and os.path.isfile(signing_key):
        signing_key = os.path.abspath(signing_key)
    with Api.from_environment() as api:
        if committer is None and signing_key is None:
            row = api.repositories.get(name)
        else:
            row = api.repositories.set_identity(name, committer=committer, signing_key=signing_key)
    signature = f"signed with {row['signing_key']}" if row["signing_key"] else "not signed"
    print_answer(row, as_json, f"Commits in {name} are by {row['committer']}, and {signature}.")


@commands.command("shadow")
def set_shadow(
    name: RepositoryName,
    off: Annotated[bool, typer.Option("--off", help="Land for real from now on.")] = False,
    as_json: AsJson = False,
) -> None:
    """Only say what would land, and write nothing to the remote."""
    with Api.from_environment() as api:
        _show(api.repositories.set_shadow(name, not off), as_json)


@commands.command("remove")
def remove_repository(
    name: RepositoryName,
    reason: Why = None,
    force: Annotated[bool, typer.Option("--force", help="Even if its remote fails.")] = False,
    as_json: AsJson = False,
) -> None:
    """End its entries and work, delete our refs and forget its secrets. Its audit trail stays."""
    with Api.from_environment() as api:
        removal = api.repositories.remove(name, reason=reason, force=force)
    if as_json:
        return print_json(removal)
    say(f"{name} is removed. Refs deleted: {len(removal['deleted_refs'])}. This is left to you:")
    return say("\n".join(f"- {step}" for step in removal["to_undo"]))


@commands.command("list")
def list_repositories(as_json: AsJson = False) -> None:
    """List repositories and their targets."""
    with Api.from_environment() as api:
        repositories = api.repositories.all()
    if as_json:
        return print_list(repositories)
    rows = ((row["name"], row["url"], ", ".join(row["targets"])) for row in repositories)
    return display.print_table(["Name", "URL", "Targets"], rows)


def _absolute(url: str) -> str:
    """The server does not share the caller's working directory."""
    return os.path.abspath(url) if os.path.isdir(url) else url


def _show(repository: Repository, as_json: bool) -> None:
    if as_json:
        return print_json(repository)
    targets = ", ".join(repository["targets"])
    verb = "is in shadow mode, and says what would land" if repository["shadow"] else "lands"
    return say(f"{repository['name']} {verb} on {targets} at {repository['url']}.")
